"""HMRF k-means: semi-supervised clustering with pairwise constraints."""

from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from clfast import _core
from clfast._base import rollback_on_error
from clfast._utils.labels import encode_labels
from clfast._utils.param_validation import BOOLEAN, NONE, NUMBERS, STRING, OneOf, RealRange, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import (
    Float64Array,
    FloatArray,
    Label,
    LabelsLike,
    MatrixLike,
    RandomStateLike,
    StateDict,
)
from clfast.cluster._base import CenterModel
from clfast.cluster._constraints import (
    MAX_LINK_WEIGHT,
    LinksLike,
    build_constraint_graph,
    check_constraints,
    derive_label_constraints,
)
from clfast.cluster._distortion import create_distortion_settings, normalize_rows

_DISTORTION_RULE = OneOf("euclidean", "cosine", "i_divergence")


class HMRFKMeans(CenterModel):
    """K-means with soft must-link and cannot-link constraints (Basu, Bilenko and Mooney, 2004).

    Parameters
    ----------
    %(n_clusters)s
    distortion : {"euclidean", "cosine", "i_divergence"}, default="euclidean"
        Dissimilarity between a sample and a center. "cosine" suits TF-IDF vectors, and
        "i_divergence" suits counts.
    constraint_weight : float, default=1.0
        Penalty for a violated constraint, as a multiple of a distance between its samples.
    learn_metric : bool, default=False
        Whether to learn a weight for each feature.
    init : {"neighborhoods", "k-means++"} or array-like, default="neighborhoods"
        Initialization: the means of large must-link components, greedy k-means++, or centers of
        shape (n_clusters, n_features).
    n_init : "auto" or int, default="auto"
        Number of initializations, of which all but the first use k-means++. "auto" is 1. If `init`
        is an array, there is always one.
    %(max_iter)s
    %(tol)s
    unlabelled : "auto", label or None, default="auto"
        Value in `y` that marks an unlabelled sample, in addition to None, NaN and "". "auto" adds
        none, but raises an error if most labels are a common missing-value marker such as -1. With
        None, such a marker is a class.
    %(random_state)s
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(cluster_centers_)s
    labels_ : ndarray of shape (n_samples,), dtype=int32
        Cluster index of each training sample. For a constrained sample, it may differ from the
        nearest center, which `predict` returns.
    objective_ : float
        Minimized sum of the distortions, the constraint penalties and the metric's regularization.
    inertia_ : float
        Sum of the distortions alone.
    metric_ : ndarray of shape (n_features,)
        Weight of each feature.
    %(n_iter_)s
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.cluster import HMRFKMeans
    >>> X = [[0], [1], [4], [9], [10]]
    >>> model = HMRFKMeans(n_clusters=2, init=[[0], [10]])
    >>> model.fit_predict(X).tolist()
    [0, 0, 0, 1, 1]
    >>> model.fit_predict(X, must_link=[(2, 3)], cannot_link=[(1, 2)]).tolist()
    [0, 0, 1, 1, 1]
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = CenterModel._parameter_rules | {
        "distortion": _DISTORTION_RULE,
        "constraint_weight": RealRange(0, MAX_LINK_WEIGHT),
        "learn_metric": BOOLEAN,
        "init": OneOf("neighborhoods", "k-means++") | NUMBERS,
        "unlabelled": NONE | STRING | RealRange(),
    }
    _docstring_entries: ClassVar[Mapping[str, str]] = {
        "y": """
            y : array-like of shape (n_samples,), default=None
                Partial class labels. Samples with the same label are must-linked, and samples with
                different labels are cannot-linked."""
    }
    objective_: float
    _distortion_settings: _core.DistortionSettings
    #: The centers in the feature space that `metric_` scales.
    _scaled_centers: FloatArray

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        distortion: str = "euclidean",
        constraint_weight: float = 1.0,
        learn_metric: bool = False,
        init: str | MatrixLike = "neighborhoods",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        unlabelled: Label | None = "auto",
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.distortion = distortion
        self.constraint_weight = constraint_weight
        self.learn_metric = learn_metric
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.unlabelled = unlabelled
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def metric_(self) -> Float64Array:
        """Weight of each feature, which is 1 unless `learn_metric` is True."""
        metric = self._distortion_settings["metric"]
        return np.ones(self.n_features_in_) if metric is None else metric

    @rollback_on_error
    def fit(
        self,
        X: MatrixLike,
        y: LabelsLike | None = None,
        *,
        must_link: LinksLike = None,
        cannot_link: LinksLike = None,
    ) -> Self:
        """Cluster the samples, with a penalty for each violated constraint.

        Parameters
        ----------
        %(X)s
        %(y)s
        must_link : array-like of shape (n_links, 2) or (n_links, 3), default=None
            Pairs `(i, j)` of sample indices that should be in the same cluster. In a triple
            `(i, j, weight)`, `weight` multiplies `constraint_weight`.
        cannot_link : array-like of shape (n_links, 2) or (n_links, 3), default=None
            Pairs that should be in different clusters, in the same format.

        Returns
        -------
        %(self)s
        """
        features = self._check_training_input(X)
        n_samples = features.n_rows
        weight = self.constraint_weight
        context = self._create_context()
        label_constraints = []
        if y is not None:
            labels = encode_labels(y, n_samples, self.unlabelled)
            label_constraints.append(derive_label_constraints(labels, n_samples, weight))
        link_constraints = check_constraints(must_link, cannot_link, n_samples, weight)
        graph = build_constraint_graph([link_constraints, *label_constraints], n_samples, context)
        distortion_settings = create_distortion_settings(self.distortion)
        if self.distortion == "i_divergence":
            distortion_settings["background"] = _core.compute_background_distribution(
                context, features.matrix
            )

        def run_hmrf(restart: int, seed: int) -> _core.HmrfFit:
            init = "k-means++" if restart else self._resolve_init(features, seed)
            if not isinstance(init, str) and self.distortion != "euclidean":
                init = normalize_rows(init, norm_order=2 if self.distortion == "cosine" else 1)
            settings: _core.HmrfSettings = {
                "n_clusters": self.n_clusters,
                "max_iter": self.max_iter,
                "tol": self.tol,
                "seed": seed,
                "learn_metric": bool(self.learn_metric),
            }
            with self._open_progress_context(type(self).__name__) as context:
                return _core.fit_hmrf(
                    context, features.matrix, graph, init, distortion_settings, settings
                )

        fits = (run_hmrf(restart, seed) for restart, seed in enumerate(self._generate_seeds(1)))
        best_fit = min(fits, key=lambda fit: fit.objective)
        self.inertia_ = best_fit.inertia
        self.objective_ = best_fit.objective
        self.n_iter_ = best_fit.n_iterations
        self.labels_ = best_fit.labels.view(np.int32)
        distortion_settings["metric"] = best_fit.metric
        self._set_centers(best_fit.centers, distortion_settings)
        self._warn_of_empty_clusters()
        return self

    def fit_predict(
        self, X: MatrixLike, y: LabelsLike | None = None, **links: LinksLike
    ) -> NDArray[np.int32]:
        """Cluster the samples, and return `labels_`.

        Parameters
        ----------
        %(X)s
        %(y)s
        **links : dict
            `must_link` and `cannot_link`, as in `fit`.

        Returns
        -------
        %(labels)s
        """
        return self.fit(X, y, **links).labels_

    def _set_centers(self, scaled_centers: FloatArray, settings: _core.DistortionSettings) -> None:
        self._scaled_centers = scaled_centers
        self._distortion_settings = settings
        metric = settings["metric"]
        if metric is None:
            self.cluster_centers_ = scaled_centers
        else:
            scales = metric if settings["distortion"] == "i_divergence" else np.sqrt(metric)
            self.cluster_centers_ = (scaled_centers / scales).astype(scaled_centers.dtype)

    def _get_distortion_settings(self) -> _core.DistortionSettings:
        return self._distortion_settings

    def _get_training_distortion(self) -> str:
        return self.distortion

    def _get_kernel_centers(self) -> FloatArray:
        return self._scaled_centers

    def _get_fitted_state(self) -> StateDict:
        return super()._get_fitted_state() | {
            "distortion": self._distortion_settings["distortion"],
            "background": self._distortion_settings["background"],
            "metric": self._distortion_settings["metric"],
            "objective": self.objective_,
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        super()._set_fitted_state(state)
        settings = create_distortion_settings(state.read_value("distortion", _DISTORTION_RULE))
        shape = (self.n_features_in_,)
        if settings["distortion"] == "i_divergence":
            settings["background"] = state.read_array("background", shape, np.float64)
        if "metric" in state:
            metric = state.read_array("metric", shape, np.float64)
            if (metric <= 0).any():
                raise ValueError(f"metric contains {metric.min()}; each weight must be positive")
            settings["metric"] = metric
        self.objective_ = state.read_value("objective", RealRange())
        self._set_centers(self.cluster_centers_, settings)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.distortion == "i_divergence"
        return tags
