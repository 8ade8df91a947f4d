"""Base class of the ensembles, whose members are Rust trees or arbitrary Python classifiers."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr
from sklearn.base import clone
from sklearn.utils import get_tags

from clfast import _core
from clfast._base import check_is_fitted
from clfast._meta.subestimators import (
    CLASSIFIER,
    ConstantClassifier,
    check_subestimator_input,
    create_stored_classifier_rule,
)
from clfast._utils.categorical import Schema
from clfast._utils.indexing import as_indexable, get_result_dtype, take_rows
from clfast._utils.param_validation import NONE, RANDOM_STATE, IntegerRange, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.tags import CapabilityTags
from clfast._utils.typing import (
    ClassifierLike,
    FittedClassifier,
    Float64Array,
    FloatDType,
    Indexable,
    InputLike,
    LabelsLike,
    StateDict,
)
from clfast._utils.validation import Features
from clfast.ensemble._adapter import EstimatorAdapter, Member, average_probabilities
from clfast.tree import C45Classifier
from clfast.tree._base import TabularClassifier, TrainingTargets
from clfast.tree._decision_tree import DecisionTree
from clfast.tree._tree_arrays import compute_feature_importances, get_tree_state, restore_tree

BASE_ESTIMATOR = NONE | CLASSIFIER
#: Validated samples: `Features` for Rust trees, and an `Indexable` for Python classifiers.
type MemberInput = Features | Indexable


@dataclass(frozen=True)
class FitInputs:
    """The arguments of an ensemble kernel, restricted to the samples in `targets.mask`."""

    context: _core.CallContext
    learner: _core.TreeLearner | EstimatorAdapter
    targets: TrainingTargets
    #: The encoded samples, or None if only a Python classifier reads `X`.
    features: Features | None
    member_input: MemberInput


class Ensemble(TabularClassifier):
    """Classifier that combines the predictions of its members. It is a sequence of them."""

    _parameter_rules: ClassVar[dict[str, Rule]] = TabularClassifier._parameter_rules | {
        "n_estimators": IntegerRange(1, 10**6),
        "random_state": RANDOM_STATE,
    }
    _docstring_entries: ClassVar[Mapping[str, str]] = {
        "estimators_": """
            estimators_ : list of classifiers
                The fitted members.""",
        "feature_importances_": """
            feature_importances_ : ndarray of shape (n_features,)
                Each feature's fraction of a tree's impurity decrease, averaged over the trees.
                Defined only if the members are clfast's trees.""",
    }
    #: Either all `_core.Tree` or all `Member`.
    _members: list[Any]

    @property
    def estimators_(self) -> list[FittedClassifier]:
        """The fitted members."""
        check_is_fitted(self)
        if not self._has_trees:
            return [member.model for member in self._members]
        return [self._wrap_tree(tree) for tree in self._members]

    def __len__(self) -> int:
        check_is_fitted(self)
        return len(self._members)

    def __getitem__(self, index: int | slice) -> FittedClassifier | list[FittedClassifier]:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[FittedClassifier]:
        return iter(self.estimators_)

    def __bool__(self) -> bool:
        # Otherwise `estimator or default` would call `__len__`, which raises before `fit`.
        return True

    @property
    def feature_importances_(self) -> Float64Array:
        """Each feature's fraction of a tree's impurity decrease, averaged over the trees."""
        check_is_fitted(self)
        if not self._has_trees:
            raise AttributeError(
                "feature_importances_ requires estimator to be None or a C45Classifier, but the "
                f"members are of type {type(self._members[0].model).__name__}"
            )
        return compute_feature_importances(self._members, self.n_features_in_)

    @property
    def _has_trees(self) -> bool:
        return isinstance(self._members[0], _core.Tree)

    @property
    def _python_estimator(self) -> ClassifierLike | None:
        """The base estimator, or None if it is a tree that the kernels fit themselves."""
        estimator = getattr(self, "estimator", None)
        # A subclass of `C45Classifier` may override `fit`, so it is called from Python.
        return None if type(estimator) is C45Classifier else estimator

    def _create_tree_estimator(self) -> DecisionTree:
        return clone(self.estimator) if type(self.estimator) is C45Classifier else C45Classifier()

    def _wrap_tree(self, tree: _core.Tree) -> DecisionTree:
        estimator = self._create_tree_estimator()
        self._copy_metadata_to(estimator)
        estimator.tree_ = tree
        return estimator

    def _build_tree_settings(
        self, targets: TrainingTargets
    ) -> _core.C45Settings | _core.CartSettings:
        return (self.estimator or C45Classifier())._build_settings()

    @contextmanager
    def _prepare_fit(
        self,
        X: InputLike,
        y: LabelsLike,
        sample_weight: ArrayLike | None,
        *,
        requires_features: bool = False,
    ) -> Iterator[FitInputs]:
        """Validate the parameters and the input, and yield the kernel's arguments.

        A Python estimator receives `X` without encoding. `requires_features` encodes it as well.
        """
        self._check_parameters()
        estimator = self._python_estimator
        # A Python estimator runs on the calling thread, whose warning filters and settings apply.
        with self._open_progress_context(
            type(self).__name__, is_serial=estimator is not None
        ) as context:
            if estimator is None:
                yield self._prepare_tree_fit(X, y, sample_weight, context)
                return
            features = None
            if requires_features:
                features = self._fit_encode_features(X, context)
                samples = as_indexable(X)
            else:
                self._schema = Schema([])
                samples = check_subestimator_input(self, X, reset=True)
            targets = self._fit_encode_targets(y, samples.shape[0], sample_weight)
            if features is not None:
                features = features.select_rows(targets.mask, context)
            if not targets.mask.all():
                samples = take_rows(samples, np.flatnonzero(targets.mask))
            adapter = EstimatorAdapter(estimator, samples, self._declared_classes, self._schema)
            yield FitInputs(context, adapter, targets, features, samples)

    def _prepare_tree_fit(
        self,
        X: InputLike,
        y: LabelsLike,
        sample_weight: ArrayLike | None,
        context: _core.CallContext,
    ) -> FitInputs:
        features = self._fit_encode_features(X, context)
        targets = self._fit_encode_targets(y, features.n_rows, sample_weight)
        features = features.select_rows(targets.mask, context)
        learner: _core.TreeLearner = {
            "x": features.matrix,
            "n_categories": self._schema.n_values,
            "settings": self._build_tree_settings(targets),
        }
        return FitInputs(context, learner, targets, features, features)

    def _check_member_input(self, X: InputLike, context: _core.CallContext) -> MemberInput:
        check_is_fitted(self)
        if self._has_trees:
            return self._encode_features(X, context)
        return check_subestimator_input(self, X, reset=False)

    def _average_members(
        self, members: list[Any], samples: MemberInput, context: _core.CallContext
    ) -> Float64Array:
        """Compute the mean probabilities of a subset of `_members`, in declaration order."""
        if isinstance(samples, Features):
            return _core.compute_tree_votes(context, members, samples.matrix, None)
        return average_probabilities(members, samples, self._declared_classes)

    def _combine_members(self, samples: MemberInput, context: _core.CallContext) -> Float64Array:
        return self._average_members(self._members, samples, context)

    def _compute_probabilities(self, X: InputLike) -> tuple[Float64Array, FloatDType]:
        context = self._create_context()
        samples = self._check_member_input(X, context)
        return self._combine_members(samples, context), get_result_dtype(samples)

    def _compute_vote_fractions(self, X: Indexable) -> Float64Array:
        """Compute each class's fraction of the members' votes, for query by committee."""
        probabilities, _ = self._compute_probabilities(X)
        return probabilities

    def _compute_mean_entropy(self, X: Indexable) -> Float64Array:
        """Compute the mean of the entropies of the members' predictions, in nats."""
        context = self._create_context()
        samples = self._check_member_input(X, context)
        entropies = (
            entr(self._average_members([member], samples, context)).sum(axis=1)
            for member in self._members
        )
        return np.asarray(sum(entropies)) / len(self._members)

    def _get_fitted_state(self) -> StateDict:
        state = super()._get_fitted_state()
        if self._has_trees:
            return state | {"trees": [get_tree_state(tree) for tree in self._members]}
        return state | {"members": [self._get_member_state(member) for member in self._members]}

    def _get_member_state(self, member: Member) -> StateDict:
        if isinstance(member.model, ConstantClassifier):
            class_index = self.classes_.tolist().index(member.model.classes_[0])
            return {"class": class_index, "columns": member.feature_indices}
        return {"model": member.model, "columns": member.feature_indices}

    def _set_fitted_state(self, state: StateReader) -> None:
        super()._set_fitted_state(state)
        if "trees" in state:
            self._members = [
                restore_tree(substate, self.n_features_in_, len(self.classes_))
                for substate in state.read_substates("trees")
            ]
        else:
            self._members = list(map(self._restore_member, state.read_substates("members")))
        if not self._members:
            raise ValueError("the list of members is empty; an ensemble must have at least one")

    def _restore_member(self, state: StateReader) -> Member:
        feature_indices = None
        if "columns" in state:
            feature_indices = state.read_array("columns", (None,), np.uint32)
            if (feature_indices >= self.n_features_in_).any():
                raise ValueError(
                    f"a member's columns contain the index {feature_indices.max()}; each must be "
                    f"below n_features={self.n_features_in_}"
                )
        if "model" not in state:
            class_index = state.read_value("class", IntegerRange(0, len(self.classes_) - 1))
            return Member(ConstantClassifier(self.classes_[[class_index]]), feature_indices)
        model = state.read_value("model", create_stored_classifier_rule(self.classes_))
        return Member(model, feature_indices)

    def __sklearn_tags__(self) -> CapabilityTags:
        tags = super().__sklearn_tags__()
        estimator = self._python_estimator
        tags.encoded_table &= estimator is None
        if hasattr(estimator, "__sklearn_tags__"):
            tags.input_tags = get_tags(estimator).input_tags
        return tags
