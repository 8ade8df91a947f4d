"""A linear SVM with the squared hinge loss and C = 1, fitted by averaged SGD."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clfast import _core
from clfast._text_classifier.solvers import Linear
from clfast._utils.typing import (
    IndexArray,
)
from clfast._utils.validation import Features
from clfast.linear_model._sgd import SPARSE_INTERCEPT_RATE


def fit_svm(
    features: Features, codes: IndexArray, n_classes: int, seed: int, context: _core.CallContext
) -> Linear:
    """Fit to samples in memory."""
    n_epochs = int(np.clip(20_000 / features.n_rows, 5, 12))
    settings = _build_settings(features.n_rows, n_epochs, seed)
    targets: _core.ClassTargets = {
        "labels": codes.astype(np.uint32),
        "class_weights": np.ones(n_classes),
    }
    return _to_linear_model(_core.fit_sgd(context, features.matrix, targets, settings), n_classes)


def fit_svm_in_batches(
    batches: Iterable[tuple[Features, NDArray[Any]]],
    *,
    n_samples: int,
    n_epochs: int,
    n_classes: int,
    seed: int,
    context: _core.CallContext,
) -> Linear:
    """Fit to `batches`, which yields `n_epochs` passes over `n_samples`."""
    settings = _build_settings(n_samples, n_epochs, seed)
    settings["max_epochs"] = 1
    fit: _core.SgdFit | None = None
    for index, (features, codes) in enumerate(batches):
        settings["seed"] = (seed + index) % 2**64
        targets: _core.ClassTargets = {
            "labels": codes.astype(np.uint32),
            "class_weights": np.ones(n_classes),
        }
        iterate = fit.iterate if fit else None
        average = fit.average if fit else None
        fit = _core.fit_sgd(
            context, features.matrix, targets, settings, iterate=iterate, average=average
        )
        settings["first_step"] += features.n_rows
    assert fit is not None
    return _to_linear_model(fit, n_classes)


def _build_settings(n_samples: int, n_epochs: int, seed: int) -> _core.SgdSettings:
    return {
        "loss": "squared_hinge",
        "epsilon": 0.0,
        "l1": 0.0,
        "l2": 1 / n_samples,
        "solver": "sgd",
        "learning_rate": "constant",
        "n_steps": np.inf,
        "clip_norm": None,
        # Half the step that cancels the loss of a sample with unit norm.
        "eta0": 0.25,
        "power_t": 0.0,
        "alpha": 0.0,
        "intercept_rate": SPARSE_INTERCEPT_RATE,
        "max_epochs": n_epochs,
        "tol": None,
        "n_iter_no_change": 1,
        "seed": seed,
        "first_step": 1.0,
        "average_from": float(n_samples * n_epochs // 3),
    }


def _to_linear_model(fit: _core.SgdFit, n_classes: int) -> Linear:
    """Return a model with one column per class, also for binary problems."""
    weights, bias = fit.average or fit.iterate
    if n_classes == 2:
        return Linear(np.hstack([-weights, weights]), np.hstack([-bias, bias]))
    return Linear(weights, bias)
