"""Word alignment links: their encoding, symmetrization and evaluation."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
from numpy.typing import NDArray

from clfast import _core
from clfast._nlp.sentences import Sentences, as_ordered_iterable, check_sentence_counts
from clfast._utils.docstrings import expand_docstrings_with
from clfast._utils.param_validation import OneOf
from clfast._utils.typing import Float32Array, SentencesLike

#: (source position, target position), both 0-based.
type Link = tuple[int, int]
#: A collection of links for each sentence pair.
type LinksLike = Iterable[Iterable[Link]]

SYMMETRIZATION_METHOD = OneOf(
    "grow-diag-final-and",
    "grow-diag-final",
    "grow-diag",
    "intersection",
    "union",
    "forward",
    "reverse",
)

LINK_DOCSTRING_ENTRIES = {
    "links": """
        links : list of list of (int, int)
            For each sentence pair, its 0-based (source position, target position) links.""",
    "gold_links": """
        sure : iterable of list of (int, int)
            For each sentence pair, the gold links that are annotated as sure.
        possible : iterable of list of (int, int), default=None
            The gold links that are annotated as possible. Sure links are always possible.""",
}


@dataclass(frozen=True)
class Links:
    """The concatenated links of a sequence of sentence pairs."""

    #: The source and target position of each link, of shape (n_links, 2).
    positions: NDArray[np.uint32]
    probabilities: Float32Array
    #: The number of links in each sentence pair.
    link_counts: NDArray[np.uint32]

    @classmethod
    def from_iterable(cls, links: LinksLike, name: str = "links") -> Links:
        """Validate and deduplicate `links`. `name` is the parameter name for error messages."""
        try:
            links_by_pair = [
                sorted({(operator.index(i), operator.index(j)) for i, j in pair_links})
                for pair_links in as_ordered_iterable(links, name)
            ]
            positions = np.array(list(chain.from_iterable(links_by_pair)), np.uint32).reshape(-1, 2)
        except (OverflowError, TypeError, ValueError) as error:
            raise ValueError(
                f"{name} must contain, for each sentence pair, a list of (i, j) with 0-based "
                f"integer positions ({error})"
            ) from None
        link_counts = np.array(list(map(len, links_by_pair)), np.uint32)
        return cls(positions, np.ones(len(positions), np.float32), link_counts)

    def __len__(self) -> int:
        return len(self.link_counts)

    def to_lists(self) -> list[list[Link]]:
        links = list(zip(*self.positions.T.tolist(), strict=True))
        offsets = [0, *np.cumsum(self.link_counts, dtype=int).tolist()]
        return [links[start:end] for start, end in pairwise(offsets)]

    def compute_token_indices(self, source: Sentences, target: Sentences) -> list[NDArray[np.intp]]:
        """Return each link's index in `source.ids`, and its index in `target.ids`."""
        check_sentence_counts(source=source, links=self)
        pair_indices = np.repeat(np.arange(len(self)), self.link_counts)
        token_indices = []
        for sentences, positions in zip((source, target), self.positions.T, strict=True):
            is_out_of_range = positions >= sentences.lengths[pair_indices]
            if is_out_of_range.any():
                link_index = is_out_of_range.argmax()
                i, j = self.positions[link_index]
                pair_index = pair_indices[link_index]
                raise ValueError(
                    f"pair {pair_index + 1:,} has the link {i}-{j}, but only "
                    f"{source.lengths[pair_index]} source and {target.lengths[pair_index]} target "
                    "word(s); positions are 0-based"
                )
            token_indices.append(sentences.offsets.astype(np.intp)[pair_indices] + positions)
        return token_indices


def encode_parallel_text(
    source: SentencesLike, target: SentencesLike
) -> tuple[Sentences, Sentences]:
    source = Sentences.from_iterable(source, "source")
    target = Sentences.from_iterable(target, "target")
    check_sentence_counts(source=source, target=target)
    return source, target


@expand_docstrings_with(LINK_DOCSTRING_ENTRIES)
def symmetrize(
    forward: LinksLike, reverse: LinksLike, method: str = "grow-diag-final-and"
) -> list[list[Link]]:
    """Combine the links of the two alignment directions.

    Parameters
    ----------
    forward, reverse : iterable of list of (int, int)
        For each sentence pair, the links of each direction, both as (source position, target
        position).
    method : str, default="grow-diag-final-and"
        Symmetrization heuristic: "grow-diag-final-and", "grow-diag-final", "grow-diag",
        "intersection", "union", "forward" or "reverse".

    Returns
    -------
    %(links)s
    """
    SYMMETRIZATION_METHOD.check("method", method)
    forward = Links.from_iterable(forward, "forward").to_lists()
    reverse = Links.from_iterable(reverse, "reverse").to_lists()
    check_sentence_counts(forward=forward, reverse=reverse)
    return [
        _core.symmetrize_links(forward_links, reverse_links, method)
        for forward_links, reverse_links in zip(forward, reverse, strict=True)
    ]


@expand_docstrings_with(LINK_DOCSTRING_ENTRIES)
def alignment_error_rate(
    links: LinksLike, sure: LinksLike, possible: LinksLike | None = None
) -> float:
    """Compute Och and Ney's alignment error rate, pooled over the sentence pairs.

    Parameters
    ----------
    %(links)s
    %(gold_links)s

    Returns
    -------
    error_rate : float
        `1 - (|links & sure| + |links & possible|) / (|links| + |sure|)`, or 0 if `links` and
        `sure` are both empty.
    """
    links = Links.from_iterable(links).to_lists()
    sure = Links.from_iterable(sure, "sure").to_lists()
    possible = sure if possible is None else Links.from_iterable(possible, "possible").to_lists()
    check_sentence_counts(links=links, sure=sure)
    check_sentence_counts(links=links, possible=possible)
    n_matches = sum(
        len({*predicted} & {*sure_links}) + len({*predicted} & {*sure_links, *possible_links})
        for predicted, sure_links, possible_links in zip(links, sure, possible, strict=True)
    )
    n_links = sum(map(len, links)) + sum(map(len, sure))
    return 1 - n_matches / n_links if n_links else 0.0
