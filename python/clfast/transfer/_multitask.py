"""Regularized multitask logistic regression."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from clfast._base import Classifier, check_is_fitted, compute_accuracy, rollback_on_error
from clfast._utils.arrays import cast_result
from clfast._utils.labels import Labels, count_outputs, encode_labels, restore_classes
from clfast._utils.param_validation import InstanceOf, IntegerRange, RealRange, Rule, check_length
from clfast._utils.softmax import expand_binary_scores, softmax
from clfast._utils.state_reader import StateReader
from clfast._utils.tags import CapabilityTags
from clfast._utils.typing import (
    Float64Array,
    FloatArray,
    FloatDType,
    InputLike,
    LabelArray,
    LabelsLike,
    MatrixLike,
    StateDict,
)
from clfast._utils.validation import (
    Features,
    check_features,
    get_feature_state,
    restore_feature_state,
)
from clfast.linear_model import LogisticRegression
from clfast.linear_model._base import cast_coefficients


class MultitaskClassifier(Classifier):
    """Logistic regression in which each task's weights are shrunk towards shared weights.

    All tasks have the same features and classes (Evgeniou and Pontil, 2004). `SourcePrior` fits a
    new task from the shared weights.

    Parameters
    ----------
    C : float, default=10.0
        Inverse of the L2 penalty on the shared weights.
    coupling : float, default=1.0
        Penalty on each task's deviation from the shared weights, relative to the penalty on the
        shared weights. A larger value makes the tasks more similar.
    tol : float, default=1e-4
        Stopping tolerance, as in `LogisticRegression`.
    max_iter : int, default=100
        Maximum number of solver iterations.
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(classes_)s
    tasks_ : ndarray of shape (n_tasks,)
        Task names, in sorted order.
    shared_ : LogisticRegression
        The model with the shared weights.
    estimators_ : dict
        The `LogisticRegression` of each of `tasks_`.
    n_iter_ : int
        Number of solver iterations.
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.transfer import MultitaskClassifier
    >>> X = [[-1], [1], [3], [5]]
    >>> model = MultitaskClassifier().fit(X, [0, 1, 0, 1], task=["a", "a", "b", "b"])
    >>> model.predict([[2], [2]], task=["a", "b"])
    array([1, 0])
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = Classifier._parameter_rules | {
        "C": RealRange(0, exclusive=True),
        "coupling": RealRange(1e-6, 1e6),
        "tol": RealRange(0),
        "max_iter": IntegerRange(0),
    }
    _docstring_entries: ClassVar[Mapping[str, str]] = {
        "task": """
            task : str, int or array-like of shape (n_samples,), default=None
                Task of all samples, or of each sample. A sample whose task is None uses only the
                shared weights.""",
    }

    def __init__(
        self,
        *,
        C: float = 10.0,
        coupling: float = 1.0,
        tol: float = 1e-4,
        max_iter: int = 100,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.C = C
        self.coupling = coupling
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rollback_on_error
    def fit(self, X: MatrixLike, y: LabelsLike, task: LabelsLike | None = None) -> Self:
        """Fit the shared weights and the weights of all tasks jointly.

        Parameters
        ----------
        %(X)s
        %(y)s
        %(task)s

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        features = check_features(self, X, self._create_context(), reset=True)
        tasks = _encode_tasks(task, features.n_rows)
        n_tasks = len(tasks.classes)
        task_scale = self.coupling**-0.5
        samples = _augment_features(features, tasks, task_scale) if n_tasks else features.array
        joint_model = self._create_linear_model().fit(samples, y)
        weights, intercepts = joint_model._get_coefficients()
        parameters = np.insert(weights, features.n_columns, intercepts, axis=0)
        parameters = parameters.reshape(n_tasks + 1, features.n_columns + 1, -1)
        parameters[1:] = parameters[0] + parameters[1:] * task_scale
        self.classes_ = joint_model.classes_
        self.tasks_ = tasks.classes
        self.n_iter_ = int(joint_model.n_iter_[0])
        self._set_task_models(parameters)
        return self

    def predict(self, X: InputLike, task: LabelsLike | None = None) -> LabelArray:
        """Predict the most probable class of each sample in its task.

        Parameters
        ----------
        %(X)s
        %(task)s

        Returns
        -------
        %(y_pred)s
        """
        scores, _ = self._compute_scores(X, task)
        return self.classes_[scores.argmax(axis=1)]

    def predict_proba(self, X: MatrixLike, task: LabelsLike | None = None) -> FloatArray:
        """Predict the class probabilities of each sample in its task.

        Parameters
        ----------
        %(X)s
        %(task)s

        Returns
        -------
        %(probabilities)s
        """
        scores, dtype = self._compute_scores(X, task)
        return cast_result(softmax(scores), dtype)

    def score(
        self,
        X: InputLike,
        y: LabelsLike,
        sample_weight: ArrayLike | None = None,
        task: LabelsLike | None = None,
    ) -> float:
        """Compute the accuracy on the labelled samples of `X`.

        Parameters
        ----------
        %(X)s
        %(y)s
        %(sample_weight)s
        %(task)s

        Returns
        -------
        accuracy : float
            Weighted fraction of the labelled samples that are predicted correctly.
        """
        return compute_accuracy(y, self.predict(X, task), sample_weight)

    def _compute_scores(
        self, X: InputLike, task: LabelsLike | None
    ) -> tuple[Float64Array, FloatDType]:
        check_is_fitted(self)
        context = self._create_context()
        features = check_features(self, X, context, reset=False)
        tasks = _encode_tasks(task, features.n_rows)
        scores = np.empty((features.n_rows, count_outputs(len(self.classes_))))
        for code, task_name in enumerate([None, *tasks.classes.tolist()], start=-1):
            if task_name is not None and task_name not in self.estimators_:
                raise ValueError(
                    f"task contains {task_name!r}, which is not in tasks_; pass None to use the "
                    "shared weights"
                )
            task_mask = tasks.codes == code
            if task_mask.any():
                model = self.estimators_.get(task_name, self.shared_)
                task_features = features.select_rows(task_mask, context)
                scores[task_mask] = task_features.matmul(*model._get_coefficients(), context)
        return expand_binary_scores(scores), features.dtype

    def _create_linear_model(self) -> LogisticRegression:
        return LogisticRegression(
            C=self.C, tol=self.tol, max_iter=self.max_iter, n_jobs=self.n_jobs, verbose=self.verbose
        )

    def _set_task_models(self, parameters: FloatArray) -> None:
        """Set `shared_` and `estimators_`.

        `parameters` has the shape (1 + n_tasks, n_features + 1, n_outputs). The shared model is
        first, and the last row of each model contains its intercepts.
        """
        self._task_parameters = parameters
        models = []
        for weights in parameters:
            model = self._create_linear_model()
            model_parameters = cast_coefficients((weights[:-1], weights[-1]), weights.dtype)
            model._set_fitted_attributes(model_parameters, self.classes_, self.n_iter_)
            restore_feature_state(model, StateReader(get_feature_state(self)))
            models.append(model)
        self.shared_ = models[0]
        self.estimators_ = dict(zip(self.tasks_.tolist(), models[1:], strict=True))

    def _get_fitted_state(self) -> StateDict:
        return get_feature_state(self) | {
            "classes": self.classes_,
            "tasks": self.tasks_.tolist(),
            "weights": self._task_parameters,
            "iterations": self.n_iter_,
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        self.classes_ = restore_classes(state)
        self.n_iter_ = state.read_value("iterations", IntegerRange(0, 2**31 - 1))
        task_names = state.read_value("tasks", InstanceOf(list, "a list"))
        self.tasks_ = encode_labels(task_names, None).classes
        n_features = restore_feature_state(self, state)
        shape = len(self.tasks_) + 1, n_features + 1, count_outputs(len(self.classes_))
        self._set_task_models(state.read_array("weights", shape, np.float32, np.float64))

    def __sklearn_tags__(self) -> CapabilityTags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _encode_tasks(task: Any, n_samples: int) -> Labels:
    """Encode one task name, or one for each sample. None has the code -1."""
    if task is None or np.isscalar(task):
        return encode_labels([task] * n_samples, None)
    check_length("task", len(task), n_samples)
    return encode_labels(task, None)


def _augment_features(features: Features, tasks: Labels, task_scale: float) -> sp.csr_array:
    """Append one block of columns per task, which is nonzero only in the samples of that task.

    A block is a copy of the features and an intercept column, multiplied by `task_scale`. Its
    weights are proportional to the task's deviation from the shared weights.
    """
    ones = sp.csr_array(np.ones((features.n_rows, 1), features.dtype))
    block = sp.hstack([sp.csr_array(features.array), ones], "csr")
    block_width = block.shape[1]
    task_codes = tasks.codes.repeat(np.diff(block.indptr))
    values = np.where(task_codes < 0, 0, block.data * task_scale).astype(features.dtype)
    columns = block.indices + block_width * task_codes.clip(0)
    shape = features.n_rows, block_width * len(tasks.classes)
    task_blocks = sp.csr_array((values, columns, block.indptr), shape)
    return sp.hstack([block[:, :-1], task_blocks], "csr")
