"""Canonical names and parameters of distance metrics."""

from collections.abc import Callable

import numpy as np

#: The name of a metric, or a function that returns the distance between two samples.
type Metric = str | Callable[..., float]
type MetricParams = dict[str, object]

#: The metrics that have a Rust kernel.
NATIVE_METRICS = ("euclidean", "cosine")
_MINKOWSKI_NAMES = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}


def resolve_metric(
    metric: Metric, p: float | None, metric_params: MetricParams | None
) -> tuple[Metric, MetricParams]:
    """Return the canonical form of `metric`, and the parameters that this form requires."""
    params = dict(metric_params or {})
    if metric == "minkowski":
        exponent = params.pop("p", p)
        if exponent is None:
            raise ValueError("p is None; metric='minkowski' requires a number")
        if exponent in _MINKOWSKI_NAMES and not params:
            return _MINKOWSKI_NAMES[exponent], {}
        return metric, params | {"p": exponent}
    if metric == "l2":
        metric = "euclidean"
    if metric in NATIVE_METRICS and params:
        raise ValueError(f"metric_params is {params!r}; metric={metric!r} has no parameters")
    return metric, params
