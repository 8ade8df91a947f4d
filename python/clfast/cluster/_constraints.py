"""Validation of pairwise constraints, and their conversion to a constraint graph."""

import reprlib
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clfast import _core
from clfast._utils.labels import Labels

#: Pairs `(i, j)` of sample indices, or triples `(i, j, weight)`.
type LinksLike = ArrayLike | Iterable[Sequence[float]] | None

#: The number of classes is limited because each pair of classes needs a cannot-link.
MAX_CLASSES = 2000
#: The upper bound on `constraint_weight` and on the weight of a link.
MAX_LINK_WEIGHT = 1e100
#: A message shows only this many samples at each end of a long chain.
_CHAIN_END_LENGTH = 10


@dataclass(frozen=True, eq=False)
class Constraints:
    """Validated must-links and cannot-links."""

    must_link: _core.PairConstraints
    cannot_link: _core.PairConstraints


class ContradictionWarning(UserWarning):
    """Warning that must-links connect the two samples of a cannot-link.

    `chain` contains the sample indices along the path of must-links, including both ends.
    """

    def __init__(self, message: str, chain: list[int] | None = None) -> None:
        super().__init__(message)
        self.chain = chain or []


def check_constraints(
    must_link: LinksLike, cannot_link: LinksLike, n_samples: int, base_weight: float
) -> Constraints:
    """Validate the links. The weight of a triple multiplies `base_weight`."""
    constraints = Constraints(
        _check_links("must_link", must_link, n_samples, base_weight),
        _check_links("cannot_link", cannot_link, n_samples, base_weight),
    )
    pairs = constraints.cannot_link["pairs"]
    is_self_link = pairs[:, 0] == pairs[:, 1]
    if is_self_link.any():
        index = pairs[is_self_link][0, 0]
        raise ValueError(
            f"cannot_link contains the pair ({index}, {index}); its sample indices must differ"
        )
    return constraints


def _check_links(
    name: str, links: LinksLike, n_samples: int, base_weight: float
) -> _core.PairConstraints:
    requirement = "it must contain pairs (i, j) or triples (i, j, weight)"
    try:
        link_array = _convert_links(links)
    except TypeError, ValueError, OverflowError:
        raise ValueError(f"{name} is {reprlib.repr(links)}; {requirement}") from None
    if link_array.ndim != 2 or link_array.shape[1] not in (2, 3):
        raise ValueError(f"{name} has the shape {link_array.shape}; {requirement}")
    pairs = link_array[:, :2]
    is_invalid_index = (pairs < 0) | (pairs >= n_samples)
    if pairs.dtype.kind == "f":
        is_invalid_index |= pairs != pairs.round()
    if is_invalid_index.any():
        raise ValueError(
            f"{name} contains the sample index {pairs[is_invalid_index][0]:g}; "
            f"it must be an integer in [0, {n_samples})"
        )
    weights = np.full(len(link_array), base_weight, np.float64)
    if link_array.shape[1] == 3:
        link_weights = link_array[:, 2]
        is_valid_weight = (link_weights >= 0) & (link_weights < MAX_LINK_WEIGHT)
        if not is_valid_weight.all():
            raise ValueError(
                f"{name} contains the weight {link_weights[~is_valid_weight][0]:g}; "
                f"it must be in [0, {MAX_LINK_WEIGHT:g})"
            )
        weights *= link_weights
    return {"pairs": pairs.astype(np.uint32, order="C"), "weights": weights}


def _convert_links(links: Any) -> NDArray[Any]:
    """Convert unvalidated links to an integer or float64 array."""
    if links is None:
        links = []
    elif not hasattr(links, "__array__"):
        links = [(*link, 1) if len(link) == 2 else link for link in links]
    link_array = np.asarray(links)
    if link_array.dtype.kind not in "iu":
        link_array = link_array.astype(np.float64)
    return link_array if link_array.size else np.empty((0, 2), int)


def derive_label_constraints(labels: Labels, n_samples: int, weight: float) -> Constraints:
    """Return the fewest constraints whose transitive closure is equivalent to `labels`."""
    if len(labels.classes) > MAX_CLASSES:
        raise ValueError(f"y has {len(labels.classes)} classes; the maximum is {MAX_CLASSES}")
    labelled_indices = np.flatnonzero(labels.labelled_mask)
    codes = labels.labelled_codes
    _, first_occurrences = np.unique(codes, return_index=True)
    representatives = labelled_indices[first_occurrences]
    class_pairs = np.column_stack(np.triu_indices(len(representatives), 1))
    must_link = np.column_stack([representatives[codes], labelled_indices])
    return check_constraints(must_link, representatives[class_pairs], n_samples, weight)


def build_constraint_graph(
    constraint_sets: Sequence[Constraints], n_samples: int, context: _core.CallContext
) -> _core.ConstraintGraph:
    """Build the transitive closure of all `constraint_sets`, and warn of contradictions."""
    must_link = _concatenate_links([constraints.must_link for constraints in constraint_sets])
    cannot_link = _concatenate_links([constraints.cannot_link for constraints in constraint_sets])
    graph = _core.ConstraintGraph(context, n_samples, must_link, cannot_link)
    if graph.n_contradictions:
        chain = graph.contradiction_path
        message = (
            f"must-links connect the samples {describe_chain(chain)}, but a cannot-link separates "
            f"{chain[0]} from {chain[-1]} ({graph.n_contradictions} contradiction(s) in total); "
            "each constraint still applies, but none is inferred from those samples"
        )
        warnings.warn(ContradictionWarning(message, chain), stacklevel=4)
    return graph


def _concatenate_links(link_sets: Sequence[_core.PairConstraints]) -> _core.PairConstraints:
    if len(link_sets) == 1:
        return link_sets[0]
    return {
        "pairs": np.concatenate([links["pairs"] for links in link_sets]),
        "weights": np.concatenate([links["weights"] for links in link_sets]),
    }


def describe_chain(chain: Sequence[object]) -> str:
    """Join the items with hyphens, and omit the middle of a long chain."""
    if len(chain) > 2 * _CHAIN_END_LENGTH:
        chain = [*chain[:_CHAIN_END_LENGTH], "...", *chain[-_CHAIN_END_LENGTH:]]
    return "-".join(map(str, chain))
