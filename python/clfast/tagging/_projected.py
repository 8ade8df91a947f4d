"""A tagger that is trained on tags projected from a translation."""

from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from clfast._base import Estimator, check_is_fitted, rollback_on_error
from clfast._nlp.sentences import Sentences
from clfast._utils.param_validation import NONE, RANDOM_STATE, InstanceOf, RealRange, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import (
    Float32Array,
    Float64Array,
    RandomStateLike,
    SentencesLike,
    StateDict,
)
from clfast.alignment import Aligner
from clfast.alignment._links import Links, LinksLike, encode_parallel_text
from clfast.tagging._base import SequenceTagger
from clfast.tagging._crf import Tagger
from clfast.tagging._projection import build_constraints, project_tags
from clfast.tagging._tags import AllowedTags, Tag, TagsLike

_TAGGER = InstanceOf(Tagger, "a Tagger")
_ALIGNER = NONE | InstanceOf(Aligner, "an Aligner")

_DOCSTRING_ENTRIES = {
    "tagged_parallel_text": """
        source : iterable of list of str
            The words of each sentence in the source language.
        source_tags : iterable of list or None
            The tags of `source`, in the form that `Tagger.fit` accepts.
        target : iterable of list of str
            The words of the translation of each sentence.
        links : iterable of list of (int, int), default=None
            For each sentence pair, its 0-based (source position, target position) links. None
            computes them with the aligner.""",
}


class ProjectedTagger(SequenceTagger):
    """Tagger for a target language, trained on tags projected across word alignments.

    The projected tags are filtered into type and token constraints, on which a `Tagger` is fitted.

    Parameters
    ----------
    aligner : Aligner or None, default=None
        Unfitted word aligner. None uses `Aligner()`.
    tagger : Tagger or None, default=None
        Unfitted tagger. None uses `Tagger(learning_rate=0.04, dropout=0.3)`, which is regularized
        against the noise in the projected tags.
    min_share : float, default=0.2
        Minimum fraction of a word's projections that its second most frequent tag needs in order
        to be allowed.
    %(random_state)s
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(tagger_classes_)s
    %(tagger_column_)s
    aligner_ : Aligner or None
        The fitted aligner, or None if `links` was passed to `fit`.
    tagger_ : Tagger
        The fitted tagger of the target language, which can be used independently.

    Examples
    --------
    >>> from clfast.tagging import ProjectedTagger
    >>> source = [["the", "house"], ["the", "book"], ["a", "book"]] * 5
    >>> source_tags = [["DET", "NOUN"]] * 15
    >>> target = [["das", "Haus"], ["das", "Buch"], ["ein", "Buch"]] * 5
    >>> tagger = ProjectedTagger(random_state=0).fit(source, source_tags, target)
    >>> tagger.predict([["ein", "Haus"]])
    [['DET', 'NOUN']]
    """

    _docstring_entries: ClassVar[Mapping[str, str]] = _DOCSTRING_ENTRIES
    _parameter_rules: ClassVar[dict[str, Rule]] = Estimator._parameter_rules | {
        "aligner": _ALIGNER,
        "tagger": NONE | _TAGGER,
        "min_share": RealRange(0, 1),
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        *,
        aligner: Aligner | None = None,
        tagger: Tagger | None = None,
        min_share: float = 0.2,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.aligner = aligner
        self.tagger = tagger
        self.min_share = min_share
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rollback_on_error
    def fit(
        self,
        source: SentencesLike,
        source_tags: TagsLike,
        target: SentencesLike,
        links: LinksLike | None = None,
    ) -> Self:
        """Fit a tagger for the language of `target`.

        Parameters
        ----------
        %(tagged_parallel_text)s

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        runtime_params = {"n_jobs": self.n_jobs, "verbose": self.verbose}
        tagger = clone(self.tagger or Tagger(learning_rate=0.04, dropout=0.3))
        tagger.set_params(**runtime_params)
        if self.random_state is not None:
            tagger.set_params(random_state=self.random_state)
        tagger._check_parameters()
        source, target = encode_parallel_text(source, target)
        encoded_tags = AllowedTags.from_iterable(source_tags, source, "source_tags")
        encoded_tags.require_two_classes("source_tags")
        self.aligner_: Aligner | None = None
        if links is None:
            aligner = clone(self.aligner or Aligner()).set_params(**runtime_params)
            self.aligner_ = aligner.fit(source, target)
            encoded_links = aligner._compute_links(source, target)
        else:
            encoded_links = Links.from_iterable(links)
        normalized_target = target.normalize(self._create_context(), lowercase=True)
        allowed_tags, weights = build_constraints(
            encoded_links, source, encoded_tags, normalized_target, self.min_share
        )
        self.tagger_: Tagger = tagger._fit_encoded(
            target.unescape_brackets(), allowed_tags, weights
        )
        self._set_classes(self.tagger_.classes_.tolist())
        return self

    def project(
        self,
        source: SentencesLike,
        source_tags: TagsLike,
        target: SentencesLike,
        links: LinksLike | None = None,
    ) -> list[list[Tag | None]]:
        """Project `source_tags` directly onto `target`, without filtering.

        Parameters
        ----------
        %(tagged_parallel_text)s

        Returns
        -------
        tags : list of list of str, int or None
            For each target word, the source tag of its highest-weighted link, or None if it has no
            link to a tagged word.
        """
        check_is_fitted(self)
        source, target = encode_parallel_text(source, target)
        encoded_tags = AllowedTags.from_iterable(
            source_tags, source, "source_tags", self.classes_.tolist()
        )
        if links is not None:
            encoded_links = Links.from_iterable(links)
        elif self.aligner_ is not None:
            encoded_links = self.aligner_._compute_links(source, target)
        else:
            raise ValueError("links is None; it is required because links was passed to fit")
        codes, _ = project_tags(encoded_links, source, encoded_tags, target)
        # The code -1 selects None.
        return target.decode([*encoded_tags.classes, None], codes)

    def predict_proba(self, sentences: SentencesLike) -> list[Float32Array]:
        """Predict the marginal tag probabilities of each word.

        Parameters
        ----------
        %(tagger_sentences)s

        Returns
        -------
        %(tagger_probabilities)s
        """
        check_is_fitted(self)
        return self.tagger_.predict_proba(sentences)

    def confidence(self, sentences: SentencesLike) -> Float64Array:
        """Compute the expected accuracy of `predict` on each sentence.

        The estimate does not include errors from differences between the two languages' tags.

        Parameters
        ----------
        %(tagger_sentences)s

        Returns
        -------
        %(tagger_confidence)s
        """
        check_is_fitted(self)
        return self.tagger_.confidence(sentences)

    def _predict_codes(self, sentences: Sentences) -> NDArray[np.uint32]:
        return self.tagger_._predict_codes(sentences)

    def _get_tokenizer_vocabulary(self) -> list[str]:
        return self.tagger_._get_tokenizer_vocabulary()

    def _get_fitted_state(self) -> StateDict:
        return {"aligner": self.aligner_, "tagger": self.tagger_}

    def _set_fitted_state(self, state: StateReader) -> None:
        self.aligner_ = state.read_value("aligner", _ALIGNER)
        self.tagger_ = state.read_value("tagger", _TAGGER)
        self._set_classes(self.tagger_.classes_.tolist())
        self._unescapes_brackets = self.tagger_._unescapes_brackets
