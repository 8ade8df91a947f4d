"""Selection of texts to label, which needs no initial labels."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from clfast import _core
from clfast._base import draw_seed
from clfast._runtime import resolve_max_threads
from clfast._text_classifier.calibration import Estimate, calibrate_logits
from clfast._text_classifier.config import MAX_GRAPH_SAMPLES
from clfast._text_classifier.encoder import ENCODER, encode
from clfast._text_classifier.fit import Ensemble, fit_ensemble
from clfast._text_classifier.graph import GraphBuilder
from clfast._text_classifier.inputs import UNCERTAINTY_RULE, mask_testable
from clfast._text_classifier.pool import Pool, PoolSettings, build_pool, sample_indices
from clfast._text_classifier.training_data import Supervision, TrainingData
from clfast._utils.docstrings import expand_docstrings
from clfast._utils.labels import UNLABELLED, Labels, check_class_count, encode_text_labels
from clfast._utils.param_validation import N_JOBS, NONE, RANDOM_STATE, IntegerRange
from clfast._utils.progress import open_progress_bar
from clfast._utils.softmax import softmax
from clfast._utils.typing import (
    FloatArray,
    IndexArray,
    Label,
    LabelsLike,
    MarkersLike,
    RandomStateLike,
    TextsLike,
)
from clfast.cluster import KMeans
from clfast.cluster._distortion import normalize_rows
from clfast.decomposition import TruncatedSVD
from clfast.text._duplicates import find_duplicates
from clfast.text._validation import to_corpus, to_text_list

N_DIMENSIONS = 100
#: There is one cluster for each requested row, and one for each label up to this limit.
MAX_LABEL_CLUSTERS = 400
#: Uncertainty selects the clusters from this many labels on, and the rows within them from this
#: many labels per class. With fewer labels it is mostly noise.
MIN_UNCERTAINTY_LABELS = 40
MIN_ROW_UNCERTAINTY_LABELS = 20
#: One cluster in this many still contributes a typical row, on which the estimate can be tested.
TYPICAL_CLUSTER_INTERVAL = 3
#: The classes are unknown, so the vocabulary is selected for at least this many.
_MIN_ASSUMED_CLASSES = 8


@dataclass(frozen=True)
class Suggestions:
    """Text indices in descending order of priority, and the rule that selected each."""

    rows: list[int]
    chosen_by: list[str]


@dataclass(frozen=True, eq=False)
class _Sample:
    """The indices of the sampled texts, their features, and the points to cluster."""

    rows: NDArray[np.intp]
    pool: Pool
    points: FloatArray
    graph_builder: GraphBuilder


@expand_docstrings
class TextAdviser:
    """Select texts to label, and preview what `TextClassifier` would learn from the labels.

    Features that do not depend on the labels are computed once, so later rounds are fast. Above
    20,000 texts, a sample is used.

    Parameters
    ----------
    texts : iterable of str
        The pool.
    %(unlabelled)s
    encoder : str, object or None, default=None
        As in `TextClassifier`.
    random_state : int, RandomState instance or None, default=0
        Seed of the random number generator.
    %(n_jobs)s
    %(verbose)s

    Examples
    --------
    >>> from clfast.active import TextAdviser
    >>> adviser = TextAdviser(["cats purr", "dogs bark", "kittens purr", "puppies bark"])
    >>> sorted(adviser.suggest(["cat", "dog", None, None], 2).rows)
    [2, 3]
    """

    def __init__(
        self,
        texts: TextsLike,
        *,
        unlabelled: MarkersLike = "auto",
        encoder: Any = None,
        random_state: RandomStateLike = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        UNLABELLED.check("unlabelled", unlabelled)
        self._unlabelled = unlabelled
        (NONE | ENCODER).check("encoder", encoder)
        RANDOM_STATE.check("random_state", random_state)
        N_JOBS.check("n_jobs", n_jobs)
        self._texts = to_text_list(texts)
        self._encoder = encoder
        self._seed = draw_seed(random_state)
        self.n_jobs = n_jobs
        self.verbose = verbose
        self._duplicates = find_duplicates(to_corpus(self._texts), self._create_context())
        self._is_blank = np.array([not text.strip() for text in self._texts], bool)
        self._sample: _Sample | None = None

    def suggest(self, y: LabelsLike, n: int, *, exclude: Collection[int] = ()) -> Suggestions:
        """Select the next texts to label.

        None is blank, or a near-duplicate of a selected, labelled or excluded text.

        Parameters
        ----------
        y : array-like of shape (n_texts,)
            The labels so far, with None for unlabelled texts.
        n : int
            The maximum number of texts.
        exclude : collection of int, default=()
            Indices of texts that must not be selected.

        Returns
        -------
        suggestions : Suggestions
            `rows` has the indices in descending order of priority, and `chosen_by` the rule that
            selected each, for `TextClassifier.fit`.
        """
        IntegerRange(1).check("n", n)
        labels = encode_text_labels(y, len(self._texts), self._unlabelled)
        groups = self._duplicates.get_groups(labels.codes)
        excluded_groups = groups[
            np.append(np.flatnonzero(labels.labelled_mask), list(exclude)).astype(int)
        ]
        is_available = (
            (groups == np.arange(len(groups))) & ~self._is_blank & ~np.isin(groups, excluded_groups)
        )
        if not (n := min(n, int(is_available.sum()))):
            return Suggestions([], [])
        sample = self._get_sample(labels, is_available, n)
        labelled_mask = labels.labelled_mask[sample.rows]
        is_available = is_available[sample.rows]
        random = np.random.default_rng([self._seed, int(labelled_mask.sum()), len(exclude)])
        n_clusters = min(n + min(int(labelled_mask.sum()), MAX_LABEL_CLUSTERS), len(labelled_mask))
        kmeans = KMeans(
            n_clusters, max_iter=20, random_state=random.integers(2**31), n_jobs=self.n_jobs
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            clusters = kmeans.fit(sample.points).labels_
        label_counts = np.bincount(clusters[labelled_mask], minlength=n_clusters)
        cluster_scores = np.bincount(clusters[is_available], minlength=n_clusters) / (
            1 + 1e5 * label_counts
        )
        rule = "cluster"
        squared_distances = ((sample.points - kmeans.cluster_centers_[clusters]) ** 2).sum(axis=1)
        order = _order_by_typicality(
            clusters, np.where(is_available, squared_distances, np.inf), random
        )
        uses_uncertainty = np.zeros(n_clusters, bool)
        if labelled_mask.sum() >= MIN_UNCERTAINTY_LABELS and (fit := self._fit(labels)):
            uncertainties = _compute_uncertainties(
                fit[0].score_pool(fit[1].scorer, self._create_context())
            )
            cluster_scores = np.bincount(
                clusters[is_available], uncertainties[is_available], n_clusters
            ) / (1 + label_counts)
            rule = "uncertain cluster"
            if labelled_mask.sum() >= MIN_ROW_UNCERTAINTY_LABELS * len(labels.classes):
                uses_uncertainty = (
                    np.argsort(-cluster_scores).argsort() % TYPICAL_CLUSTER_INTERVAL > 0
                )
                uncertainty_order = np.argsort(-uncertainties, kind="stable")
                order = np.append(
                    order[~uses_uncertainty[clusters[order]]],
                    uncertainty_order[uses_uncertainty[clusters[uncertainty_order]]],
                )
        order = order[is_available[order]]
        ranks = _rank_within_groups(clusters[order])
        selected = order[np.lexsort((-cluster_scores[clusters[order]], ranks))[:n]]
        rules = [
            UNCERTAINTY_RULE if is_uncertain else rule
            for is_uncertain in uses_uncertainty[clusters[selected]]
        ]
        return Suggestions(sample.rows[selected].tolist(), rules)

    def guess(self, y: LabelsLike, rows: Collection[int]) -> list[list[Label]]:
        """Rank the classes for some texts.

        Parameters
        ----------
        y : array-like of shape (n_texts,)
            The labels so far, with None for unlabelled texts.
        rows : collection of int
            Indices of the texts.

        Returns
        -------
        rankings : list of list of labels
            For each text, the classes in descending order of probability.
        """
        labels = encode_text_labels(y, len(self._texts), self._unlabelled)
        texts = [self._texts[row] for row in rows]
        if not texts or not (fit := self._fit(labels)):
            return [labels.classes.tolist() for _ in texts]
        vectors = None if self._encoder is None else encode(self._encoder, texts)
        model = fit[0].build_model(fit[1].scorer)
        scores = model.compute_logits(to_corpus(texts), vectors, self._create_context())
        return labels.classes[np.argsort(-scores, kind="stable")].tolist()

    def estimate(
        self, y: LabelsLike, chosen_by: Sequence[str | None] | None = None
    ) -> Estimate | None:
        """Estimate the accuracy on new texts. It takes about five times as long as `suggest`.

        Parameters
        ----------
        y : array-like of shape (n_texts,)
            The labels so far, with None for unlabelled texts.
        chosen_by : list of str or None, default=None
            The rule that selected each text, or None.

        Returns
        -------
        estimate : Estimate or None
            As `TextClassifier.estimate_`.
        """
        labels = encode_text_labels(y, len(self._texts), self._unlabelled)
        fit = self._fit(labels, chosen_by, cross_validate=True)
        return calibrate_logits(fit[1].held_out).estimate if fit and fit[1].held_out else None

    def _create_context(self) -> _core.CallContext:
        return _core.CallContext(resolve_max_threads(self.n_jobs))

    @contextmanager
    def _open_step(self, description: str) -> Iterator[_core.CallContext]:
        with open_progress_bar(description, show=bool(self.verbose)) as report:
            yield _core.CallContext(resolve_max_threads(self.n_jobs), report)

    def _get_sample(self, labels: Labels, is_available: NDArray[np.bool_], n: int) -> _Sample:
        """Return distinct texts with every label and `n` available rows. The result is cached."""
        is_distinct = np.zeros(len(self._texts), bool)
        is_distinct[self._duplicates.select_distinct(labels.codes)] = True
        is_required = labels.labelled_mask & is_distinct
        if (cached := self._sample) is not None:
            has_labels = is_required[cached.rows].sum() == is_required.sum()
            if has_labels and is_available[cached.rows].sum() >= n:
                return cached
        available_indices = np.random.default_rng(self._seed).permutation(
            np.flatnonzero(is_available)
        )
        is_required[available_indices[: 2 * n]] = True
        candidates = np.flatnonzero(is_required | (is_distinct & ~self._is_blank))
        n_optional = max(MAX_GRAPH_SAMPLES - int(is_required.sum()), MAX_GRAPH_SAMPLES // 2)
        rows = candidates[sample_indices(is_required[candidates], n_optional, self._seed + 1)]
        texts = [self._texts[row] for row in rows]
        n_classes = max(len(labels.classes), _MIN_ASSUMED_CLASSES)
        check_class_count(n_classes)
        vectors = None
        if self._encoder is not None:
            vectors = encode(self._encoder, texts, verbose=bool(self.verbose))
        pool = build_pool(texts, vectors, PoolSettings(n_classes, self._seed), self._open_step)
        points = (pool.encoder_batch or pool.batch).features.array
        if not pool.encoder_batch:
            lsa = TruncatedSVD(min(N_DIMENSIONS, *points.shape), tol=1e-2, n_jobs=self.n_jobs)
            points = lsa.fit_transform(points)
        self._sample = _Sample(rows, pool, normalize_rows(points), GraphBuilder(pool, self.n_jobs))
        return self._sample

    def _fit(
        self,
        labels: Labels,
        chosen_by: Sequence[str | None] | None = None,
        *,
        cross_validate: bool = False,
    ) -> tuple[TrainingData, Ensemble] | None:
        """Return None if there is nothing to learn yet."""
        testable_mask = mask_testable(chosen_by, len(self._texts))
        if len(labels.classes) < 2 or self._is_blank[labels.labelled_mask].all():
            return None
        sample = self._get_sample(labels, np.zeros(len(self._texts), bool), 0)
        groups = self._duplicates.get_groups(labels.codes)
        supervision = Supervision(labels, groups, testable_mask).take(sample.rows)
        is_labelled = supervision.labels.labelled_mask
        if not any(block.matrix[is_labelled].nnz for block in sample.pool.blocks.values()):
            return None
        data = TrainingData(sample.pool, supervision, self._create_context())
        return data, fit_ensemble(
            data,
            lambda _: nullcontext(self._create_context()),
            self.n_jobs,
            graph_builder=sample.graph_builder,
            cross_validate=cross_validate,
        )


def _compute_uncertainties(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return one minus the margin between the two most probable classes."""
    second, first = np.partition(softmax(scores), -2, axis=1)[:, -2:].T
    return 1 - first + second


def _order_by_typicality(
    clusters: IndexArray, squared_distances: FloatArray, random: np.random.Generator
) -> NDArray[np.intp]:
    """Return a random order in which the third of each cluster nearest its center comes first.

    The nearest text is often a stock phrase, which is uninformative unless classes are topics.
    """
    order = np.argsort(squared_distances, kind="stable")
    is_outer = 3 * _rank_within_groups(clusters[order]) >= np.bincount(clusters)[clusters[order]]
    return order[np.argsort(is_outer + random.random(len(order)))]


def _rank_within_groups(groups: IndexArray) -> NDArray[np.intp]:
    """Return the number of earlier elements with the same value, for each element."""
    order = np.argsort(groups, kind="stable")
    return (np.arange(len(order)) - np.searchsorted(groups[order], groups[order]))[order.argsort()]
