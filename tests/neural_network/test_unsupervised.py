"""`Autoencoder`, `BernoulliRBM`, and layer-wise pretraining with them."""

from copy import deepcopy
from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.datasets import load_digits

from clfast.neural_network import Autoencoder, BernoulliRBM, MLPClassifier
from tests.reference import neural as reference

X_DIGITS, Y_DIGITS = load_digits(return_X_y=True)
X_DIGITS = X_DIGITS / 16
#: With these, each `fit` of a small data set is one step of gradient descent.
SINGLE_STEP_PARAMETERS = {"solver": "sgd", "momentum": 0, "max_iter": 1, "warm_start": True}
#: With these, `fit` leaves the weights at their initial values, up to about 1e-12.
NEGLIGIBLE_UPDATE_PARAMETERS = {
    "learning_rate": "linear",
    "learning_rate_init": 1e-12,
    "max_iter": 1,
}
CONTAINERS = st.sampled_from([np.array, sp.csr_array])


def make_samples(seed, n_samples, n_features):
    rng = np.random.default_rng(seed)
    return rng.random((n_samples, n_features)) * (rng.random((n_samples, n_features)) < 0.7)


def compute_loss_and_gradients(model, X):
    """Recover the loss and gradients from one step of a copy of `model`."""
    updated_model = deepcopy(model).fit(X)
    pairs = zip(
        reference.get_parameters(model), reference.get_parameters(updated_model), strict=True
    )
    gradients = [(initial - updated) / model.learning_rate_init for initial, updated in pairs]
    return updated_model.loss_, gradients


@given(
    st.builds(
        make_samples, st.integers(0, 99), st.integers(1, 9), st.sampled_from([1, 5, 40, 1100])
    ),
    st.sampled_from([3, (4, 2)]),
    st.sampled_from(["logistic", "squared"]),
    CONTAINERS,
)
def test_autoencoder_gradients_match_reference(simd_level, X, hidden_sizes, loss, container):
    model = Autoencoder(hidden_sizes, "tanh", loss=loss, learning_rate_init=1e-3, random_state=0)
    model.set_params(**SINGLE_STEP_PARAMETERS).fit(X)
    actual_loss, actual_gradients = compute_loss_and_gradients(model, container(X))
    expected_loss, expected_gradients = reference.compute_loss_and_gradients(
        model, reference.get_parameters(model), X, X, np.ones(len(X))
    )
    assert_allclose(actual_loss, expected_loss)
    for actual, expected in zip(actual_gradients, expected_gradients, strict=True):
        assert_allclose(actual, expected, atol=1e-9)
    reconstruction = reference.forward(model, reference.get_parameters(model), X)[-1]
    assert_allclose(model.inverse_transform(model.transform(X)), reconstruction, atol=1e-12)


@given(st.integers(0, 99), CONTAINERS)
def test_denoising_gradient_matches_finite_differences(seed, container):
    X = make_samples(seed, 6, 5)
    model = Autoencoder(3, "tanh", noise=0.4, learning_rate_init=1, random_state=seed)
    model.set_params(**SINGLE_STEP_PARAMETERS).fit(X)
    loss, gradients = compute_loss_and_gradients(model, container(X))
    dense_loss, _ = compute_loss_and_gradients(model, X)
    noiseless_loss, _ = compute_loss_and_gradients(deepcopy(model).set_params(noise=0), X)
    assert_allclose(loss, dense_loss)
    assert loss != noiseless_loss
    direction = np.random.default_rng(seed).normal(size=gradients[0].shape)
    model.coefs_[0] = model.coefs_[0] + 1e-7 * direction
    perturbed_loss, _ = compute_loss_and_gradients(model, container(X))
    assert_allclose((perturbed_loss - loss) / 1e-7, (gradients[0] * direction).sum(), atol=1e-5)


def test_denoising_reduces_reconstruction_error_of_masked_input():
    X_masked = X_DIGITS * (np.random.default_rng(0).random(X_DIGITS.shape) > 0.3) / 0.7

    def compute_reconstruction_error(noise):
        model = Autoencoder(60, noise=noise, batch_size=20, random_state=0).fit(X_DIGITS)
        return np.mean((model.inverse_transform(model.transform(X_masked)) - X_DIGITS) ** 2)

    assert compute_reconstruction_error(noise=0.3) < 0.6 * compute_reconstruction_error(noise=0)


def test_autoencoder_early_stopping():
    model = Autoencoder(5, early_stopping=True, tol=0.05, max_iter=500, random_state=0)
    model.fit(X_DIGITS)
    assert model.n_iter_ < 500
    assert_allclose(-model.best_validation_score_, model.loss_, rtol=0.05)


def test_autoencoder_logistic_loss_requires_unit_interval():
    assert Autoencoder(5).fit(X_DIGITS - 1).out_activation_ == "identity"
    with pytest.raises(ValueError, match=r"outside \[0, 1\]"):
        Autoencoder(loss="logistic").fit(X_DIGITS - 1)


@given(
    st.integers(0, 99),
    st.integers(1, 120),
    st.sampled_from([1, 7, 300]),
    st.sampled_from([1, 20, 250]),
)
def test_rbm_update_matches_reference(simd_level, seed, n_samples, n_visible, n_hidden):
    """Large visible biases make the negative samples, and so the update, deterministic."""
    X = make_samples(seed, n_samples, n_visible)
    model = BernoulliRBM(n_hidden, batch_size=3, random_state=0).partial_fit(X)
    model.intercept_visible_ = np.random.default_rng(seed).choice([-1e3, 1e3], n_visible)
    negative_visible = (model.intercept_visible_ > 0)[None] * 1.0
    initial_model = deepcopy(model)
    model.partial_fit(sp.csr_array(X) if seed % 2 else X)
    positive_hidden = reference.compute_hidden_means(initial_model, X)
    negative_hidden = reference.compute_hidden_means(initial_model, negative_visible)
    expected_gradients = {
        "components_": positive_hidden.T @ X / n_samples - negative_hidden.T @ negative_visible,
        "intercept_hidden_": positive_hidden.mean(axis=0) - negative_hidden[0],
        "intercept_visible_": X.mean(axis=0) - negative_visible[0],
    }
    for attribute, gradient in expected_gradients.items():
        update = getattr(model, attribute) - getattr(initial_model, attribute)
        assert_allclose(update, 0.1 * gradient, atol=1e-9)


@pytest.mark.slow
def test_rbm_recovers_data_distribution():
    states = np.array(list(product([0.0, 1.0], repeat=4)))
    probabilities = softmax(
        2 * (states[:, 0] == states[:, 1]) + 2 * (states[:, 2] != states[:, 3]) + states[:, 0]
    )
    X = np.random.default_rng(0).choice(states, 5000, p=probabilities)
    model = BernoulliRBM(8, learning_rate=0.05, batch_size=500, n_iter=4000, random_state=0).fit(X)
    assert abs(softmax(-reference.compute_free_energy(model, states)) - probabilities).sum() < 0.15
    assert abs(model.gibbs(X).mean(axis=0) - X.mean(axis=0)).max() < 0.05
    energies = reference.compute_free_energy(model, X)
    expected_scores = sum(
        np.log(expit(reference.compute_free_energy(model, abs(X - flip_mask)) - energies))
        for flip_mask in np.eye(4)
    )
    assert_allclose(model.score_samples(X).mean(), expected_scores.mean(), rtol=0.05)
    assert_allclose(model.score_samples(sp.csr_array(X)), model.score_samples(X))


@pytest.mark.parametrize("layer_model", [Autoencoder(noise=0.2, batch_size=20), BernoulliRBM()])
def test_pretraining_initializes_each_layer_from_all_samples(layer_model):
    def make_layer_model(n_units):
        duplicate = deepcopy(layer_model).set_params(random_state=0)
        if isinstance(duplicate, BernoulliRBM):
            return duplicate.set_params(n_components=n_units)
        return duplicate.set_params(hidden_layer_sizes=n_units, activation="logistic")

    y = [label if index < 100 else None for index, label in enumerate(Y_DIGITS)]
    model = MLPClassifier(
        (40, 20), "logistic", learning_rate="linear", random_state=0, pretrain=layer_model
    )
    initial_model = deepcopy(model).set_params(**NEGLIGIBLE_UPDATE_PARAMETERS).fit(X_DIGITS, y)
    layer_models = [make_layer_model(40), make_layer_model(20)]
    expected = layer_models[1].fit_transform(layer_models[0].fit_transform(X_DIGITS))
    actual = reference.forward(initial_model, reference.get_parameters(initial_model), X_DIGITS)[2]
    assert_allclose(actual, expected, atol=1e-8)
    model.set_params(learning_rate_init=0.01).fit(X_DIGITS, y)
    assert model.score(X_DIGITS, Y_DIGITS) > 0.7
    prefitted_model = deepcopy(model).set_params(pretrain=layer_models)
    prefitted_model.fit(X_DIGITS[:100], Y_DIGITS[:100])
    assert_array_equal(prefitted_model.coefs_[0], model.coefs_[0])
    for invalid_parameters, message in [
        ({"hidden_layer_sizes": (40, 21)}, r"pretrain\[1\] must have one layer of 21"),
        ({"hidden_layer_sizes": 40}, r"has 2 model\(s\), but hidden_layer_sizes has 1"),
        ({"activation": "relu"}, "relu|logistic"),
    ]:
        with pytest.raises(ValueError, match=message):
            deepcopy(prefitted_model).set_params(**invalid_parameters).fit(X_DIGITS, y)


def test_autoencoder_defaults_reconstruct_small_dataset():
    X = X_DIGITS[:40]
    model = Autoencoder(random_state=0).fit(X)
    reconstruction_error = np.mean((model.inverse_transform(model.transform(X)) - X) ** 2)
    assert reconstruction_error < X.var(axis=0).mean() / 5


def test_fitted_pretraining_model_is_not_refitted():
    autoencoder = Autoencoder(16, max_iter=2, random_state=0).fit(X_DIGITS)
    model = MLPClassifier(16, pretrain=autoencoder, **NEGLIGIBLE_UPDATE_PARAMETERS)
    model.fit(X_DIGITS[:50], Y_DIGITS[:50])
    assert_allclose(model.coefs_[0], autoencoder.coefs_[0], atol=1e-8)


def test_rbm_pretraining_requires_unit_interval():
    with pytest.raises(ValueError, match=r"outside \[0, 1\]"):
        MLPClassifier(16, "logistic", pretrain=BernoulliRBM()).fit(16 * X_DIGITS, Y_DIGITS)
