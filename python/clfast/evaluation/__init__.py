"""Learning curves, significance tests and cross-validation for partially labelled data."""

from clfast._meta.partial_labels import SemiSupervised
from clfast.evaluation._compare import Comparison, Utilization, compare, data_utilization
from clfast.evaluation._curve_results import Curves
from clfast.evaluation._fold_evaluation import Active
from clfast.evaluation._folds import PartlyLabelledKFold
from clfast.evaluation._learning_curves import learning_curves
from clfast.evaluation._pareto import ParetoPoint, pareto_front

__all__ = [
    "Active",
    "Comparison",
    "Curves",
    "ParetoPoint",
    "PartlyLabelledKFold",
    "SemiSupervised",
    "Utilization",
    "compare",
    "data_utilization",
    "learning_curves",
    "pareto_front",
]
