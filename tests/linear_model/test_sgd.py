import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model as sklearn_linear_model
from sklearn.exceptions import ConvergenceWarning

import clfast
from clfast.linear_model import LogisticRegression, SGDClassifier, SGDRegressor
from tests.contract.parameter_strategies import (
    CLASSIFICATION_LOSSES,
    REGRESSION_LOSSES,
    SGD_PARAMETERS,
    merged_parameters,
    parameter_grid,
)
from tests.reference import sgd
from tests.synthetic_data import make_counts, make_regression, matrices

UNSHUFFLED_FIXED_EPOCHS = {"shuffle": False, "tol": None}
dense_and_sparse = pytest.mark.parametrize("to_format", [np.asarray, sp.csr_array])


@dense_and_sparse
@pytest.mark.parametrize("loss", CLASSIFICATION_LOSSES + REGRESSION_LOSSES)
@pytest.mark.parametrize("penalty", ["l2", "l1", "elasticnet"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_unshuffled_classifier_matches_sklearn(to_format, loss, penalty, n_classes):
    X, y = make_counts(n_classes=n_classes)
    parameters = UNSHUFFLED_FIXED_EPOCHS | {"penalty": penalty, "max_iter": 3, "alpha": 0.01}
    parameters |= {"learning_rate": "invscaling", "eta0": 0.2, "class_weight": {0: 2.0}}
    actual, expected = (
        estimator_class(loss, **parameters).fit(
            to_format(X), y, sample_weight=np.linspace(0.5, 1, 60)
        )
        for estimator_class in (SGDClassifier, sklearn_linear_model.SGDClassifier)
    )
    assert_allclose(actual.coef_, expected.coef_, atol=1e-10)
    assert_allclose(actual.intercept_, expected.intercept_, atol=1e-10)
    assert (actual.n_iter_, actual.t_) == (expected.n_iter_, expected.t_)
    if hasattr(expected, "predict_proba"):
        assert_allclose(actual.predict_proba(X), expected.predict_proba(X), atol=1e-10)


@pytest.mark.parametrize("parameters", [{}, {"average": 30}, {"learning_rate": "adaptive"}])
def test_unshuffled_regressor_stopping_matches_sklearn(parameters):
    X, y = make_regression(300)
    actual, expected = (
        estimator_class(shuffle=False, **parameters).fit(X, y)
        for estimator_class in (SGDRegressor, sklearn_linear_model.SGDRegressor)
    )
    assert abs(actual.n_iter_ - expected.n_iter_) <= 1
    assert_allclose(actual.coef_, expected.coef_, atol=0.02)


@dense_and_sparse
@pytest.mark.parametrize("average", [False, True, 45])
@pytest.mark.parametrize("solver", ["sgd", "adagrad", "rmsprop", "adam"])
def test_partial_fit_with_save_and_load_equals_one_epoch(to_format, average, solver, tmp_path):
    X, y = make_counts(n_classes=5)
    X = to_format(X)
    parameters = UNSHUFFLED_FIXED_EPOCHS | {"average": average, "alpha": 0.01, "max_iter": 1}
    parameters["solver"] = solver
    model = SGDClassifier(**parameters)
    for start in range(0, 60, 20):
        model.partial_fit(X[start : start + 20], y[start : start + 20], classes=range(5))
        clfast.save(model, tmp_path / "model")
        model = clfast.load(tmp_path / "model")
    full_epoch_model = SGDClassifier(**parameters).fit(X, y)
    assert_allclose(model.decision_function(X), full_epoch_model.decision_function(X), atol=1e-9)


@pytest.mark.parametrize("solver", ["adagrad", "rmsprop", "adam"])
@given(data=st.data())
def test_adaptive_solvers_match_numpy_reference(solver, simd_level, data):
    X, y, fit_params = data.draw(matrices())
    rate_options = parameter_grid(
        learning_rate=["optimal", "invscaling", "linear"], alpha=[1e-3, 0.1]
    )
    loss_options = parameter_grid(loss=["log_loss", "modified_huber"], clip_norm=[None, 0.3])
    model = SGDClassifier(
        solver=solver, **data.draw(merged_parameters(SGD_PARAMETERS, rate_options, loss_options))
    )
    expected = sgd.predict_classifier(model, X, y, **fit_params)
    assert_allclose(model.fit(X, y, **fit_params).decision_function(X), expected, atol=1e-7)


def test_adagrad_on_sparse_input_converges_to_logistic_regression_optimum():
    X, y = make_counts(400, 100, 2)
    X = sp.csr_array(10 * X * (X > 0.12))
    model = SGDClassifier(
        "log_loss", solver="adagrad", alpha=0.01, eta0=0.1, max_iter=300, tol=None
    )
    expected = LogisticRegression(C=1 / (0.01 * 400)).fit(X, y).coef_
    assert_allclose(model.set_params(random_state=0).fit(X, y).coef_, expected, atol=0.03)


@dense_and_sparse
def test_adaptive_solver_is_bit_identical_for_any_thread_count(to_format):
    X, y = make_counts(200, 50, 21)
    model = SGDClassifier(solver="adam", penalty="elasticnet", random_state=0)
    serial_coef, parallel_coef = (
        model.set_params(n_jobs=n_jobs).fit(to_format(X), y).partial_fit(to_format(X), y).coef_
        for n_jobs in (1, 3)
    )
    assert_array_equal(serial_coef, parallel_coef)


def test_partial_fit_validates_and_retains_declared_classes():
    X, y = make_counts()
    with pytest.raises(ValueError, match="classes must be passed"):
        SGDClassifier().partial_fit(X, y)
    with pytest.raises(ValueError, match="y contains 2, which is not in classes"):
        SGDClassifier().partial_fit(X, y, classes=[0, 1])
    model = SGDClassifier().partial_fit(X, [None] * 60, classes=[0, 1, 2, 3]).partial_fit(X, y)
    assert model.coef_.shape == (4, 37)


def test_warm_start_resumes_from_previous_fit():
    X, y = make_regression()
    parameters = UNSHUFFLED_FIXED_EPOCHS | {"learning_rate": "constant"}
    resumed_model = SGDRegressor(max_iter=2, warm_start=True, **parameters).fit(X, y).fit(X, y)
    assert_allclose(resumed_model.coef_, SGDRegressor(max_iter=4, **parameters).fit(X, y).coef_)


def test_different_seeds_give_different_weights():
    X, y = make_counts()
    first_coef, second_coef = (SGDClassifier(random_state=seed).fit(X, y).coef_ for seed in (0, 1))
    assert not np.allclose(first_coef, second_coef)


def test_unlabelled_samples_are_skipped():
    X, y = make_counts()
    model = SGDClassifier(random_state=0).fit(X, [*y[:30], *[None] * 30])
    assert_array_equal(model.coef_, SGDClassifier(random_state=0).fit(X[:30], y[:30]).coef_)


def test_early_stopping_works_with_two_samples_per_class():
    y = np.arange(40) % 20
    X = sp.csr_array(np.hstack([np.eye(20)[y], np.eye(40)]))
    assert SGDClassifier(early_stopping=True, random_state=0).fit(X, y).score(X, y) > 0.95


def test_early_stopping_stops_when_validation_score_plateaus():
    X, y = make_counts(600)
    parameters = {"loss": "log_loss", "tol": 1e-5, "random_state": 0}
    early_stopped_model = SGDClassifier(early_stopping=True, **parameters).fit(X, y)
    assert early_stopped_model.n_iter_ < SGDClassifier(**parameters).fit(X, y).n_iter_
    assert early_stopped_model.score(X, y) > 0.9


def test_reaching_max_iter_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        SGDClassifier(max_iter=2).fit(*make_counts())


def test_diverging_fit_restarts_with_limited_step_size():
    X, _ = make_regression(500)
    y = X @ np.arange(37)
    with pytest.warns(ConvergenceWarning, match="step size was limited"):
        model = SGDRegressor(random_state=0).fit(X * 1000, y)
    assert model.score(X * 1000, y) > 0.99


def test_l1_penalty_gives_exact_zeros_and_sparsify_preserves_scores():
    X, y = make_counts(300, 200)
    model = SGDClassifier(penalty="l1", alpha=0.003, random_state=0).fit(X, y)
    scores = model.decision_function(X)
    assert model.sparsify().coef_.nnz < 300
    assert_array_equal(model.decision_function(X), scores)


def test_predict_proba_does_not_underflow_for_large_negative_scores():
    model = SGDClassifier("log_loss").fit(np.eye(3), [0, 1, 2])
    model.coef_ = np.zeros((3, 3))
    model.intercept_ = np.array([-3000.0, -6000, -9000])
    assert model.predict_proba(np.eye(3)[:1]).tolist() == [[1, 0, 0]]


def test_float32_averaging_matches_float64_over_many_steps():
    X, y = make_counts(2000, 300)
    parameters = {"loss": "log_loss", "average": True, "max_iter": 50, "tol": None}
    float32_coef, float64_coef = (
        SGDClassifier(random_state=0, **parameters).fit(sp.csr_array(X, dtype=dtype), y).coef_
        for dtype in (np.float32, np.float64)
    )
    assert_allclose(float32_coef, float64_coef, atol=1e-3 * abs(float64_coef).max())
