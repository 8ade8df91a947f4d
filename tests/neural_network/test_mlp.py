"""`MLPClassifier` and `MLPRegressor`: solvers, incremental fits, early stopping and divergence."""

import copy
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.neural_network
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score

import clfast
from clfast._utils.validation_split import draw_validation_mask
from clfast.neural_network import MLPClassifier, MLPRegressor
from tests.neural_network.test_backpropagation import SOLVERS
from tests.reference import neural
from tests.synthetic_data import make_counts, make_regression

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
dense_and_sparse = pytest.mark.parametrize("container", [np.asarray, sp.csr_array])


@pytest.mark.parametrize("solver", ["sgd", "adam"])
@pytest.mark.parametrize("class_name", ["MLPClassifier", "MLPRegressor"])
def test_training_matches_sklearn_from_same_initial_weights(class_name, solver):
    X, y = make_counts() if class_name == "MLPClassifier" else make_regression()
    parameters = {
        "solver": solver,
        "shuffle": False,
        "batch_size": 16,
        "learning_rate_init": 0.03,
        "hidden_layer_sizes": (9, 5),
        "tol": 1e-3,
        "warm_start": True,
        "max_iter": 1,
        "random_state": 0,
    }
    actual = getattr(clfast.neural_network, class_name)(**parameters).fit(X, y)
    expected = getattr(sklearn.neural_network, class_name)(**parameters).fit(X, y)
    actual.coefs_ = copy.deepcopy(expected.coefs_)
    actual.intercepts_ = copy.deepcopy(expected.intercepts_)
    for model in (actual, expected):
        model.set_params(max_iter=500).fit(X, y)
    assert actual.n_iter_ == expected.n_iter_ < 500
    assert_allclose(actual.loss_curve_[1:], expected.loss_curve_[1:], rtol=1e-6)
    for attribute in ("t_", "n_layers_", "n_outputs_", "out_activation_", "validation_scores_"):
        assert getattr(actual, attribute) == getattr(expected, attribute)


@pytest.mark.parametrize("solver", [*SOLVERS, "lbfgs"])
def test_solver_accuracy_on_digits(solver):
    X, y = load_digits(return_X_y=True)
    X = (X / 16).astype(np.float32)
    learning_rate = 0.1 if solver in ("sgd", "adagrad") else 0.01
    model = MLPClassifier(
        32, solver=solver, learning_rate_init=learning_rate, max_iter=60, random_state=0
    )
    assert model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.92


def test_xor_requires_hidden_layer():
    X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    y = ["same", "differ", "differ", "same"]
    assert MLPClassifier(8, "tanh", solver="lbfgs", random_state=0).fit(X, y).score(X, y) == 1
    assert MLPClassifier((), solver="lbfgs", random_state=0).fit(X, y).score(X, y) < 1


@dense_and_sparse
@pytest.mark.parametrize("solver", SOLVERS)
def test_partial_fit_with_save_and_load_matches_one_epoch(container, solver, tmp_path):
    X, y = make_counts()
    X = container(X)
    parameters = {"solver": solver, "shuffle": False, "batch_size": 10, "max_iter": 1}
    model = MLPClassifier(7, random_state=0, **parameters)
    for start in range(0, 60, 20):
        model.partial_fit(X[start : start + 20], y[start : start + 20], classes=range(3))
        clfast.save(model, tmp_path / "model")
        model = clfast.load(tmp_path / "model")
    expected = MLPClassifier(7, random_state=0, **parameters).fit(X, y)
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X))
    assert len(model.loss_curve_) == 3
    assert model.t_ == 60


def test_resumed_fit_requires_same_classes_and_layer_sizes():
    X, y = make_counts()
    with pytest.raises(ValueError, match="classes must be passed"):
        MLPClassifier().partial_fit(X, y)
    model = MLPClassifier(warm_start=True).partial_fit(X, [None] * 60, classes=range(4))
    assert model.partial_fit(X, y).predict_proba(X).shape == (60, 4)
    with pytest.raises(ValueError, match=r"must have those of the earlier fit, \[0, 1, 2, 3\]"):
        model.fit(X, y)
    with pytest.raises(ValueError, match=r"but layer_sizes=\[\d+, 5, 4\] requires shape"):
        model.set_params(hidden_layer_sizes=5).partial_fit(X, y)
    assert not hasattr(MLPClassifier(solver="lbfgs"), "partial_fit")


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array, np.ndarray.tolist])
def test_multilabel_classification(container):
    X = np.random.default_rng(0).normal(size=(200, 4))
    y = np.column_stack([X[:, 0] > 0, X[:, 1] * X[:, 2] > 0, X[:, 3] > 1]).astype(int)
    model = MLPClassifier(30, learning_rate_init=0.03, random_state=0).fit(X, container(y))
    assert model.score(X, container(y)) == (model.predict(X) == y).all(axis=1).mean() > 0.95
    with pytest.raises(ValueError, match="must contain 0 and 1"):
        model.fit(X, container(2 * y))


def test_unlabelled_and_zero_weight_samples_are_skipped():
    X, y = make_counts()
    model = MLPClassifier(5, max_iter=3, batch_size=7, random_state=0)
    training_mask = np.arange(60) < 30
    for labels in (y, np.eye(3)[y]):
        expected = model.fit(X[:30], labels[:30]).predict_proba(X)
        partial_labels = np.where(training_mask, labels.T, np.nan).T
        assert_array_equal(model.fit(X, partial_labels).predict_proba(X), expected)
        model.fit(X, labels, sample_weight=training_mask)
        assert_array_equal(model.predict_proba(X), expected)


def test_early_stopping_restores_best_epoch():
    X, y = make_counts(300)
    y_noisy = np.where(np.arange(300) % 3 == 0, (y + 1) % 3, y)
    model = MLPClassifier(early_stopping=True, learning_rate_init=0.03, random_state=0)
    model.fit(X, y_noisy)
    validation_mask = draw_validation_mask(y_noisy, None, 0.1, 0)
    assert model.n_iter_ == len(model.validation_scores_) < 50
    assert model.score(X[validation_mask], y_noisy[validation_mask]) == model.best_validation_score_
    assert model.best_validation_score_ > model.validation_scores_[-1]


def test_regressor_validation_score_is_weighted_r2():
    X, y = make_regression(200)
    y = np.column_stack([y, 100 + y**2])
    weights = np.linspace(1, 3, 200)
    model = MLPRegressor(early_stopping=True, max_iter=5, random_state=0).fit(X, y, weights)
    validation_mask = draw_validation_mask(np.zeros(200, int), weights, 0.1, 0)
    y_pred = model.predict(X[validation_mask])
    expected = r2_score(y[validation_mask], y_pred, sample_weight=weights[validation_mask])
    assert_allclose(model.best_validation_score_, expected)


def test_early_stopping_with_two_samples_per_class():
    y = np.arange(40) % 20
    X = sp.csr_array(np.hstack([np.eye(20)[y], np.eye(40)]))
    assert MLPClassifier(early_stopping=True, random_state=0).fit(X, y).score(X, y) > 0.95


def test_adaptive_learning_rate_is_divided_by_five_at_each_plateau():
    X, y = make_regression()
    parameters = {"solver": "sgd", "momentum": 0, "batch_size": 60, "warm_start": True}
    model = MLPRegressor(max_iter=1, tol=1e9, n_iter_no_change=1, random_state=0, **parameters)
    expected_tensors = neural.get_parameters(model.fit(X, y))
    schedule = [1e-3] + [1e-3 / 5**n_plateaus for n_plateaus in range(6) for _ in range(2)]
    for learning_rate in schedule:
        epoch_model = copy.copy(model).set_params(learning_rate_init=learning_rate)
        expected_tensors, _ = neural.train_network(epoch_model, expected_tensors, X, y)
    model.set_params(learning_rate="adaptive", max_iter=99).fit(X, y)
    assert model.n_iter_ == 13
    assert_allclose(model.coefs_[0], expected_tensors[0], atol=1e-12)


def test_dropout_masks_are_independent_and_preserve_mean_activation():
    model = MLPRegressor(hidden_layer_sizes=20_000, solver="sgd", momentum=0, alpha=0, dropout=0.25)
    model.set_params(learning_rate_init=1e-6, random_state=0).partial_fit([[1.0]], [0.0])
    masks = []
    for _ in range(2):
        model.coefs_ = [np.ones((1, 20_000)), np.full((20_000, 1), 1 / 20_000)]
        model.intercepts_ = [np.zeros(20_000), np.zeros(1)]
        assert_allclose(model.predict([[1.0]]), 1)
        masks.append(model.partial_fit([[1.0]], [0.0]).coefs_[0] == 1)
        assert_allclose(model.loss_, 0.5, rtol=0.03)
    assert_allclose([masks[0].mean(), (masks[0] & masks[1]).mean()], [0.25, 0.25**2], atol=0.01)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "model",
    [
        MLPRegressor(solver="sgd", learning_rate_init=50.0),
        MLPRegressor(solver="sgd", learning_rate_init=5.0, max_iter=5),
        MLPRegressor("poisson", learning_rate_init=50.0),
        MLPClassifier(solver="sgd", learning_rate_init=1e6),
        MLPClassifier(learning_rate_init=1e4, max_iter=10),
    ],
)
def test_divergence_error_reports_learning_rate(model, dtype):
    X, y = make_counts()
    with pytest.raises(
        ValueError, match=f"diverged.*learning_rate_init={model.learning_rate_init}"
    ):
        model.set_params(random_state=0).fit(X.astype(dtype), y)
    assert not hasattr(model, "coefs_")


def test_divergence_is_detected_in_final_step_and_across_partial_fit_calls():
    measurements, _ = load_breast_cancer(return_X_y=True)
    X = measurements[:200, 1:]
    y = measurements[:200, 0]
    with pytest.raises(ValueError, match="diverged"):
        MLPRegressor(solver="sgd", max_iter=1, random_state=0).fit(X, y)
    model = MLPRegressor(hidden_layer_sizes=(), solver="sgd", momentum=0, random_state=0)
    # Each step multiplies the loss by about four.
    model.set_params(learning_rate_init=3 / np.linalg.eigvalsh(X.T @ X / 200)[-1])
    with pytest.raises(ValueError, match="diverged"):
        [model.partial_fit(X, y) for _ in range(10)]


@pytest.mark.parametrize("seed", range(4))
def test_outliers_and_tiny_weights_do_not_trigger_divergence_error(seed):
    X, y = make_counts(400)
    X[-1, 0] = 1e8
    X[0, 1] = 1e8
    model = MLPClassifier(learning_rate_init=0.01, random_state=seed)
    for _ in range(30):
        model.partial_fit(X, y, classes=range(3))
    assert model.score(X, y) > 0.8
    weights = np.append(1e-9, np.ones(397))
    model.set_params(batch_size=1, max_iter=2).fit(X[1:-1], y[1:-1], weights)
    assert model.score(X, y) > 0.6


def test_gradient_clipping_prevents_divergence():
    X, y = make_regression(200)
    X = 1000 * X
    y = 1000 * y
    model = MLPRegressor(solver="sgd", learning_rate="linear", learning_rate_init=0.01)
    with pytest.raises(ValueError, match="diverged"):
        model.set_params(n_iter_no_change=np.inf, random_state=0).fit(X, y)
    assert model.set_params(clip_norm=10).fit(X, y).score(X, y) > 0.9


def test_iteration_limit_issues_convergence_warning():
    with pytest.warns(ConvergenceWarning, match="max_iter=2") as record:
        MLPClassifier(max_iter=2).fit(*make_counts())
    assert record[0].filename == __file__
    with pytest.warns(ConvergenceWarning, match="max_fun=3"):
        MLPClassifier(solver="lbfgs", max_fun=3).fit(*make_counts())
    with warnings.catch_warnings(action="error"):
        MLPClassifier(learning_rate="linear", max_iter=2).fit(*make_counts())


@dense_and_sparse
@pytest.mark.parametrize("solver", ["adam", "lazy_adam", "lbfgs"])
def test_parallel_fit_is_bit_identical_for_any_thread_count(container, solver, simd_level):
    clfast.set_num_threads(7)
    X, y = make_counts(700, 300, 40)
    X = container(X.astype(np.float32))
    dropout = 0.0 if solver == "lbfgs" else 0.2
    model = MLPClassifier(
        (130, 70), solver=solver, dropout=dropout, clip_norm=0.1, max_iter=2, random_state=0
    )
    expected = model.set_params(n_jobs=1).fit(X, y).predict_proba(X)
    for n_jobs in (2, 7):
        assert_array_equal(model.set_params(n_jobs=n_jobs).fit(X, y).predict_proba(X), expected)
