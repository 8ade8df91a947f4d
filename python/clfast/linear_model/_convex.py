"""Base class of logistic regression and the linear SVM, which use the same kernel."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clfast import _core
from clfast._utils.labels import CLASS_WEIGHT, Labels, compute_class_weights, encode_labels
from clfast._utils.param_validation import BOOLEAN, RANDOM_STATE, IntegerRange, RealRange, Rule
from clfast._utils.typing import Float64Array, LabelsLike, MatrixLike
from clfast._utils.validation import Features, check_features, check_sample_weight
from clfast.linear_model._base import Coefficients, LinearClassifier, cast_coefficients


class Penalty(NamedTuple):
    """The penalty `alpha * (l1_ratio * ||w||_1 + (1 - l1_ratio) * ||w||^2 / 2)`."""

    alpha: float
    l1_ratio: float


@dataclass(frozen=True)
class TrainingSet:
    """The labelled samples."""

    features: Features
    codes: NDArray[np.uint32]
    sample_weights: Float64Array
    class_weights: Float64Array


class ConvexClassifier(LinearClassifier):
    """Linear classifier that minimizes a penalized convex loss with a full-batch solver."""

    _parameter_rules: ClassVar[dict[str, Rule]] = LinearClassifier._parameter_rules | {
        "tol": RealRange(0),
        "fit_intercept": BOOLEAN,
        "intercept_scaling": RealRange(0, exclusive=True),
        "class_weight": CLASS_WEIGHT,
        "random_state": RANDOM_STATE,
        "max_iter": IntegerRange(0),
    }

    def _check_fit_inputs(
        self, X: MatrixLike, y: LabelsLike, sample_weight: ArrayLike | None
    ) -> tuple[TrainingSet, Labels]:
        """Return the labelled samples, and the labels of all samples."""
        self._check_parameters()
        features = check_features(self, X, self._create_context(), reset=True)
        labels = encode_labels(y, features.n_rows).require_two_classes()
        sample_weights = check_sample_weight(sample_weight, features.n_rows)
        if sample_weights is None:
            sample_weights = np.ones(features.n_rows)
        sample_weights = sample_weights[labels.labelled_mask]
        features = features.select_rows(labels.labelled_mask, self._create_context())
        class_weights = compute_class_weights(self.class_weight, labels, sample_weights)
        return TrainingSet(features, labels.labelled_codes, sample_weights, class_weights), labels

    def _fit_path(
        self,
        context: _core.CallContext,
        training_set: TrainingSet,
        loss: str,
        penalties: list[Penalty],
        *,
        initial: Coefficients | None = None,
        seed: int = 0,
    ) -> list[_core.LinearFit]:
        """Fit one model for each of `penalties`, warm-starting each from the previous solution."""
        features = training_set.features
        sample_weights = training_set.sample_weights
        class_weights = training_set.class_weights
        is_logistic = loss == "log_loss"
        if is_logistic:
            with np.errstate(over="ignore"):
                sample_weights = sample_weights * class_weights[training_set.codes]
            class_weights = np.ones_like(class_weights)
        settings: _core.ClassifierSettings = {
            "loss": loss,
            "penalties": [
                {"l1": alpha * l1_ratio, "l2": alpha * (1 - l1_ratio)}
                for alpha, l1_ratio in penalties
            ],
            "fit_intercept": bool(self.fit_intercept),
            "intercept_scaling": None if is_logistic else self.intercept_scaling,
            "tol": self.tol,
            "max_iter": self.max_iter,
            "seed": seed,
        }
        if initial is not None:
            initial = cast_coefficients(initial, features.dtype)
        targets: _core.ClassTargets = {"labels": training_set.codes, "class_weights": class_weights}
        return _core.fit_classifier(
            context, features.matrix, targets, sample_weights, settings, initial=initial
        )
