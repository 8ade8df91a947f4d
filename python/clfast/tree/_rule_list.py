"""The RIPPER rule list classifier."""

from collections.abc import Sequence
from itertools import compress
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clfast import _core
from clfast._base import check_is_fitted, draw_seed, rollback_on_error
from clfast._utils.escape import escape_control_characters
from clfast._utils.param_validation import (
    RANDOM_STATE,
    IntegerRange,
    ListOf,
    OneOf,
    RealRange,
    Rule,
)
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import (
    Float64Array,
    FloatDType,
    InputLike,
    LabelsLike,
    MatrixLike,
    RandomStateLike,
    StateDict,
)
from clfast.tree._base import TabularClassifier, argmax_with_tolerance
from clfast.tree._export import format_value, format_weights, resolve_feature_names

_OPERATOR = OneOf("<=", ">=", "=")


class RuleListClassifier(TabularClassifier):
    """Ordered list of rules, learned by Cohen's RIPPER.

    The first rule that matches a sample predicts its class, and `print` shows the rules. The input
    is that of `C45Classifier`. A missing value satisfies no condition.

    Parameters
    ----------
    min_weight : float, default=2
        Minimum total weight of the samples of its class that a rule must cover while it is grown.
    n_revisions : int, default=2
        Number of optimization passes, in which each rule is compared with a revision and a
        replacement.
    random_state : int, RandomState instance or None, default=None
        Seed of the split into growing and pruning samples. Pass an int for reproducible results.
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    rules_ : list of list of tuple
        The conditions of each rule, as `(feature index, operator, value)`. A category is
        represented by its index. The default rule, which matches all other samples, is omitted.
    %(classes_)s
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.tree import RuleListClassifier
    >>> X = [["red"]] * 10 + [["green"]] * 10 + [["blue"]] * 10
    >>> y = ["stop"] * 10 + ["go"] * 20
    >>> print(RuleListClassifier(random_state=0).fit(X, y))
    if x0 = red: stop (10.0)
    otherwise: go (20.0)
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = TabularClassifier._parameter_rules | {
        "min_weight": RealRange(1e-3),
        "n_revisions": IntegerRange(0),
        "random_state": RANDOM_STATE,
    }
    #: The training weight of each class under each rule, of shape (n_rules, n_classes).
    _class_counts: Float64Array

    def __init__(
        self,
        *,
        min_weight: float = 2,
        n_revisions: int = 2,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.min_weight = min_weight
        self.n_revisions = n_revisions
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rollback_on_error
    def fit(self, X: MatrixLike, y: LabelsLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the rules.

        Parameters
        ----------
        %(X)s
        %(y)s
        %(sample_weight)s

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        with self._open_progress_context(type(self).__name__) as context:
            features = self._fit_encode_features(X, context)
            targets = self._fit_encode_targets(y, features.n_rows, sample_weight)
            targets = targets.rescale_fractional_weights()
            matrix = features.select_rows(targets.mask, context).matrix
            settings: _core.RipperSettings = {
                "min_weight": float(self.min_weight),
                "n_revisions": self.n_revisions,
                "seed": draw_seed(self.random_state),
            }
            rules = _core.fit_ripper(
                context, matrix, self._schema.n_values, targets.codes, targets.weights, settings
            )
            rule_indices = _core.apply_rules(context, matrix, rules)
        class_counts = np.zeros((len(rules) + 1, targets.n_classes))
        np.add.at(class_counts, (rule_indices, targets.codes), targets.weights)
        # A rule is dropped if earlier rules match all of its samples. The default rule is retained.
        is_used = [bool(counts.any()) for counts in class_counts[:-1]]
        # A float32 threshold is converted through its shortest decimal representation, so that the
        # same decimal value in float64 satisfies the condition too.
        self.rules_ = [
            [
                (feature, operator, float(str(features.dtype.type(value))))
                for feature, operator, value in rule
            ]
            for rule in compress(rules, is_used)
        ]
        self._class_counts = class_counts[[*is_used, True]]
        return self

    def apply(self, X: MatrixLike) -> NDArray[np.int64]:
        """Find the first rule that matches each sample.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        rule_indices : ndarray of shape (n_samples,)
            Indices into `rules_`, or `len(rules_)` for the default rule.
        """
        rule_indices, _ = self._match_rules(X)
        return rule_indices.astype(np.int64)

    def get_n_rules(self) -> int:
        """Return the number of rules.

        Returns
        -------
        n_rules : int
            Number of rules, including the default rule, which has no conditions.
        """
        check_is_fitted(self)
        return len(self._class_counts)

    def _match_rules(self, X: InputLike) -> tuple[NDArray[np.uint32], FloatDType]:
        context = self._create_context()
        features = self._encode_features(X, context)
        return _core.apply_rules(context, features.matrix, self.rules_), features.dtype

    def _compute_rule_probabilities(self) -> Float64Array:
        # A default rule without training samples predicts the class prior.
        has_samples = self._class_counts.any(axis=1, keepdims=True)
        counts = np.where(has_samples, self._class_counts, self._class_counts.sum(axis=0))
        return counts / counts.sum(axis=1, keepdims=True)

    def _compute_probabilities(self, X: InputLike) -> tuple[Float64Array, FloatDType]:
        rule_indices, dtype = self._match_rules(X)
        return self._compute_rule_probabilities()[rule_indices], dtype

    def export_text(self, feature_names: Sequence[str] | None = None) -> str:
        """Format the rules as text.

        Parameters
        ----------
        %(feature_names)s

        Returns
        -------
        text : str
            One line for each rule, with its class, the weight of its training samples and the
            weight of the misclassified ones.
        """
        check_is_fitted(self)
        names = resolve_feature_names(self, feature_names)
        classes = self._declared_classes
        codes = argmax_with_tolerance(self._compute_rule_probabilities())
        lines = []
        for rule, counts, code in zip([*self.rules_, []], self._class_counts, codes, strict=True):
            conditions = " and ".join(
                f"{names[feature]} {operator} {format_value(self._schema, feature, value)}"
                for feature, operator, value in rule
            )
            antecedent = f"if {conditions}" if rule else "otherwise"
            weights = format_weights(counts.sum(), counts.sum() - counts[code])
            lines.append(f"{antecedent}: {classes[code]} {weights}")
        return "\n".join(map(escape_control_characters, lines))

    def __str__(self) -> str:
        return self.export_text() if hasattr(self, "rules_") else repr(self)

    def _get_fitted_state(self) -> StateDict:
        return super()._get_fitted_state() | {"rules": self.rules_, "votes": self._class_counts}

    def _set_fitted_state(self, state: StateReader) -> None:
        super()._set_fitted_state(state)
        feature_range = IntegerRange(0, self.n_features_in_ - 1)

        def is_condition(condition: object) -> bool:
            if type(condition) is not tuple or len(condition) != 3:
                return False
            feature, operator, value = condition
            return (
                feature_range.accepts(feature)
                and _OPERATOR.accepts(operator)
                and RealRange().accepts(value)
            )

        condition_rule = Rule("a tuple (feature index, operator, value)", is_condition)
        self.rules_ = state.read_value("rules", ListOf(ListOf(condition_rule), min_length=0))
        shape = (len(self.rules_) + 1, len(self.classes_))
        counts = state.read_array("votes", shape, np.float64)
        if counts.min() < 0 or not counts.any():
            raise ValueError(
                f"the class counts ('votes') range from {counts.min()} to {counts.max()}; they "
                "must be non-negative and not all zero"
            )
        self._class_counts = counts
