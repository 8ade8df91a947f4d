"""Base class of bagging and random forests, which fit each member on a random subsample."""

import reprlib
import warnings
from collections.abc import Callable, Iterator, Mapping
from numbers import Integral
from typing import ClassVar, NamedTuple, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import accuracy_score

from clfast import _core
from clfast._base import check_is_fitted, draw_seed, rollback_on_error
from clfast._utils.indexing import ColumnType
from clfast._utils.param_validation import BOOLEAN, CALLABLE, NONE, IntegerRange, RealRange, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import Float64Array, InputLike, LabelArray, LabelsLike, StateDict
from clfast.ensemble._base import Ensemble, FitInputs
from clfast.tree._base import TrainingTargets, argmax_with_tolerance

type OobScoreLike = bool | Callable[[LabelArray, LabelArray], float]

_MAX_DRAWS = 2**31 - 1
#: The model file key and the constraint of each `_core.BaggingSettings` field.
#: The keys must not change.
_STORED_SETTINGS = {
    "max_samples": ("n_rows", IntegerRange(1, _MAX_DRAWS)),
    "bootstrap": ("replaces_rows", BOOLEAN),
    "max_features": ("n_columns", IntegerRange(0)),
    "n_features": ("all_columns", IntegerRange(0)),
    "bootstrap_features": ("replaces_columns", BOOLEAN),
    "seed": ("seed", IntegerRange(0, 2**64 - 1)),
}


class _ModelSignature(NamedTuple):
    """The properties that all members have in common, which a warm start must preserve."""

    n_features: int
    column_types: list[ColumnType]
    classes: list[object]
    uses_trees: bool


class _SamplingSignature(NamedTuple):
    """The inputs that determine the subsamples, in a form that `==` can compare."""

    settings: object
    sample_indices: bytes
    sample_weights: bytes


class BootstrapEnsemble(Ensemble):
    """Ensemble that averages the probabilities of members fitted on random subsamples."""

    _parameter_rules: ClassVar[dict[str, Rule]] = Ensemble._parameter_rules | {
        "bootstrap": BOOLEAN,
        "max_samples": NONE | RealRange(0, _MAX_DRAWS, exclusive=True),
        "oob_score": BOOLEAN | CALLABLE,
        "warm_start": BOOLEAN,
    }
    _docstring_entries: ClassVar[Mapping[str, str]] = {
        "oob_score": """
            oob_score : bool or callable, default=False
                Whether to compute `oob_score_`, which requires `bootstrap=True`. A callable
                `metric(y_true, y_pred)` replaces the accuracy.""",
        "warm_start": """
            warm_start : bool, default=False
                Whether `fit` retains the fitted members and adds new ones up to `n_estimators`.""",
        "estimators_samples_": """
            estimators_samples_ : list of ndarray
                Sorted indices of the samples drawn for each member, with repetitions.""",
        "n_classes_": """
            n_classes_ : int
                Number of classes.""",
        "oob_score_": """
            oob_score_ : float
                Score of the out-of-bag predictions, excluding samples that are never out of bag.
                Defined only if `oob_score` is set.""",
        "oob_decision_function_": """
            oob_decision_function_ : ndarray of shape (n_samples, n_classes)
                Out-of-bag class probabilities, or zeros for a sample that has none. Defined only
                if `oob_score` is set.""",
    }
    # The subsamples are not stored, but regenerated from these three attributes.
    _sampling_settings: _core.BaggingSettings
    #: The indices into `X` of the samples with a label and a positive weight.
    _sample_indices: NDArray[np.int64]
    _sample_weights: Float64Array

    @rollback_on_error
    def fit(self, X: InputLike, y: LabelsLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit each member on a random subsample of the labelled samples.

        Parameters
        ----------
        %(X)s
        %(y)s
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weight of each sample, to which its probability of being drawn is
            proportional. None gives each sample the weight 1.

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        if self.oob_score and not self.bootstrap:
            raise ValueError("oob_score requires bootstrap=True, but bootstrap is False")
        existing_members = self._members if self.warm_start and hasattr(self, "_members") else []
        if len(existing_members) > self.n_estimators:
            raise ValueError(
                f"n_estimators is {self.n_estimators}; with warm_start=True it must be at least "
                f"len(estimators_)={len(existing_members)}"
            )
        previous_model = None
        previous_sampling = None
        if existing_members:
            previous_model = self._get_model_signature(uses_trees=self._has_trees)
            previous_sampling = self._get_sampling_signature()
            seed = self._sampling_settings["seed"]
        else:
            seed = draw_seed(self.random_state)
        with self._prepare_fit(X, y, sample_weight) as inputs:
            if previous_model is not None:
                self._check_model_signature(previous_model)
            self._configure_sampling(inputs.targets, seed)
            if previous_sampling is not None and self.oob_score:
                self._check_sampling_signature(previous_sampling)
            self._members = existing_members + _core.fit_bagging(
                inputs.context,
                inputs.learner,
                inputs.targets.rescale_fractional_weights().to_weighted_labels(),
                self._sampling_settings,
                len(existing_members),
                self.n_estimators,
            )
            for name in ("oob_score_", "oob_decision_function_"):
                self.__dict__.pop(name, None)
            if self.oob_score:
                self._set_oob_attributes(inputs)
        return self

    @property
    def estimators_samples_(self) -> list[NDArray[np.int64]]:
        """The sorted indices of the samples drawn for each member, with repetitions."""
        check_is_fitted(self)
        sample_indices = []
        for subsample in self._iter_subsamples():
            weights = subsample.weights
            counts = weights if self._sampling_settings["bootstrap"] else weights > 0
            sample_indices.append(self._sample_indices.repeat(counts.astype(np.intp)))
        return sample_indices

    @property
    def n_classes_(self) -> int:
        """The number of classes."""
        return len(self.classes_)

    @property
    def _n_features(self) -> int:
        """`n_features_in_`, or 0 if `X` was one-dimensional, as texts are."""
        return getattr(self, "n_features_in_", 0)

    def _iter_subsamples(self) -> Iterator[_core.Subsample]:
        for member_index in range(len(self._members)):
            yield _core.draw_subsample(
                self._create_context(), self._sample_weights, self._sampling_settings, member_index
            )

    def _get_model_signature(self, *, uses_trees: bool) -> _ModelSignature:
        classes = self._declared_classes.tolist()
        return _ModelSignature(self._n_features, self._schema.column_types, classes, uses_trees)

    def _check_model_signature(self, previous: _ModelSignature) -> None:
        current = self._get_model_signature(uses_trees=self._python_estimator is None)
        for name, previous_value, value in zip(current._fields, previous, current, strict=True):
            if value != previous_value:
                raise ValueError(
                    "with warm_start=True, the features, classes and type of estimator must not "
                    f"change, but {name} changed from {reprlib.repr(previous_value)} to "
                    f"{reprlib.repr(value)}"
                )

    def _get_sampling_signature(self) -> _SamplingSignature:
        return _SamplingSignature(
            self._sampling_settings, self._sample_indices.tobytes(), self._sample_weights.tobytes()
        )

    def _check_sampling_signature(self, previous: _SamplingSignature) -> None:
        if previous != self._get_sampling_signature():
            raise ValueError(
                "with warm_start=True, oob_score requires the same labelled samples, "
                "sample_weight, max_samples and feature sampling as in the previous fit"
            )

    def _configure_sampling(self, targets: TrainingTargets, seed: int) -> None:
        n_feature_draws = self._count_feature_draws()
        self._sampling_settings = {
            "max_samples": self._count_sample_draws(targets),
            "bootstrap": bool(self.bootstrap),
            "max_features": n_feature_draws,
            "n_features": self._n_features,
            "bootstrap_features": bool(getattr(self, "bootstrap_features", False)),
            "seed": seed,
        }
        self._sample_indices = np.flatnonzero(targets.mask)
        self._sample_weights = targets.weights

    def _count_feature_draws(self) -> int:
        """Return the number of features to draw for each member."""
        return self.n_features_in_

    def _count_sample_draws(self, targets: TrainingTargets) -> int:
        """Return the number of samples to draw for each member."""
        n_samples = len(targets.weights)
        if self.max_samples is None:
            return n_samples
        if isinstance(self.max_samples, Integral):
            n_draws = int(self.max_samples)
        else:
            total_weight = (
                targets.rescale_fractional_weights().weights.sum() if self.bootstrap else n_samples
            )
            # The product may be infinite, so it is clipped to a value that is rejected below.
            n_draws = max(int(min(self.max_samples * total_weight, 2 * _MAX_DRAWS)), 1)
        max_draws = _MAX_DRAWS if self.bootstrap else n_samples
        if n_draws > max_draws:
            raise ValueError(
                f"max_samples is {self.max_samples}; with bootstrap={self.bootstrap} it must "
                f"correspond to at most {max_draws} samples"
            )
        return n_draws

    def _set_oob_attributes(self, inputs: FitInputs) -> None:
        """Predict each sample with the members whose subsample excludes it, and score that."""
        targets = inputs.targets
        probability_sums = np.zeros((len(targets.codes), targets.n_classes))
        for member, subsample in zip(self._members, self._iter_subsamples(), strict=True):
            is_out_of_bag = subsample.weights == 0
            probabilities = self._average_members([member], inputs.member_input, inputs.context)
            probability_sums[is_out_of_bag] += probabilities[is_out_of_bag]
        row_sums = probability_sums.sum(axis=1, keepdims=True)
        has_prediction = row_sums[:, 0] > 0
        if not has_prediction.any():
            raise ValueError(
                f"with n_estimators={self.n_estimators}, no sample is out of bag; oob_score "
                "requires a larger n_estimators"
            )
        if not has_prediction.all():
            warnings.warn(
                f"with n_estimators={self.n_estimators}, some samples are never out of bag, so "
                "oob_score_ excludes them; increase n_estimators",
                UserWarning,
                stacklevel=4,
            )
        probabilities = probability_sums / np.where(row_sums > 0, row_sums, 1)
        self.oob_decision_function_ = np.zeros((len(targets.mask), targets.n_classes))
        self.oob_decision_function_[self._sample_indices] = self._sort_class_columns(probabilities)
        classes = self._declared_classes
        y_true = classes[targets.codes[has_prediction]]
        y_pred = classes[argmax_with_tolerance(probabilities[has_prediction])]
        metric = self.oob_score if callable(self.oob_score) else accuracy_score
        self.oob_score_ = float(metric(y_true, y_pred))

    def _get_fitted_state(self) -> StateDict:
        settings = dict(self._sampling_settings)
        return super()._get_fitted_state() | {
            "bags": [{key: settings[name] for name, (key, _) in _STORED_SETTINGS.items()}],
            "kept": self._sample_indices,
            "weights": self._sample_weights,
            "oob_score": getattr(self, "oob_score_", None),
            "oob_probabilities": getattr(self, "oob_decision_function_", None),
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        super()._set_fitted_state(state)
        (substate,) = state.read_substates("bags")
        settings = {
            name: substate.read_value(key, rule) for name, (key, rule) in _STORED_SETTINGS.items()
        }
        if settings["n_features"] != self._n_features:
            raise ValueError(
                f"all_columns is {settings['n_features']}; it must equal "
                f"n_features={self._n_features}"
            )
        self._sampling_settings = cast("_core.BaggingSettings", settings)
        self._sample_indices = state.read_array("kept", (None,), np.int64)
        self._sample_weights = state.read_array("weights", self._sample_indices.shape, np.float64)
        if "oob_score" in state:
            self.oob_score_ = state.read_value("oob_score", RealRange())
            shape = (None, len(self.classes_))
            self.oob_decision_function_ = state.read_array("oob_probabilities", shape, np.float64)
