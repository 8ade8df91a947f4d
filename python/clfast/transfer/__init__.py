"""Transfer learning from the samples or the fitted model of another task."""

from clfast.transfer._mixing import CorpusMixing
from clfast.transfer._multitask import MultitaskClassifier
from clfast.transfer._prior import SourcePrior

__all__ = ["CorpusMixing", "MultitaskClassifier", "SourcePrior"]
