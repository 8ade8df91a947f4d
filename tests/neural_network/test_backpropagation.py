"""Dense layers against a NumPy reference and finite differences, at block-boundary sizes."""

import copy
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from clfast.neural_network import MLPClassifier, MLPRegressor
from tests.contract.parameter_strategies import parameter_grid
from tests.reference import neural

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

#: Sizes around those of a GEMM tile, SIMD register, cache line, row block and depth block.
SIZES = st.sampled_from([1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 31, 33, 49, 64, 97, 130])
SOLVERS = ["sgd", "adagrad", "rmsprop", "adam", "lazy_adam"]


@dataclass
class NetworkCase:
    """A fitted network with `warm_start=True`, and its training data."""

    model: MLPClassifier | MLPRegressor
    X: np.ndarray | sp.csr_array
    y: np.ndarray
    sample_weight: np.ndarray

    def resume_fit(self):
        self.model.fit(self.X, self.y, self.sample_weight)

    def compute_loss_and_gradients(self, tensors):
        """Recover the kernel's loss and gradients from one full-batch step of gradient descent."""
        model = copy.deepcopy(self.model)
        learning_rate = 2**-12 if self.X.dtype == float else 2**-6
        model.coefs_ = tensors[::2]
        model.intercepts_ = tensors[1::2]
        model.set_params(
            solver="sgd", momentum=0, learning_rate_init=learning_rate, batch_size=len(self.y)
        )
        updated_tensors = neural.get_parameters(model.fit(self.X, self.y, self.sample_weight))
        gradients = [
            (initial - updated) / learning_rate
            for initial, updated in zip(tensors, updated_tensors, strict=True)
        ]
        return model.loss_, gradients

    def compute_reference_loss_and_gradients(self):
        tensors = neural.get_parameters(self.model)
        return neural.compute_loss_and_gradients(
            self.model, tensors, self.X, self.y, self.sample_weight
        )


@st.composite
def draw_network_case(draw, dtypes=(np.float64,)):
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    n_targets = draw(st.sampled_from([1, 2, 3, 10, 17]))
    n_samples = n_targets + draw(SIZES | st.just(300))
    shape = (n_samples, draw(SIZES))
    density = draw(st.sampled_from([0.1, 0.9]))
    X = rng.normal(size=shape) * (rng.random(shape) < density)
    container = draw(st.sampled_from([np.asarray, sp.csr_array]))
    X = container(X.astype(draw(st.sampled_from(dtypes))))
    model, y = draw(
        st.sampled_from(
            [
                (MLPClassifier(), np.arange(n_samples) % (n_targets + 1)),
                (MLPClassifier(), rng.integers(2, size=(n_samples, n_targets + 1))),
                (MLPRegressor(), rng.normal(size=(n_samples, n_targets))),
                (MLPRegressor("poisson"), rng.poisson(1.0, n_samples)),
            ]
        )
    )
    model.set_params(
        hidden_layer_sizes=draw(st.lists(SIZES, max_size=3)),
        activation=draw(st.sampled_from(["identity", "logistic", "tanh", "relu"])),
        alpha=draw(st.sampled_from([0.0, 0.3])),
        max_iter=1,
        shuffle=False,
        warm_start=True,
        random_state=0,
    )
    sample_weight = rng.uniform(0.2, 2, n_samples) if draw(st.booleans()) else np.ones(n_samples)
    return NetworkCase(model.fit(X, y), X, y, sample_weight)


@given(case=draw_network_case((np.float32, np.float64)))
def test_forward_pass_and_gradients_match_reference(case, simd_level):
    model = case.model
    is_float64 = case.X.dtype == float
    tolerances = {"rtol": 0, "atol": 1e-11} if is_float64 else {"rtol": 1e-4, "atol": 2e-5}
    actual_output = getattr(model, "predict_proba", model.predict)(case.X)
    assert_allclose(actual_output, neural.predict_outputs(model, case.X), **tolerances)
    actual_loss, actual_gradients = case.compute_loss_and_gradients(neural.get_parameters(model))
    expected_loss, expected_gradients = case.compute_reference_loss_and_gradients()
    assert_allclose(actual_loss, expected_loss, **tolerances)
    for actual, expected in zip(actual_gradients, expected_gradients, strict=True):
        assert_allclose(actual, expected, **tolerances)


@given(case=draw_network_case(), dropout=st.sampled_from([0, 0.3]))
def test_gradients_match_finite_differences(case, dropout, simd_level):
    case.model.set_params(dropout=dropout)
    tensors = neural.get_parameters(case.model)
    rng = np.random.default_rng(0)
    step_size = 1e-7

    def compute_perturbed_loss(index, perturbation):
        perturbed = [*tensors[:index], tensors[index] + perturbation, *tensors[index + 1 :]]
        return case.compute_loss_and_gradients(perturbed)[0]

    _, gradients = case.compute_loss_and_gradients(tensors)
    for index, gradient in enumerate(gradients):
        direction = rng.normal(size=gradient.shape) / np.sqrt(gradient.size)
        forward_loss = compute_perturbed_loss(index, step_size * direction)
        backward_loss = compute_perturbed_loss(index, -step_size * direction)
        expected_derivative = (forward_loss - backward_loss) / (2 * step_size)
        actual_derivative = (gradient * direction).sum()
        assert_allclose(
            actual_derivative, expected_derivative, rtol=1e-5, atol=1e-7 * (1 + forward_loss)
        )


@pytest.mark.parametrize("solver", SOLVERS)
@given(
    case=draw_network_case(),
    n_batches=st.sampled_from([1, 3, 7]),
    parameters=parameter_grid(
        learning_rate=["constant", "linear", "invscaling", "adaptive"],
        momentum=[0, 0.9],
        nesterovs_momentum=[False, True],
        beta_1=[0, 0.9],
        beta_2=[0.9, 0.999],
        clip_norm=[None, 0.05],
        max_iter=[1, 3],
    ),
)
def test_optimizer_steps_match_reference(solver, case, n_batches, parameters, simd_level):
    model = case.model
    # The default epsilon would amplify the rounding error of a zero gradient into a step.
    model.set_params(
        solver=solver, batch_size=max(len(case.y) // n_batches, 1), epsilon=1e-4, **parameters
    )
    expected_tensors, expected_losses = neural.train_network(
        model, neural.get_parameters(model), case.X, case.y, case.sample_weight
    )
    case.resume_fit()
    assert_allclose(model.loss_curve_[1:], expected_losses, rtol=1e-8)
    for actual, expected in zip(neural.get_parameters(model), expected_tensors, strict=True):
        assert_allclose(actual, expected, atol=1e-9)


@given(case=draw_network_case())
def test_lbfgs_decreases_reference_loss_monotonically(case, simd_level):
    model = case.model
    initial_loss, _ = case.compute_reference_loss_and_gradients()
    model.set_params(solver="lbfgs", max_iter=5)
    case.resume_fit()
    final_loss, _ = case.compute_reference_loss_and_gradients()
    assert_allclose([model.loss_curve_[1], model.loss_], [initial_loss, final_loss], atol=1e-10)
    assert (np.diff(model.loss_curve_[1:]) < 0).all()
