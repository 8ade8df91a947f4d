"""The random forest classifier."""

import math
from numbers import Integral
from typing import ClassVar, NoReturn

import numpy as np
from numpy.typing import NDArray

from clfast import _core
from clfast._base import check_is_fitted
from clfast._utils.labels import CLASS_WEIGHT, Labels, compute_class_weights
from clfast._utils.param_validation import FRACTION, NONE, IntegerRange, OneOf, RealRange, Rule
from clfast._utils.tags import CapabilityTags
from clfast._utils.typing import (
    BoolArray,
    ClassWeightLike,
    Float64Array,
    InputLike,
    LabelsLike,
    MatrixLike,
    RandomStateLike,
)
from clfast._utils.validation import Features
from clfast.ensemble._bootstrap import BootstrapEnsemble, OobScoreLike
from clfast.ensemble._categorical import (
    CATEGORICAL_FEATURES,
    CategoricalFeaturesLike,
    encode_as_categorical,
    resolve_categorical_indices,
)
from clfast.tree._base import TrainingTargets
from clfast.tree._decision_tree import DecisionTree


class ForestTree(DecisionTree):
    """A tree of a fitted forest, which supports prediction and inspection but not `fit`."""

    n_jobs = None

    def fit(self, X: MatrixLike, y: LabelsLike) -> NoReturn:
        raise TypeError("ForestTree does not support fit; call RandomForestClassifier.fit instead")


class RandomForestClassifier(BootstrapEnsemble):
    """Average the probabilities of binary trees grown on random samples and features.

    The parameters and attributes are scikit-learn's. String, boolean and categorical columns are
    always categorical features, and `categorical_features` adds numeric columns. Unlabelled
    samples are ignored.

    Parameters
    ----------
    n_estimators : int, default=100
        Number of trees.
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        Impurity measure. "log_loss" is a synonym of "entropy".
    max_depth : int or None, default=None
        Maximum depth of a tree. None means no limit.
    min_samples_split : int or float, default=2
        Minimum number of samples in a node that is split. A float is a fraction of `n_samples`.
    min_samples_leaf : int or float, default=1
        Minimum number of samples in a leaf. A float is a fraction of `n_samples`.
    min_weight_fraction_leaf : float, default=0.0
        Minimum fraction of the total sample weight in a leaf.
    max_features : {"sqrt", "log2"}, int, float or None, default="sqrt"
        Number of candidate features for each split. A float is a fraction of `n_features`, and
        None means all features.
    max_leaf_nodes : int or None, default=None
        Maximum number of leaves in a tree, which is then grown best-first. None means no limit.
    min_impurity_decrease : float, default=0.0
        Minimum weighted impurity decrease of a split.
    bootstrap : bool, default=True
        Whether each tree is fitted on a bootstrap sample instead of on all samples.
    %(oob_score)s
    %(n_jobs)s
    %(random_state)s
    %(verbose)s
    %(warm_start)s
    class_weight : dict, "balanced", "balanced_subsample" or None, default=None
        Weight of each class, which is 1 if omitted. "balanced" gives all classes the same total
        weight, and "balanced_subsample" does so in each tree's bootstrap sample.
    ccp_alpha : float, default=0.0
        Complexity parameter of minimal cost-complexity pruning. 0 disables pruning.
    max_samples : int, float or None, default=None
        Size of each bootstrap sample, which requires `bootstrap=True`. A float is a fraction of
        the total sample weight, and None means `n_samples`.
    monotonic_cst : None, default=None
        Not supported. Present for compatibility with scikit-learn.
    categorical_features : array-like of int, bool or str, "from_dtype" or None, default=None
        Numeric columns of a dense `X` to treat as categorical, as indices, a mask or names.
        "from_dtype" is equivalent to None.

    Attributes
    ----------
    %(estimators_)s
    %(estimators_samples_)s
    classes_ : ndarray of shape (n_classes,)
        Class labels, in sorted order. The categories of a categorical `y` that have no samples are
        included only if `y` contains a single class.
    %(n_classes_)s
    n_outputs_ : int
        Number of outputs, which is always 1.
    is_categorical_ : ndarray of shape (n_features,) or None
        Mask of the categorical features, or None if there are none.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's fraction of a tree's impurity decrease, averaged over the trees.
    %(oob_score_)s
    %(oob_decision_function_)s
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.ensemble import RandomForestClassifier
    >>> X = [[value] for value in range(20)]
    >>> model = RandomForestClassifier(10, random_state=0).fit(X, ["low"] * 10 + ["high"] * 10)
    >>> model.predict([[1], [18]]).tolist()
    ['low', 'high']
    """

    _accepts_encoded_table = True
    _includes_empty_classes = False
    _parameter_rules: ClassVar[dict[str, Rule]] = BootstrapEnsemble._parameter_rules | {
        "criterion": OneOf("gini", "entropy", "log_loss"),
        "max_depth": NONE | IntegerRange(1),
        "min_samples_split": IntegerRange(2) | FRACTION,
        "min_samples_leaf": IntegerRange(1) | RealRange(0, 1, exclusive=True),
        "min_weight_fraction_leaf": RealRange(0, 0.5),
        "max_features": OneOf("sqrt", "log2", None) | IntegerRange(1) | FRACTION,
        "max_leaf_nodes": NONE | IntegerRange(2),
        "min_impurity_decrease": RealRange(0),
        "class_weight": CLASS_WEIGHT | OneOf("balanced_subsample"),
        "ccp_alpha": RealRange(0),
        "monotonic_cst": NONE,
        "categorical_features": CATEGORICAL_FEATURES,
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: str | float | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: OobScoreLike = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: ClassWeightLike = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: None = None,
        categorical_features: CategoricalFeaturesLike = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features

    def apply(self, X: MatrixLike) -> NDArray[np.int64]:
        """Find the leaf of each sample in each tree.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        leaves : ndarray of shape (n_samples, n_estimators)
            Node index of each leaf.
        """
        context = self._create_context()
        features = self._encode_features(X, context)
        return _core.find_tree_leaves(context, self._members, features.matrix)

    @property
    def n_outputs_(self) -> int:
        """The number of outputs, which is always 1."""
        check_is_fitted(self)
        return 1

    @property
    def is_categorical_(self) -> BoolArray | None:
        """The mask of the categorical features, or None if there are none."""
        check_is_fitted(self)
        column_types = self._schema.column_types
        mask = np.array([isinstance(column_type, list) for column_type in column_types], bool)
        return mask if mask.any() else None

    def _fit_encode_features(self, X: InputLike, context: _core.CallContext) -> Features:
        features = super()._fit_encode_features(X, context)
        indices = resolve_categorical_indices(
            self.categorical_features, features.n_columns, getattr(self, "feature_names_in_", None)
        )
        if indices:
            self._schema, features = encode_as_categorical(self._schema, features, indices, context)
        return features

    def _create_tree_estimator(self) -> DecisionTree:
        return ForestTree()

    def _apply_class_weights(self, labels: Labels, weights: Float64Array) -> Float64Array:
        if self.class_weight in (None, "balanced_subsample"):
            return weights
        class_weights = compute_class_weights(
            self.class_weight, labels, weights[labels.labelled_mask]
        )
        return weights * class_weights[labels.codes]

    def _build_tree_settings(self, targets: TrainingTargets) -> _core.CartSettings:
        if self.max_samples is not None and not self.bootstrap:
            raise ValueError(
                f"max_samples={self.max_samples} requires bootstrap=True, but bootstrap is False"
            )
        n_samples = len(targets.codes)
        return {
            "use_gini": self.criterion == "gini",
            "max_features": max(self._resolve_max_features(), 1),
            "max_depth": self.max_depth,
            "max_leaf_nodes": self.max_leaf_nodes,
            "min_samples_split": _resolve_sample_count(self.min_samples_split, n_samples),
            "min_samples_leaf": _resolve_sample_count(self.min_samples_leaf, n_samples),
            "min_weight_fraction_leaf": self.min_weight_fraction_leaf,
            "min_impurity_decrease": self.min_impurity_decrease,
            "ccp_alpha": self.ccp_alpha,
            "balance_classes": self.class_weight == "balanced_subsample",
        }

    def _resolve_max_features(self) -> int:
        max_features = self.max_features
        n_features = self.n_features_in_
        if max_features is None:
            return n_features
        if isinstance(max_features, str):
            return math.isqrt(n_features) if max_features == "sqrt" else int(math.log2(n_features))
        is_count = isinstance(max_features, Integral)
        return int(max_features if is_count else max_features * n_features)

    def __sklearn_tags__(self) -> CapabilityTags:
        tags = super().__sklearn_tags__()
        # The columns in `categorical_features` must be encoded from their original values.
        tags.encoded_table &= self.categorical_features is None
        return tags


def _resolve_sample_count(count_or_fraction: float, n_samples: int) -> int:
    is_count = isinstance(count_or_fraction, Integral)
    return int(count_or_fraction) if is_count else math.ceil(count_or_fraction * n_samples)
