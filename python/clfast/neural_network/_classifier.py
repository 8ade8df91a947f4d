"""Multilayer perceptron classifier."""

import reprlib
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if

from clfast._base import Classifier, rollback_on_error
from clfast._utils.arrays import as_c_contiguous, cast_result
from clfast._utils.labels import count_outputs, encode_labels, restore_classes
from clfast._utils.param_validation import Rule, check_length
from clfast._utils.partial_fit import encode_batch, expand_outputs
from clfast._utils.softmax import expand_binary_scores, log_softmax, predict_class_indices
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
    RandomStateLike,
    StateDict,
)
from clfast._utils.validation import check_sample_weight
from clfast.neural_network._mlp import BaseMLP, TrainingBatch, check_stochastic_solver
from clfast.neural_network._pretraining import PRETRAIN, LayerModel, pretrain_hidden_layers


class MLPClassifier(Classifier, BaseMLP):
    """Multilayer perceptron for binary, multiclass and multilabel classification.

    The parameters and attributes are scikit-learn's, plus `dropout`, `clip_norm` and `pretrain`.
    Unlabelled samples are used only by `pretrain`.

    Parameters
    ----------
    %(hidden_layer_sizes)s
    %(activation)s
    solver : {"adam", "lazy_adam", "sgd", "adagrad", "rmsprop", "lbfgs"}, default="adam"
        %(solver_description)s
        %(lbfgs_description)s
    alpha : float, default=0.0001
        %(alpha_description)s
    %(batch_size)s
    learning_rate : {"constant", "linear", "invscaling", "adaptive"}, default="constant"
        %(learning_rate_description)s
    learning_rate_init : float, default=0.001
        %(learning_rate_init_description)s
    %(power_t)s
    %(max_iter)s
    %(shuffle)s
    %(random_state)s
    tol : float, default=1e-4
        %(tol_description)s
    %(verbose)s
    %(warm_start)s
    %(momentum)s
    %(nesterovs_momentum)s
    %(early_stopping)s
    %(validation_fraction)s
    %(adam_parameters)s
    %(n_iter_no_change)s
    %(max_fun)s
    dropout : float, default=0.0
        %(dropout_description)s
    clip_norm : float or None, default=None
        %(clip_norm_description)s
    pretrain : Autoencoder, BernoulliRBM, list of these or None, default=None
        Unsupervised model that initializes each hidden layer in turn, or a list with one model
        for each hidden layer. A fitted model is used without refitting.
    %(n_jobs)s

    Attributes
    ----------
    %(classes_)s
    %(network_attributes)s
    %(mlp_attributes)s
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.neural_network import MLPClassifier
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> model = MLPClassifier(8, "tanh", solver="lbfgs", random_state=0).fit(X, [0, 1, 1, 0])
    >>> model.predict(X)
    array([0, 1, 1, 0])
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = BaseMLP._parameter_rules | {"pretrain": PRETRAIN}
    _docstring_entries: ClassVar[Mapping[str, str]] = {
        "y": """
            y : {array-like, sparse matrix} of shape (n_samples,) or (n_samples, n_labels)
                Class labels, in which None, NaN and "" mark unlabelled samples, or a multilabel
                indicator matrix of 0 and 1, in which a row of NaN marks an unlabelled sample.""",
    }

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: RandomStateLike = None,
        tol: float = 1e-4,
        verbose: int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
        dropout: float = 0.0,
        clip_norm: float | None = None,
        pretrain: LayerModel | Sequence[LayerModel] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.solver = solver
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.power_t = power_t
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.tol = tol
        self.verbose = verbose
        self.warm_start = warm_start
        self.momentum = momentum
        self.nesterovs_momentum = nesterovs_momentum
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.beta_1 = beta_1
        self.beta_2 = beta_2
        self.epsilon = epsilon
        self.n_iter_no_change = n_iter_no_change
        self.max_fun = max_fun
        self.dropout = dropout
        self.clip_norm = clip_norm
        self.pretrain = pretrain
        self.n_jobs = n_jobs

    @rollback_on_error
    def fit(self, X: MatrixLike, y: LabelsLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the network to the labelled samples.

        Parameters
        ----------
        %(X)s
        %(y)s
        %(sample_weight)s

        Returns
        -------
        %(self)s
        """
        if batch := self._prepare_batch(X, y, sample_weight, None, is_partial=False):
            self._fit_batch(batch, is_partial=False)
        return self

    @available_if(check_stochastic_solver)
    @rollback_on_error
    def partial_fit(
        self,
        X: MatrixLike,
        y: LabelsLike,
        sample_weight: ArrayLike | None = None,
        classes: LabelsLike | None = None,
    ) -> Self:
        """Train for one epoch on a batch.

        A class that first occurs in a later batch is added. Samples with zero weight are skipped.

        Parameters
        ----------
        %(X)s
        %(y)s
        %(sample_weight)s
        %(classes)s

        Returns
        -------
        %(self)s
        """
        if batch := self._prepare_batch(X, y, sample_weight, classes, is_partial=True):
            self._fit_batch(batch, is_partial=True)
        return self

    def predict(self, X: MatrixLike) -> LabelArray:
        """Predict the most probable class, or set of labels, of each sample.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        y_pred : ndarray of shape (n_samples,) or (n_samples, n_labels)
            Predicted class labels. A multilabel model returns 1 for each label whose probability
            exceeds 0.5, and 0 otherwise.
        """
        scores, _ = self._compute_scores(X)
        if self._is_multilabel:
            return (scores > 0).astype(int)
        return self.classes_[predict_class_indices(scores)]

    def predict_proba(self, X: MatrixLike) -> FloatArray:
        """Predict the probability of each class, or of each label of a multilabel model.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        %(probabilities)s
        """
        log_probabilities, dtype = self._compute_log_probabilities(X)
        return cast_result(np.exp(log_probabilities), dtype)

    def predict_log_proba(self, X: MatrixLike) -> FloatArray:
        """Predict the logarithm of `predict_proba`.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        %(log_probabilities)s
        """
        return cast_result(*self._compute_log_probabilities(X))

    def score(self, X: InputLike, y: LabelsLike, sample_weight: ArrayLike | None = None) -> float:
        """Compute the accuracy on the labelled samples of `X`.

        Parameters
        ----------
        %(X)s
        %(y)s
        %(sample_weight)s

        Returns
        -------
        accuracy : float
            Weighted fraction of the labelled samples that are predicted correctly. A multilabel
            prediction is correct only if all of its labels are.
        """
        indicators = _check_multilabel_indicators(y)
        if indicators is None:
            return super().score(X, y, sample_weight)
        y_pred = self.predict(cast(MatrixLike, X))
        check_length("y", len(indicators), len(y_pred))
        labelled_mask = ~np.isnan(indicators[:, 0])
        weights = check_sample_weight(sample_weight, len(indicators))
        weights = None if weights is None else weights[labelled_mask]
        return float(
            accuracy_score(indicators[labelled_mask], y_pred[labelled_mask], sample_weight=weights)
        )

    @property
    def _is_multilabel(self) -> bool:
        return self.out_activation_ == "logistic" and len(self.intercepts_[-1]) > 1

    def _compute_log_probabilities(self, X: MatrixLike) -> tuple[Float64Array, FloatDType]:
        scores, dtype = self._compute_scores(X)
        if self._is_multilabel:
            return -np.logaddexp(0, -scores), dtype
        return log_softmax(expand_binary_scores(scores)), dtype

    def _prepare_batch(
        self,
        X: MatrixLike,
        y: LabelsLike,
        sample_weight: ArrayLike | None,
        classes: LabelsLike | None,
        *,
        is_partial: bool,
    ) -> TrainingBatch | None:
        """Set `classes_`, and return the labelled samples.

        Return None if `is_partial` and no labelled sample has a positive weight.
        """
        features = self._check_fit_input(X, is_partial=is_partial)
        n_samples = features.n_rows
        is_resuming = self._is_resuming(is_partial=is_partial)
        fitted_classes = getattr(self, "classes_", None) if is_resuming or is_partial else None
        indicators = _check_multilabel_indicators(y)
        weights = check_sample_weight(sample_weight, n_samples, allow_all_zero=is_partial)
        if is_resuming and self._is_multilabel != (indicators is not None):
            expected_type = "multilabel" if self._is_multilabel else "single-label"
            actual_type = "single-label" if self._is_multilabel else "multilabel"
            raise ValueError(
                f"y is {actual_type}; with warm_start or partial_fit it must be {expected_type}, "
                "as in the earlier fit"
            )
        if indicators is not None:
            check_length("y", len(indicators), n_samples)
            n_outputs = indicators.shape[1]
            self.classes_ = np.arange(n_outputs)
            if classes is not None and list(cast(Iterable[object], classes)) != [*range(n_outputs)]:
                raise ValueError(
                    f"classes is {classes!r}; for a multilabel y it must be None or "
                    f"range({n_outputs})"
                )
            labelled_mask = ~np.isnan(indicators[:, 0])
            codes = None
            targets = as_c_contiguous(indicators[labelled_mask])
            output_activation = "logistic"
        else:
            if is_partial:
                labels, _ = encode_batch(y, n_samples, classes, fitted_classes, weights)
                if is_resuming and len(labels.classes) > len(self.classes_):
                    self._add_classes(labels.classes)
                fitted_classes = labels.classes
            else:
                labels = encode_labels(y, n_samples).require_two_classes()
            self.classes_ = labels.classes
            n_outputs = count_outputs(len(labels.classes))
            labelled_mask = labels.labelled_mask
            codes = labels.labelled_codes
            targets = codes if n_outputs > 1 else codes.astype(float)
            output_activation = "softmax" if n_outputs > 1 else "logistic"
        if fitted_classes is not None and fitted_classes.tolist() != self.classes_.tolist():
            raise ValueError(
                f"y has the classes {self.classes_.tolist()}; with warm_start or partial_fit it "
                f"must have those of the earlier fit, {fitted_classes.tolist()}"
            )
        weights = None if weights is None else weights[labelled_mask]
        if is_partial and not (labelled_mask if weights is None else weights).any():
            return None
        if not labelled_mask.any():
            raise ValueError(f"y has no labels among its {n_samples} samples; fit needs at least 1")
        needs_pretraining = not is_resuming and self.pretrain is not None
        tensors = pretrain_hidden_layers(self, features.array) if needs_pretraining else []
        return TrainingBatch(
            features=features.select_rows(labelled_mask, self._create_context()),
            targets=targets,
            sample_weight=weights,
            output_activation=output_activation,
            n_outputs=n_outputs,
            strata=codes,
            pretrained_tensors=tensors,
        )

    def _add_classes(self, classes: LabelArray) -> None:
        """Expand the output layer to `classes`, a superset of `classes_`, and reset the moments."""
        *hidden_tensors, weights, biases = self._get_tensors()
        # The softmax of (-z / 2, z / 2) equals the logistic function of z.
        output_tensors = [
            expand_outputs(tensor, self.classes_, classes, (-0.5, 0.5))
            for tensor in (weights, biases)
        ]
        self._set_fitted_attributes(
            [*hidden_tensors, *output_tensors], self.loss_curve_, self.validation_scores_ or []
        )
        self.out_activation_ = "softmax"
        self._optimizer_state = None

    def _get_fitted_state(self) -> StateDict:
        return BaseMLP._get_fitted_state(self) | {"classes": self.classes_}

    def _set_fitted_state(self, state: StateReader) -> None:
        self._restore_network(state, "softmax", "logistic")
        self.classes_ = restore_classes(state)
        n_classes = len(self.classes_)
        expected_size = n_classes if self._is_multilabel else count_outputs(n_classes)
        if self.n_outputs_ != expected_size:
            raise ValueError(
                f"the output layer has {self.n_outputs_} units, but n_classes={n_classes} "
                f"requires {expected_size}"
            )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coefs_")

    def __sklearn_tags__(self) -> CapabilityTags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _check_multilabel_indicators(y: LabelsLike) -> Float64Array | None:
    """Return `y` as an indicator matrix with NaN in unlabelled rows, or None for one column."""
    is_nested = isinstance(y, list | tuple) and len(y) > 0 and np.ndim(y[0]) == 1
    if not (is_nested or len(getattr(y, "shape", ())) == 2):
        return None
    requirement = "a multilabel y must contain 0 and 1, or only NaN in an unlabelled row"
    try:
        indicators = np.asarray(y.toarray() if hasattr(y, "toarray") else y)
        if indicators.shape[1] == 1:
            return None
        indicators = indicators.astype(np.float64)
    except TypeError, ValueError:
        raise ValueError(
            f"y cannot be converted to a numeric matrix; {requirement}; got {reprlib.repr(y)}"
        ) from None
    labelled_rows = indicators[~np.isnan(indicators).all(axis=1)]
    if indicators.ndim != 2 or not indicators.size or not np.isin(labelled_rows, (0, 1)).all():
        raise ValueError(
            f"Unknown label type: y has the shape {indicators.shape}; {requirement}; "
            f"its values are {reprlib.repr(np.unique(labelled_rows).tolist())}"
        )
    return indicators
