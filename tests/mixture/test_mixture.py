import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from clfast.mixture import GaussianMixture, GaussianMixtureClassifier
from tests import synthetic_data
from tests.reference.mixture import compute_joint_log_densities

parametrize_covariance_types = pytest.mark.parametrize(
    "covariance_type", ["full", "tied", "diag", "spherical"]
)


@parametrize_covariance_types
@given(st.integers(0, 99), st.sampled_from([1, 3, 17, 40]), st.sampled_from([0, 1e6]))
def test_em_iteration_matches_reference(simd_level, covariance_type, seed, n_features, offset):
    X = synthetic_data.make_blobs(60, n_features, 3, seed, cluster_std=1)[0]
    model = GaussianMixture(
        3,
        covariance_type=covariance_type,
        reg_covar=0.1,
        max_iter=0,
        init_params="random",
        random_state=seed,
        warm_start=True,
    ).fit(X + offset)
    expected = compute_joint_log_densities(X, model.predict_proba(X + offset), covariance_type, 0.1)
    with pytest.warns(UserWarning, match="max_iter=1"):
        model.set_params(max_iter=1).fit(X + offset)
    assert_allclose(model.score_samples(X + offset), logsumexp(expected, axis=1), atol=1e-6)
    assert_allclose(model.predict_proba(X + offset), softmax(expected, axis=1), atol=1e-6)


@parametrize_covariance_types
@pytest.mark.parametrize("reg_covar", [0, 1e-6])
def test_results_are_finite_with_a_singular_component(covariance_type, reg_covar):
    X = np.vstack([synthetic_data.make_blobs(50, 3, 1)[0], np.full((20, 3), 50.0), [[-90, 0, 0]]])
    model = GaussianMixture(4, covariance_type=covariance_type, reg_covar=reg_covar, random_state=0)
    model.fit(X)
    assert np.isfinite([*model.score_samples(X), model.bic(X), *model.sample(9)[0].ravel()]).all()
    labels = model.predict(X)
    assert len({*labels[50:70]}) == 1
    assert labels[50] not in [*labels[:50], labels[70]]
    assert np.isfinite(model.fit(np.ones((9, 2))).score(np.ones((1, 2))))


def test_bic_is_minimal_at_true_component_count():
    X = synthetic_data.make_blobs(900, 4, 3)[0]
    scores = [
        GaussianMixture(n_components, n_init=3, random_state=0).fit(X).bic(X)
        for n_components in range(1, 7)
    ]
    assert np.argmin(scores) == 2


def test_one_tied_component_per_class_equals_linear_discriminant_analysis():
    X, y = load_iris(return_X_y=True)
    actual = GaussianMixtureClassifier(covariance_type="tied", reg_covar=0).fit(X, y)
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(X, y)
    assert_allclose(actual.predict_proba(X), expected.predict_proba(X), atol=1e-9)


def test_unlabelled_samples_improve_accuracy_and_log_likelihood_is_monotonic():
    X, y = load_iris(return_X_y=True)
    y_partial = [label if index % 50 < 3 else None for index, label in enumerate(y)]
    model = GaussianMixtureClassifier(covariance_type="tied", tol=1e-9).fit(X, y_partial)
    assert (np.diff(model.log_likelihoods_) > -1e-9).all()
    assert model.score(X, y) > 0.97
    assert model.set_params(unlabelled_weight=0).fit(X, y_partial).score(X, y) < 0.97


def test_two_components_fit_bimodal_classes():
    centers = np.arange(400) % 4
    X = np.random.default_rng(0).normal(centers, 0.05)[:, None]
    y = centers % 2
    assert GaussianMixtureClassifier(1, random_state=0).fit(X, y).score(X, y) < 1
    assert GaussianMixtureClassifier(2, random_state=0).fit(X, y).score(X, y) == 1
