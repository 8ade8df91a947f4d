"""Support vector machines."""

from clfast.svm._linear import LinearSVC
from clfast.svm._svc import SVC

__all__ = ["SVC", "LinearSVC"]
