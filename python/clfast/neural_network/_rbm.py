"""Restricted Boltzmann machine."""

from typing import ClassVar, Self

import numpy as np
from scipy.special import expit
from sklearn.utils import check_random_state

from clfast import _core
from clfast._base import Estimator, MatrixTransformer, check_is_fitted, draw_seed, rollback_on_error
from clfast._utils.arrays import FLOAT_DTYPES, as_c_contiguous
from clfast._utils.param_validation import RANDOM_STATE, IntegerRange, RealRange, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import (
    BoolArray,
    Float64Array,
    FloatArray,
    MatrixLike,
    RandomStateLike,
    StateDict,
)
from clfast._utils.validation import (
    Features,
    check_features,
    get_feature_state,
    restore_feature_state,
)
from clfast.neural_network._base import Tensors
from clfast.neural_network._mlp import compute_preactivations

_INITIAL_WEIGHT_STD = 0.01


class BernoulliRBM(MatrixTransformer):
    """Restricted Boltzmann machine with binary units, trained by persistent contrastive divergence.

    The parameters and attributes are scikit-learn's. The values of `X` should be in [0, 1].

    Parameters
    ----------
    n_components : int, default=256
        Number of hidden units.
    learning_rate : float, default=0.1
        Step size of the parameter updates.
    batch_size : int, default=10
        Number of samples in a minibatch, and number of persistent Markov chains.
    n_iter : int, default=10
        Number of epochs.
    %(verbose)s
    %(random_state)s
    %(n_jobs)s

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Weights between the hidden and the visible units.
    intercept_visible_ : ndarray of shape (n_features,)
        Biases of the visible units.
    intercept_hidden_ : ndarray of shape (n_components,)
        Biases of the hidden units.
    h_samples_ : ndarray of shape (batch_size, n_components)
        Hidden state of each persistent Markov chain.
    random_state_ : RandomState instance
        Random number generator of `partial_fit` and `gibbs`.
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.neural_network import BernoulliRBM
    >>> X = [[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 1]]
    >>> BernoulliRBM(2, random_state=0).fit_transform(X).shape
    (4, 2)
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = Estimator._parameter_rules | {
        "n_components": IntegerRange(1, 2**31),
        "learning_rate": RealRange(0, exclusive=True),
        "batch_size": IntegerRange(1, 2**31),
        "n_iter": IntegerRange(0),
        "random_state": RANDOM_STATE,
    }
    components_: FloatArray
    intercept_visible_: FloatArray
    intercept_hidden_: FloatArray
    h_samples_: FloatArray

    def __init__(
        self,
        n_components: int = 256,
        *,
        learning_rate: float = 0.1,
        batch_size: int = 10,
        n_iter: int = 10,
        verbose: int = 0,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.n_iter = n_iter
        self.verbose = verbose
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    @rollback_on_error
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Train for `n_iter` epochs, without shuffling the samples.

        Parameters
        ----------
        %(X)s
        %(y_ignored)s

        Returns
        -------
        %(self)s
        """
        features = self._prepare_fit(X, reset=True)
        self._run_epochs(features, batch_size=self.batch_size, n_epochs=self.n_iter)
        return self

    @rollback_on_error
    def partial_fit(self, X: MatrixLike, y: object = None) -> Self:
        """Take one training step, with all of `X` as the minibatch.

        Parameters
        ----------
        %(X)s
        %(y_ignored)s

        Returns
        -------
        %(self)s
        """
        features = self._prepare_fit(X, reset=not self.__sklearn_is_fitted__())
        self._run_epochs(features, batch_size=features.n_rows, n_epochs=1)
        return self

    def _prepare_fit(self, X: MatrixLike, *, reset: bool) -> Features:
        """Validate the hyperparameters and `X`, and initialize the model if `reset`."""
        self._check_parameters()
        features = check_features(self, X, self._create_context(), reset=reset)
        if reset:
            self.random_state_ = np.random.RandomState(draw_seed(self.random_state) % 2**32)
            self.components_ = self.random_state_.normal(
                0, _INITIAL_WEIGHT_STD, (features.n_columns, self.n_components)
            ).T
            self.intercept_visible_ = np.zeros(features.n_columns)
            self.intercept_hidden_ = np.zeros(self.n_components)
            self.h_samples_ = np.zeros((self.batch_size, self.n_components))
        return features

    def _run_epochs(self, features: Features, *, batch_size: int, n_epochs: int) -> None:
        dtype = features.dtype
        initial_state: _core.RbmState = {
            "weights": as_c_contiguous(self.components_.T, dtype).ravel(),
            "visible_biases": as_c_contiguous(self.intercept_visible_, dtype).ravel(),
            "hidden_biases": as_c_contiguous(self.intercept_hidden_, dtype).ravel(),
            "chains": as_c_contiguous(self.h_samples_, dtype).ravel(),
        }
        with self._open_progress_context("BernoulliRBM") as context:
            result = _core.fit_rbm(
                context,
                features.matrix,
                initial_state,
                batch_size=batch_size,
                n_epochs=n_epochs,
                learning_rate=self.learning_rate,
                seed=draw_seed(self.random_state_),
            )
        self.components_ = result.weights.reshape(features.n_columns, -1).T
        self.intercept_visible_ = result.visible_biases
        self.intercept_hidden_ = result.hidden_biases
        self.h_samples_ = result.chains.reshape(-1, len(self.components_))

    def transform(self, X: MatrixLike) -> FloatArray:
        """Compute the activation probability of each hidden unit.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_components)
            `P(h = 1 | x)` for each sample and hidden unit.
        """
        _, logits = self._compute_hidden_logits(X)
        return expit(logits)

    def gibbs(self, v: MatrixLike) -> BoolArray:
        """Perform one Gibbs sampling step: sample the hidden units, and then the visible units.

        Parameters
        ----------
        v : {array-like, sparse matrix} of shape (n_samples, n_features)
            Initial values of the visible units.

        Returns
        -------
        visible_states : ndarray of shape (n_samples, n_features), dtype=bool
            Sampled values of the visible units.
        """
        hidden_probabilities = self.transform(v)
        context = self._create_context()
        hidden_states = self._sample_bernoulli(hidden_probabilities)
        visible_logits = compute_preactivations(
            context,
            Features.from_array(hidden_states.astype(hidden_probabilities.dtype), context),
            [self.components_, self.intercept_visible_],
            "identity",
        )
        return self._sample_bernoulli(expit(visible_logits))

    def score_samples(self, X: MatrixLike) -> Float64Array:
        """Estimate the log pseudo-likelihood of each sample by flipping one random feature.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        log_pseudo_likelihoods : ndarray of shape (n_samples,)
            The estimates, which are random unless `random_state` is an int.
        """
        features, logits = self._compute_hidden_logits(X)
        n_samples, n_features = features.shape
        flip_indices = check_random_state(self.random_state).randint(n_features, size=n_samples)
        original_values = np.ravel(features.array[np.arange(n_samples), flip_indices])
        deltas = 1 - 2 * original_values.astype(np.float64)
        flipped_logits = logits + deltas[:, None] * self.components_.T[flip_indices]
        # The two terms of the decrease in free energy that the flip causes.
        hidden_term = (
            np.logaddexp(0, flipped_logits) - np.logaddexp(0, logits, dtype=np.float64)
        ).sum(axis=1)
        visible_term = deltas * self.intercept_visible_[flip_indices]
        return -n_features * np.logaddexp(0, hidden_term + visible_term)

    def _sample_bernoulli(self, probabilities: FloatArray) -> BoolArray:
        return self.random_state_.uniform(size=probabilities.shape) < probabilities

    def _compute_hidden_logits(self, X: MatrixLike) -> tuple[Features, FloatArray]:
        """Return the validated `X`, and the pre-activations of the hidden units."""
        tensors = self._get_encoder_tensors()
        context = self._create_context()
        features = check_features(self, X, context, reset=False)
        return features, compute_preactivations(context, features, tensors, "identity")

    def _get_encoder_tensors(self) -> Tensors:
        check_is_fitted(self)
        return [self.components_.T, self.intercept_hidden_]

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _get_fitted_state(self) -> StateDict:
        return get_feature_state(self) | {
            "weights": self.components_.T,
            "visible": self.intercept_visible_,
            "hidden": self.intercept_hidden_,
            "n_chains": len(self.h_samples_),
            "chains": self.h_samples_,
            "random": self.random_state_,
        }

    def _set_fitted_state(self, state: StateReader) -> None:
        n_visible = restore_feature_state(self, state)
        self.intercept_visible_ = state.read_array("visible", (n_visible,), *FLOAT_DTYPES)
        self.intercept_hidden_ = state.read_array("hidden", (None,), *FLOAT_DTYPES)
        n_hidden = len(self.intercept_hidden_)
        self.components_ = state.read_array("weights", (n_visible, n_hidden), *FLOAT_DTYPES).T
        n_chains = state.read_value("n_chains", IntegerRange(1))
        self.h_samples_ = state.read_array("chains", (n_chains, n_hidden), *FLOAT_DTYPES)
        self.random_state_ = check_random_state(state.read_value("random", RANDOM_STATE))
