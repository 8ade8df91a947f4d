"""The C4.5 decision tree classifier."""

from statistics import NormalDist
from typing import ClassVar, Self

from numpy.typing import ArrayLike

from clfast import _core
from clfast._base import rollback_on_error
from clfast._utils.param_validation import BOOLEAN, RealRange, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import LabelsLike, MatrixLike, StateDict
from clfast.tree._decision_tree import DecisionTree
from clfast.tree._tree_arrays import get_tree_state, restore_tree

_CONFIDENCE = Rule(
    "a number in (0, 0.5]", lambda value: RealRange(0, 0.5).accepts(value) and value > 0
)


class C45Classifier(DecisionTree):
    """Quinlan's C4.5 decision tree, release 8, as implemented by Weka's J48.

    It accepts arrays, sparse matrices and data frames, with categorical features and missing
    values. Unlabelled samples are ignored.

    Parameters
    ----------
    confidence : float, default=0.25
        Confidence factor of error-based pruning, in (0, 0.5]. A lower value prunes more. This is
        J48's option `-C`.
    min_weight : float, default=2
        Minimum total sample weight in at least two branches of a split. This is J48's option `-M`.
    prune : bool, default=True
        Whether to apply error-based pruning. If False, only the subtrees that do not reduce the
        training error are removed.
    subtree_raising : bool, default=True
        Whether pruning may replace a node by its subtree with the largest sample weight.
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(classes_)s
    tree_ : Tree
        The fitted tree, with the attributes `node_count`, `n_leaves` and `max_depth`.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's fraction of the total information gain.
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.tree import C45Classifier
    >>> X = [[1], [2], [3], [7], [8], [9]]
    >>> model = C45Classifier().fit(X, ["low"] * 3 + ["high"] * 3)
    >>> print(model)
    x0 <= 3: low (3.0)
    x0 > 3: high (3.0)
    >>> model.predict([[2.5], [10]]).tolist()
    ['low', 'high']
    """

    _accepts_encoded_table = True
    _parameter_rules: ClassVar[dict[str, Rule]] = DecisionTree._parameter_rules | {
        "confidence": _CONFIDENCE,
        "min_weight": RealRange(1e-3),
        "prune": BOOLEAN,
        "subtree_raising": BOOLEAN,
    }

    def __init__(
        self,
        *,
        confidence: float = 0.25,
        min_weight: float = 2,
        prune: bool = True,
        subtree_raising: bool = True,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.confidence = confidence
        self.min_weight = min_weight
        self.prune = prune
        self.subtree_raising = subtree_raising
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rollback_on_error
    def fit(self, X: MatrixLike, y: LabelsLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow and prune the tree.

        Parameters
        ----------
        %(X)s
        %(y)s
        %(sample_weight)s

        Returns
        -------
        %(self)s
        """
        settings = self._build_settings()
        with self._open_progress_context(type(self).__name__) as context:
            features = self._fit_encode_features(X, context)
            targets = self._fit_encode_targets(y, features.n_rows, sample_weight)
            self.tree_ = _core.fit_c45(
                context,
                features.select_rows(targets.mask, context).matrix,
                self._schema.n_values,
                targets.rescale_fractional_weights().to_weighted_labels(),
                settings,
            )
        return self

    def _build_settings(self) -> _core.C45Settings:
        self._check_parameters()
        return {
            "min_weight": float(self.min_weight),
            "prune": bool(self.prune),
            "confidence": float(self.confidence),
            "z_score": -NormalDist().inv_cdf(self.confidence),
            "subtree_raising": bool(self.subtree_raising),
        }

    def _get_fitted_state(self) -> StateDict:
        return super()._get_fitted_state() | get_tree_state(self.tree_)

    def _set_fitted_state(self, state: StateReader) -> None:
        super()._set_fitted_state(state)
        self.tree_ = restore_tree(state, self.n_features_in_, len(self.classes_))
