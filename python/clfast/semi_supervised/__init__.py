"""Classifiers that learn from both labelled and unlabelled samples."""

from clfast.semi_supervised._co_training import CoTrainingClassifier
from clfast.semi_supervised._em import EMNaiveBayes
from clfast.semi_supervised._label_spreading import LabelSpreading
from clfast.semi_supervised._self_training import SelfTrainingClassifier
from clfast.semi_supervised._transductive import TransductiveSVM

__all__ = [
    "CoTrainingClassifier",
    "EMNaiveBayes",
    "LabelSpreading",
    "SelfTrainingClassifier",
    "TransductiveSVM",
]
