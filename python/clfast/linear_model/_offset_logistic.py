"""Logistic regression with fixed logit offsets, which regularizes towards a source model."""

import numpy as np

from clfast import _core
from clfast._utils.typing import Float64Array, FloatArray, IndexArray
from clfast._utils.validation import Features


def fit_offset_logistic(
    features: Features,
    codes: IndexArray,
    logits: Float64Array,
    C: float,
    context: _core.CallContext,
) -> FloatArray:
    """Return the L2-penalized update to the weights of the source model that gave `logits`.

    `logits` has the shape (n_samples, n_classes) and the result (n_features, n_classes), even for
    two classes.
    """
    n_classes = logits.shape[1]
    settings: _core.ClassifierSettings = {
        "loss": "log_loss",
        "penalties": [{"l1": 0.0, "l2": 1 / C}],
        # An unpenalized intercept would diverge to -inf for a class that is absent from `codes`.
        "fit_intercept": False,
        "intercept_scaling": None,
        "tol": 1e-5,
        "max_iter": 100,
        "seed": 0,
    }
    # If a class is absent, the samples were selected by class and their counts do not estimate the
    # class prior. Adding the log counts to the offsets corrects for that selection bias.
    class_counts = np.bincount(codes, minlength=n_classes)
    if not class_counts.all():
        logits = logits + np.log1p(class_counts)
    targets: _core.ClassTargets = {
        "labels": codes.astype(np.uint32),
        "class_weights": np.ones(n_classes),
    }
    offsets = np.diff(logits) if n_classes == 2 else logits
    (fit,) = _core.fit_classifier(
        context, features.matrix, targets, np.ones(len(codes)), settings, offsets=offsets
    )
    return np.hstack([-fit.weights, fit.weights]) / 2 if n_classes == 2 else fit.weights
