"""Cloning, seeding, inspection and input validation of the sub-estimators of a meta-estimator."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from clfast._base import Estimator
from clfast._utils.indexing import as_indexable
from clfast._utils.param_validation import Rule
from clfast._utils.tags import Capability
from clfast._utils.typing import (
    EstimatorLike,
    FittedClassifier,
    Float64Array,
    Indexable,
    InputLike,
    LabelArray,
)
from clfast._utils.validation import check_feature_metadata, check_features

CLASSIFIER = Rule(
    "a classifier",
    lambda value: (
        not isinstance(value, type)
        and all(hasattr(value, name) for name in ("fit", "predict", "get_params"))
    ),
)


class ConstantClassifier:
    """Substitute for a fit on a single class, which most classifiers reject."""

    def __init__(self, classes: LabelArray) -> None:
        self.classes_ = classes

    def predict(self, X: Any) -> LabelArray:
        return self.classes_.repeat(X.shape[0] if hasattr(X, "shape") else len(X))

    def predict_proba(self, X: InputLike) -> Float64Array:
        return np.ones((len(self.predict(X)), 1))


def clone_with_seed[Model: EstimatorLike](estimator: Model, seed: int, *, overwrite: bool) -> Model:
    """Clone `estimator` and set each nested `random_state` that is None, or all if `overwrite`."""
    names = [
        name
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == "random_state" and (overwrite or value is None)
    ]
    return clone(estimator).set_params(**dict.fromkeys(names, seed % 2**31))


def list_estimators(estimator: EstimatorLike) -> list[Any]:
    """Return `estimator` and all estimators nested in it."""
    candidates = [estimator, *estimator.get_params().values()]
    return [candidate for candidate in candidates if hasattr(candidate, "fit")]


def limit_threads(estimator: EstimatorLike, n_jobs: int | None) -> None:
    """Set `n_jobs` on each clfast estimator in `estimator` whose `n_jobs` is None."""
    for component in list_estimators(estimator):
        if isinstance(component, Estimator) and component.n_jobs is None:
            component.n_jobs = n_jobs


def get_final_step(estimator: object) -> Any:
    """Return the final step of a possibly nested `Pipeline`, or else `estimator` itself."""
    return get_final_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def has_capability(estimator: object, capability: Capability) -> bool:
    """Return whether `estimator` sets a field of `CapabilityTags`."""
    # Third-party estimators need not implement `__sklearn_tags__`.
    return isinstance(estimator, Estimator) and getattr(get_tags(estimator), capability, False)


def check_subestimator_input(
    estimator: Estimator, X: InputLike, *, reset: bool, subestimator: object = None
) -> Indexable:
    """Convert `X` with `as_indexable`, and record (`reset`) or check its feature metadata."""
    if reset:
        for name in ("n_features_in_", "feature_names_in_"):
            estimator.__dict__.pop(name, None)
    tags = get_tags(subestimator).input_tags if isinstance(subestimator, Estimator) else None
    if tags and tags.two_d_array and not tags.allow_nan:
        # `subestimator` receives a subset of `X`, so its errors would report wrong row indices.
        return check_features(estimator, X, estimator._create_context(), reset=reset).array
    samples = as_indexable(X)
    if samples.ndim > 1:
        check_feature_metadata(estimator, X, samples, reset=reset)
    return samples


def create_stored_classifier_rule(classes: LabelArray) -> Rule:
    """Return the rule for a sub-estimator in the model file of a classifier with `classes`."""
    return Rule(
        "a fitted classifier whose classes_ are a subset of the meta-estimator's",
        lambda value: (
            isinstance(get_final_step(value), Estimator)
            and hasattr(value, "classes_")
            and set(value.classes_.tolist()) <= set(classes.tolist())
        ),
    )


def predict_aligned_proba(
    model: FittedClassifier, X: Indexable, classes: LabelArray
) -> Float64Array:
    """Predict probabilities with one column for each of `classes`, a superset of `model.classes_`.

    The predictions of a model without `predict_proba` are one-hot encoded.
    """
    class_to_index = {label: index for index, label in enumerate(classes.tolist())}
    probabilities = np.zeros((X.shape[0], len(classes)))
    if hasattr(model, "predict_proba"):
        columns = [class_to_index[label] for label in model.classes_.tolist()]
        probabilities[:, columns] = model.predict_proba(X)
    else:
        columns = [class_to_index[label] for label in model.predict(X).tolist()]
        probabilities[np.arange(len(probabilities)), columns] = 1
    if not np.isfinite(probabilities).all():
        raise ValueError(f"{type(model).__name__}.predict_proba returned NaN or infinity")
    return probabilities
