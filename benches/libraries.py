"""Lookup of estimator classes by library name."""

from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from benches.workload import SINGLE_THREAD

#: A model whose class is selected at run time or comes from a library without annotations.
type Model = Any
#: A JAX or PyTorch array.
type Tensor = Any

_PACKAGES = {"clfast": "clfast", "scikit-learn": "sklearn", "intelex": "sklearnex"}


def restore_stable_cumsum() -> None:
    """Define a function that scikit-learn has removed, but intelex and metric-learn import.

    No workload calls it.
    """
    vars(import_module("sklearn.utils.extmath")).setdefault("stable_cumsum", np.cumsum)


def import_estimator(library: str, class_path: str) -> type[Model]:
    """Return the class at `class_path`, such as "cluster.KMeans", in `library`."""
    if library == "intelex":
        restore_stable_cumsum()
    module_name, _, class_name = class_path.partition(".")
    return getattr(import_module(f"{_PACKAGES[library]}.{module_name}"), class_name)


def create_estimator(library: str, class_path: str, *args: object, **params: object) -> Model:
    """Instantiate an estimator. The library `SINGLE_THREAD` is clfast with `n_jobs=1`."""
    if library == SINGLE_THREAD:
        return import_estimator("clfast", class_path)(*args, n_jobs=1, **params)
    return import_estimator(library, class_path)(*args, **params)


def import_text_module(library: str) -> ModuleType:
    """Return the module that contains the vectorizers of "clfast" or "scikit-learn"."""
    return import_module(
        "clfast.text" if library == "clfast" else "sklearn.feature_extraction.text"
    )
