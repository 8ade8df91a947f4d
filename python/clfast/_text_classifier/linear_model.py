"""The combined linear model of a fitted TextClassifier."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from clfast import _core
from clfast._text_classifier.feature_set import FEATURE_TYPES, FeatureSet
from clfast._utils.arrays import as_c_contiguous
from clfast._utils.param_validation import OneOf
from clfast._utils.state_reader import StateReader
from clfast._utils.string_arrays import DocumentBatch
from clfast._utils.typing import (
    IndexArray,
    StateDict,
)

MAX_FREQUENT_WORDS = 30_000


@dataclass(frozen=True)
class WeightedFeatures:
    """`weights` has a row for each term of `feature_set`, and a column for each class."""

    feature_type: str
    feature_set: FeatureSet
    weights: NDArray[np.float32]


@dataclass(frozen=True)
class LinearTextModel:
    """Logits as a linear function of n-gram features and, optionally, of an encoder's vectors."""

    parts: list[WeightedFeatures]
    bias: NDArray[np.float64]
    encoder_weights: NDArray[np.float32] | None = None

    def compute_logits(
        self, texts: DocumentBatch, vectors: NDArray[np.float32] | None, context: _core.CallContext
    ) -> NDArray[np.float64]:
        inputs = [part.feature_set.get_scorer_input(part.weights, context) for part in self.parts]
        logits = _core.score_texts(context, inputs, self.bias, texts)
        if self.encoder_weights is not None and vectors is not None and len(vectors):
            logits += _core.apply_affine(
                context,
                _core.dense_matrix(context, as_c_contiguous(vectors)),
                as_c_contiguous(self.encoder_weights),
                np.zeros_like(self.bias),
            )
        return logits

    def get_frequent_words(self) -> tuple[list[str], NDArray[np.float64]]:
        """Return words, or else other terms, and their document frequencies in training."""
        idfs: dict[str, float] = {}
        for part in [part for part in self.parts if part.feature_type == "words"] or self.parts:
            names = map(str.strip, part.feature_set.terms.to_list()[:MAX_FREQUENT_WORDS])
            idfs |= dict(zip(names, part.feature_set.idf.tolist(), strict=False))
        return list(idfs), np.exp(1 - np.array([*idfs.values()]))

    def expand_classes(self, class_indices: IndexArray, n_classes: int) -> LinearTextModel:
        """Return a model with `n_classes` outputs, in which class `i` is `class_indices[i]`.

        Weights are centered across classes, so each new class gets the mean logit, zero.
        """

        def expand_weights[T: np.floating](weights: NDArray[T]) -> NDArray[T]:
            expanded = np.zeros((*weights.shape[:-1], n_classes), weights.dtype)
            expanded[..., class_indices] = weights - weights.mean(axis=-1, keepdims=True)
            return expanded

        return LinearTextModel(
            [replace(part, weights=expand_weights(part.weights)) for part in self.parts],
            expand_weights(self.bias),
            None if self.encoder_weights is None else expand_weights(self.encoder_weights),
        )

    def scale(self, factor: float) -> LinearTextModel:
        """Return a model whose logits are multiplied by `factor`."""
        return LinearTextModel(
            [replace(part, weights=np.float32(factor) * part.weights) for part in self.parts],
            factor * self.bias,
            None if self.encoder_weights is None else np.float32(factor) * self.encoder_weights,
        )

    def add(self, other: LinearTextModel) -> LinearTextModel:
        """Return a model whose logits are the sum of both models' logits."""
        dense = [
            weights
            for weights in (self.encoder_weights, other.encoder_weights)
            if weights is not None
        ]
        encoder_weights = np.sum(dense, axis=0) if dense else None
        return LinearTextModel(self.parts + other.parts, self.bias + other.bias, encoder_weights)

    def get_state(self) -> StateDict:
        parts = [
            part.feature_set.get_state() | {"kind": part.feature_type, "weights": part.weights}
            for part in self.parts
        ]
        return {"bias": self.bias, "views": parts, "dense": self.encoder_weights}

    @classmethod
    def from_state(
        cls, state: StateReader, n_classes: int, context: _core.CallContext
    ) -> LinearTextModel:
        parts = []
        for part in state.read_substates("views"):
            feature_set = FeatureSet.from_state(part, context)
            weights = part.read_array("weights", (len(feature_set.terms), n_classes), np.float32)
            feature_type = part.read_value("kind", OneOf(*FEATURE_TYPES))
            parts.append(WeightedFeatures(feature_type, feature_set, weights))
        dense = (
            state.read_array("dense", (None, n_classes), np.float32) if "dense" in state else None
        )
        return cls(parts, state.read_array("bias", (n_classes,), np.float64), dense)
