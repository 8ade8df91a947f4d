"""Adapter that lets the Rust ensemble loops fit and query any Python classifier."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import has_fit_parameter

from clfast._meta.subestimators import ConstantClassifier, clone_with_seed, predict_aligned_proba
from clfast._utils.categorical import Schema
from clfast._utils.indexing import stack_rows, take_columns, take_rows
from clfast._utils.typing import (
    ClassifierLike,
    FittedClassifier,
    Float64Array,
    Indexable,
    LabelArray,
)

#: Samples that a kernel generated: a dense matrix, or the CSR arrays `(data, indices, indptr)`.
type ArtificialSamples = Float64Array | tuple[Float64Array, NDArray[np.int64], NDArray[np.int64]]
#: Sample weights that are equal within this relative tolerance need no resampling.
_UNIFORM_WEIGHT_RTOL = 1e-9


@dataclass(frozen=True)
class Member:
    """A fitted Python classifier in an ensemble."""

    model: FittedClassifier
    #: The features that `model` was fitted on, or None for all.
    feature_indices: NDArray[np.uint32] | None


def average_probabilities(
    members: Sequence[Member], X: Indexable, classes: LabelArray
) -> Float64Array:
    """Compute the mean probabilities of `members`, with one column for each of `classes`."""
    probabilities = (
        predict_aligned_proba(member.model, take_columns(X, member.feature_indices), classes)
        for member in members
    )
    return np.asarray(sum(probabilities)) / len(members)


@dataclass(frozen=True)
class EstimatorAdapter:
    """Implements the protocol `_core.Learner` for `estimator` and the training samples `X`."""

    estimator: ClassifierLike
    X: Indexable
    #: The class labels in declaration order, by which the kernels index them.
    classes: LabelArray
    schema: Schema

    def fit(
        self,
        labels: NDArray[np.uint32],
        weights: Float64Array,
        weights_are_counts: bool,
        features: NDArray[np.uint32] | None,
        artificial: ArtificialSamples | None,
        seed: int,
    ) -> Member:
        """Fit a clone of `estimator` on `X`, followed by the `artificial` samples if any."""
        X = self.X
        if artificial is not None:
            X = stack_rows(X, self.schema.decode(artificial, X))
        fit_params = {}
        indices = np.flatnonzero(weights)
        if weights_are_counts:
            indices = np.arange(len(weights)).repeat(weights.astype(np.intp))
        elif has_fit_parameter(self.estimator, "sample_weight"):
            if not (weights[indices] == 1).all():
                fit_params["sample_weight"] = weights[indices]
        elif not np.allclose(weights[indices], weights[indices[0]], _UNIFORM_WEIGHT_RTOL, atol=0):
            rng = np.random.default_rng(seed)
            indices = np.sort(rng.choice(len(weights), len(indices), p=weights / weights.sum()))
        codes = labels[indices]
        if (codes == codes[0]).all():
            return Member(ConstantClassifier(self.classes[codes[:1]]), features)
        model = clone_with_seed(self.estimator, seed, overwrite=True)
        model.fit(take_columns(take_rows(X, indices), features), self.classes[codes], **fit_params)
        return Member(model, features)

    def predict_proba(
        self, members: list[Member], artificial: ArtificialSamples | None
    ) -> Float64Array:
        """Compute the mean probabilities for the `artificial` samples, or for `X` if None."""
        X = self.X if artificial is None else self.schema.decode(artificial, self.X)
        return average_probabilities(members, X, self.classes)
