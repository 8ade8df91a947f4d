"""A pool with its labels, in every feature space."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from clfast import _core
from clfast._text_classifier.config import MAX_GRAPH_SAMPLES
from clfast._text_classifier.feature_set import FEATURE_TYPES, build_analysis
from clfast._text_classifier.feature_union import (
    FeatureBlock,
    FeatureUnion,
    count_documents,
    fit_block,
    transform_texts,
)
from clfast._text_classifier.linear_model import LinearTextModel, WeightedFeatures
from clfast._text_classifier.pool import Pool, sample_indices
from clfast._text_classifier.scorer import Samples, Scorer, Space
from clfast._text_classifier.source_model import SourceModel
from clfast._utils.labels import Labels
from clfast._utils.typing import (
    CsrMatrix,
    IndexArray,
)
from clfast._utils.validation import Features
from clfast.text._tfidf import compute_idf
from clfast.text._validation import to_corpus

#: The size of the reference sample. Long texts are slow to vectorize with every feature type.
N_REFERENCE_LONG_TEXTS = 2000
N_REFERENCE_SHORT_TEXTS = 5000


@dataclass(frozen=True, eq=False)
class Supervision:
    """The labels and metadata of a pool. Each array has an element for each sample."""

    labels: Labels
    #: Near-duplicates have the same value, and are never in both the training and the test set.
    groups: NDArray[np.intp]
    #: Labelled samples whose out-of-fold scores would be biased are False.
    testable_mask: NDArray[np.bool_]
    user_priors: NDArray[np.float64] | None = field(default=None, kw_only=True)
    source: SourceModel | None = field(default=None, kw_only=True)

    def take(self, indices: IndexArray) -> Supervision:
        return replace(
            self,
            labels=Labels(self.labels.classes, self.labels.codes[indices]),
            groups=self.groups[indices],
            testable_mask=self.testable_mask[indices],
            source=self.source and replace(self.source, logits=self.source.logits[indices]),
        )


class TrainingData:
    """A pool whose labelled and reference samples are vectorized with every feature type."""

    def __init__(self, pool: Pool, supervision: Supervision, context: _core.CallContext) -> None:
        self.pool = pool
        self.supervision = supervision
        self.codes = supervision.labels.codes
        self.n_classes = len(supervision.labels.classes)
        self.label_counts = np.bincount(self.codes[self.codes >= 0], minlength=self.n_classes)
        self.source = supervision.source
        self.seed = pool.settings.seed
        labelled_mask = supervision.labels.labelled_mask
        n_reference = N_REFERENCE_SHORT_TEXTS if pool.has_short_texts else N_REFERENCE_LONG_TEXTS
        #: A random sample of the pool, in random order, on which scores are standardized.
        self.reference_indices = np.random.default_rng(self.seed).permutation(len(pool))[
            :n_reference
        ]
        #: The samples that have a row in `Space.SUPERVISED`, in ascending order.
        self.supervised_indices = np.union1d(np.flatnonzero(labelled_mask), self.reference_indices)
        is_labelled = labelled_mask[self.supervised_indices]
        self._blocks = self._fit_supervised_blocks(is_labelled, context)
        self.supervised_union = _build_supervised_union(self._blocks, is_labelled)
        matrix = self.supervised_union.concatenate([b.matrix for b in self._blocks.values()])
        self.supervised_features = Features.from_array(matrix, context)
        self.reference = self.get_samples(self.reference_indices, context)

    def subsample(self, context: _core.CallContext) -> tuple[TrainingData, NDArray[np.intp]]:
        """Return data with every label, small enough for a graph if possible, and its indices."""
        labelled_mask = self.supervision.labels.labelled_mask
        n_labelled = int(labelled_mask.sum())
        if len(self.pool) <= MAX_GRAPH_SAMPLES or 2 * n_labelled > MAX_GRAPH_SAMPLES:
            return self, np.arange(len(self.pool))
        # With the seed of the reference sample, that sample would not be random within this one.
        indices = sample_indices(labelled_mask, MAX_GRAPH_SAMPLES - n_labelled, self.seed + 1)
        pool = self.pool.take(indices, context)
        return TrainingData(pool, self.supervision.take(indices), context), indices

    @property
    def can_use_graph(self) -> bool:
        labels = self.supervision.labels
        is_small = len(self.pool) <= MAX_GRAPH_SAMPLES
        return is_small and labels.has_every_class and not labels.labelled_mask.all()

    def get_samples(self, indices: IndexArray, context: _core.CallContext) -> Samples:
        """Return the samples at `indices`, which must be among `supervised_indices`."""
        rows = np.searchsorted(self.supervised_indices, indices)
        supervised = self.supervised_features.array[rows]
        return self._build_samples(
            indices, supervised, self.pool.batch.features.array[indices], context
        )

    def get_held_out_samples(self, indices: IndexArray, context: _core.CallContext) -> Samples:
        """Return the samples at `indices` with the features that they would have as new texts."""
        rows = np.searchsorted(self.supervised_indices, indices)
        is_labelled = self.codes[indices] >= 0
        matrices = {
            name: block.get_held_out_matrix(
                rows, are_fitted=is_labelled | (name in self.pool.blocks)
            )
            for name, block in self._blocks.items()
        }
        supervised = self.supervised_union.concatenate([*matrices.values()])
        informative = self.pool.union.concatenate([matrices[name] for name in self.pool.blocks])
        return self._build_samples(indices, supervised, informative, context)

    def score_pool(self, scorer: Scorer, context: _core.CallContext) -> NDArray[np.float64]:
        """Return logits for every sample. For long texts they are a fast approximation."""
        if self.pool.has_short_texts and not self.pool.encoder_batch:
            return self.build_model(scorer).compute_logits(
                to_corpus(self.pool.texts), None, context
            )
        batches = {Space.POOL: self.pool.batch, Space.ENCODER: self.pool.encoder_batch}
        features = {space: batch.features for space, batch in batches.items() if batch}
        partial_scorer = Scorer({space: scorer.weights[space] for space in features}, scorer.bias)
        return partial_scorer.score(Samples(features, None), context)

    def build_model(self, scorer: Scorer) -> LinearTextModel:
        """Return the model that gives `scorer`'s scores from raw texts."""
        weights = self.supervised_union.split_weights(scorer.weights[Space.SUPERVISED])
        if Space.POOL in scorer.weights:
            for name, matrix in self.pool.union.split_weights(scorer.weights[Space.POOL]).items():
                weights[name] += matrix
        feature_sets = self.supervised_union.feature_sets
        parts = [WeightedFeatures(name, feature_sets[name], weights[name]) for name in weights]
        bias = scorer.bias
        encoder_weights = scorer.weights.get(Space.ENCODER)
        if encoder_weights is not None and (mean := self.pool.encoder_mean) is not None:
            bias = bias - (mean[:, None] * encoder_weights).sum(axis=0, dtype=np.float64)
        model = LinearTextModel(parts, bias, encoder_weights)
        return model.add(self.source.model.scale(scorer.source_weight)) if self.source else model

    def _build_samples(
        self,
        indices: IndexArray,
        supervised: CsrMatrix,
        informative: CsrMatrix,
        context: _core.CallContext,
    ) -> Samples:
        matrices = {Space.SUPERVISED: supervised, Space.POOL: informative}
        if self.pool.encoder_batch:
            matrices[Space.ENCODER] = self.pool.encoder_batch.features.array[indices]
        features = {
            space: Features.from_array(matrix, context) for space, matrix in matrices.items()
        }
        return Samples(features, self.source.logits[indices] if self.source else None)

    def _fit_supervised_blocks(
        self, is_labelled: NDArray[np.bool_], context: _core.CallContext
    ) -> dict[str, FeatureBlock]:
        pool = self.pool
        indices = self.supervised_indices
        labelled_texts = to_corpus([pool.texts[index] for index in indices[is_labelled]])
        blocks = {}
        for name in pool.settings.feature_types:
            if block := pool.blocks.get(name):
                blocks[name] = block if len(indices) == len(pool) else block.take(indices)
                continue
            analysis = build_analysis(name, pool.settings.strip_accents)
            if not (block := fit_block(analysis, labelled_texts, self.n_classes, context)):
                continue
            if not is_labelled.all():
                texts = to_corpus([pool.texts[index] for index in indices])
                block = replace(block, matrix=transform_texts(block.feature_set, texts, context))
            blocks[name] = block
        return blocks


def _build_supervised_union(
    blocks: dict[str, FeatureBlock], is_labelled: NDArray[np.bool_]
) -> FeatureUnion:
    """Return the terms of the labelled rows, with the IDF that they have among those rows.

    The pool's IDF would make the SVM depend on the unlabelled texts, and downweight frequent terms.
    """
    total_norm = np.hypot.reduce([FEATURE_TYPES[name].norm for name in blocks])
    masks = []
    scales = []
    for name, block in blocks.items():
        matrix = block.matrix if is_labelled.all() else block.matrix[is_labelled]
        counts = count_documents(matrix)
        ratios = compute_idf(matrix.shape[0], counts) / block.feature_set.idf
        column_sum_of_squares = np.bincount(matrix.indices, matrix.data**2, len(counts))
        # Preserve the mean squared norm of the rows.
        factor = (
            np.sqrt(np.average(ratios**2, weights=column_sum_of_squares)) if matrix.nnz else 1.0
        )
        masks.append(counts > 0)
        scales.append(FEATURE_TYPES[name].norm / total_norm * ratios / factor)
    if not (mask := np.concatenate(masks)).any():
        raise ValueError(
            "the labelled texts hold no words, so there is nothing to learn from; "
            f"n_labelled={is_labelled.sum()}"
        )
    return FeatureUnion(blocks, np.concatenate(scales), mask)
