import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from sklearn import linear_model, svm
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, LeaveOneOut, PredefinedSplit, cross_val_score

import clfast
from clfast.linear_model import LogisticRegression, LogisticRegressionCV
from clfast.svm import LinearSVC
from tests import synthetic_data
from tests.reference import linear

dense_and_sparse = pytest.mark.parametrize("to_format", [np.asarray, sp.csr_array])
TIGHT_TOLERANCE = {"tol": 1e-10, "max_iter": 10**5}


@dense_and_sparse
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3.0}])
@pytest.mark.parametrize(
    ("model", "sklearn_model"),
    [
        (LogisticRegression(), linear_model.LogisticRegression(solver="newton-cg")),
        (
            LogisticRegression(),
            linear_model.LogisticRegression(alpha=0.2, l1_ratio=0.6, solver="saga"),
        ),
        (LinearSVC(), svm.LinearSVC(intercept_scaling=3)),
        (LinearSVC(), svm.LinearSVC(C=300, dual=False)),
        (LinearSVC(), svm.LinearSVC(loss="hinge")),
        (LinearSVC(), svm.LinearSVC("l1", intercept_scaling=2)),
    ],
)
def test_optimum_matches_sklearn(to_format, n_classes, class_weight, model, sklearn_model):
    X, y = synthetic_data.make_counts(70, 12, n_classes)
    sample_weight = np.linspace(0.3, 2, 70)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        sklearn_model.set_params(class_weight=class_weight, random_state=0, **TIGHT_TOLERANCE)
        sklearn_model.fit(X, y, sample_weight)
    model.set_params(**sklearn_model.get_params()).fit(to_format(X), y, sample_weight)
    assert_allclose(model.coef_, sklearn_model.coef_, atol=2e-4, strict=True)
    assert_allclose(model.intercept_, sklearn_model.intercept_, atol=2e-4, strict=True)
    if hasattr(sklearn_model, "predict_proba"):
        assert_allclose(model.predict_log_proba(X), sklearn_model.predict_log_proba(X), atol=1e-4)


@given(case=synthetic_data.matrices(), C=st.sampled_from([0.1, 5]), fit_intercept=st.booleans())
# With near-duplicate samples the dual solver may not reach `tol`, so only the gap is checked.
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_hinge_loss_solution_has_zero_duality_gap(case, C, fit_intercept, simd_level):
    X, y, fit_params = case
    model = LinearSVC(loss="hinge", C=C, fit_intercept=fit_intercept, **TIGHT_TOLERANCE)
    model.fit(X, y, **fit_params)
    signs, costs = (
        matrix[:, -1] for matrix in linear.compute_svm_terms(model, y, fit_params["sample_weight"])
    )
    signed_X = signs[:, None] * np.column_stack(
        [linear.to_dense(X), np.full(len(y), fit_intercept)]
    )
    weights = np.append(model.coef_[-1], model.intercept_[-1])
    gram = signed_X @ signed_X.T
    dual_solution = minimize(
        lambda dual_coef: (
            dual_coef @ gram @ dual_coef / 2 - dual_coef.sum(),
            gram @ dual_coef - 1,
        ),
        np.zeros(len(y)),
        jac=True,
        bounds=[(0, cost) for cost in costs],
        method="SLSQP",
        options={"ftol": 1e-14, "maxiter": 1000},
    )
    assert_allclose(
        weights @ weights / 2 + costs @ np.maximum(1 - signed_X @ weights, 0),
        -dual_solution.fun,
        rtol=1e-6,
    )


def compute_objective(model, X, y):
    """Return the unweighted objective of a logistic regression or a squared-hinge SVM."""
    weights = np.float64(model.coef_)
    scores = linear.compute_scores(model, X)
    if isinstance(model, LinearSVC):
        weights = np.column_stack([weights, model.intercept_])
        l1_ratio = model.penalty == "l1"
        loss = (np.maximum(1 - linear.compute_svm_terms(model, y, None)[0] * scores, 0) ** 2).sum()
    else:
        scores = np.hstack([0 * scores, scores]) if len(weights) == 1 else scores
        loss = (np.logaddexp.reduce(scores, axis=1) - scores[np.arange(len(y)), y]).sum()
        l1_ratio = model.l1_ratio
    C = 1 / model.alpha if model.C == "deprecated" else model.C
    return C * loss + l1_ratio * abs(weights).sum() + (1 - l1_ratio) * (weights**2).sum() / 2


@dense_and_sparse
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("load_dataset", [load_breast_cancer, load_wine])
@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        LogisticRegression(C=1e4),
        LogisticRegression(fit_intercept=False),
        LogisticRegression(l1_ratio=1),
        LogisticRegression(C=100, l1_ratio=1, fit_intercept=False),
        LinearSVC(),
        LinearSVC(C=100),
        LinearSVC("l1"),
    ],
)
def test_default_settings_converge_on_unscaled_features(to_format, dtype, load_dataset, model):
    X, y = load_dataset(return_X_y=True)
    X = X.astype(dtype)
    converged_model = clone(model).set_params(**TIGHT_TOLERANCE).fit(X.astype(np.float64), y)
    compute_step = linear.run_svm_step if isinstance(model, LinearSVC) else linear.run_logistic_step
    assert linear.compute_violation(compute_step, converged_model, X, y) < 1e-6
    min_objective = compute_objective(converged_model, X, y)
    assert compute_objective(model.fit(to_format(X), y), X, y) <= min_objective * (1 + 1e-4)


@dense_and_sparse
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_float32_with_large_offset_matches_float64_weights(to_format, l1_ratio):
    X, y = synthetic_data.make_blobs(600, 5, 3, cluster_std=1)
    X = (X + 10_000).astype(np.float32)
    model = LogisticRegression(l1_ratio=l1_ratio)
    expected = clone(model).set_params(**TIGHT_TOLERANCE).fit(X - np.float64(10_000), y).coef_
    assert_allclose(model.fit(to_format(X), y).coef_, expected, atol=2e-3)


@dense_and_sparse
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("parameters", [{}, {"C": 500}, {"penalty": "l1"}])
def test_multiclass_svm_is_bit_identical_for_any_thread_count(
    to_format, dtype, parameters, simd_level
):
    clfast.set_num_threads(7)
    X, y = synthetic_data.make_counts(200, 60, 21)
    X = to_format(X.astype(dtype))
    model = LinearSVC(class_weight={2: 3.0, 5: 0.0}, **parameters)
    serial_coef, *parallel_coefs = (
        model.set_params(n_jobs=n_jobs).fit(X, y).coef_ for n_jobs in (1, 2, 7)
    )
    assert linear.compute_violation(linear.run_svm_step, model, X, y) < 1e-3
    for parallel_coef in parallel_coefs:
        assert_array_equal(parallel_coef, serial_coef)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("load_dataset", [load_breast_cancer, load_wine])
def test_warm_start_from_different_data_converges_to_optimum(dtype, l1_ratio, load_dataset):
    X, y = load_dataset(return_X_y=True)
    X = X.astype(dtype)
    model = LogisticRegression(l1_ratio=l1_ratio, warm_start=True)
    min_objective = compute_objective(model.fit(X, y), X, y)
    for previous_data in [(X / X.std(axis=0), y), (X / 100, y), (X, y.max() - y)]:
        assert_allclose(
            compute_objective(model.fit(*previous_data).fit(X, y), X, y), min_objective, rtol=1e-4
        )


@pytest.mark.parametrize("n_classes", [2, 3, 7])
@pytest.mark.parametrize("model", [LogisticRegression(), LogisticRegression(l1_ratio=1)])
def test_constant_features_give_uniform_probabilities(n_classes, model):
    model.fit(np.ones((42, 2)), np.arange(42) % n_classes)
    assert_allclose(model.predict_proba([[1, 1]]), 1 / n_classes)


def test_penalty_overrides_c_and_l1_ratio():
    X, y = synthetic_data.make_blobs(90, 2, 3, cluster_std=2)
    for penalty, equivalent_parameters in [
        ("l1", {"l1_ratio": 1}),
        ("l2", {}),
        (None, {"C": np.inf}),
    ]:
        expected = LogisticRegression(**equivalent_parameters).fit(X, y).coef_
        assert_array_equal(LogisticRegression(penalty, l1_ratio=0.5).fit(X, y).coef_, expected)
    unpenalized_model = LogisticRegression(C=np.inf, **TIGHT_TOLERANCE).fit(X, y)
    assert linear.compute_violation(linear.run_logistic_step, unpenalized_model, X, y) < 1e-9


@pytest.mark.parametrize("n_classes", [2, 3])
def test_unpenalized_fit_on_separable_data_has_finite_weights(n_classes):
    X, y = synthetic_data.make_counts(n_classes=n_classes)
    assert LogisticRegression(C=np.inf).fit(X, y).predict_proba(X)[np.arange(60), y].min() > 0.999


@dense_and_sparse
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_warm_start_at_optimum_preserves_coefficients(to_format, l1_ratio):
    X, y = synthetic_data.make_counts(60, 300)
    X = to_format(X * (X > 0.08))
    model = LogisticRegression(C=50, l1_ratio=l1_ratio, warm_start=True, tol=1e-8).fit(X, y)
    initial_coef = model.coef_
    cold_start_n_iter = model.n_iter_
    assert model.fit(X, y).n_iter_ <= 1 < cold_start_n_iter
    assert_allclose(model.coef_, initial_coef, atol=1e-6)
    with pytest.raises(ValueError, match=r"initial parameters have .* must have shape"):
        model.fit(X, y % 2)


@pytest.mark.parametrize("estimator_class", [LogisticRegression, LogisticRegressionCV, LinearSVC])
def test_unlabelled_samples_are_skipped_and_reaching_max_iter_warns(estimator_class):
    X, y = synthetic_data.make_counts()
    assert_array_equal(
        estimator_class().fit(X, [*y[:30], *[None] * 30]).coef_,
        estimator_class().fit(X[:30], y[:30]).coef_,
    )
    with pytest.warns(ConvergenceWarning, match="max_iter=1") as warning_records:
        estimator_class(max_iter=1).fit(X, y)
    assert warning_records[0].filename == __file__


@pytest.mark.parametrize(
    "model", [LogisticRegression(), LogisticRegression(C=9, l1_ratio=1), LinearSVC()]
)
def test_class_with_zero_weight_is_never_predicted(model):
    X, y = synthetic_data.make_counts()
    assert set(model.fit(X, y, sample_weight=y != 1).predict(X)) == {0, 2}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"refit": False, "scoring": "neg_log_loss"},
        {"refit": False, "scoring": "neg_log_loss", "Cs": "deprecated", "alphas": [10, 1, 0.1]},
        {"Cs": "deprecated", "alphas": 3, "use_legacy_attributes": True},
        {"fit_intercept": False, "scoring": "balanced_accuracy"},
        {"l1_ratios": [0.1, 0.7], "solver": "saga", "class_weight": "balanced"},
        {"l1_ratios": [0.1, 0.7], "solver": "saga", "use_legacy_attributes": True},
    ],
)
def test_logistic_cv_attributes_match_sklearn(n_classes, parameters):
    X, y = synthetic_data.make_blobs(90, 4, n_classes, cluster_std=1.5)
    parameters = {"Cs": [0.1, 1, 10], "cv": 3, "solver": "newton-cg"} | TIGHT_TOLERANCE | parameters
    actual, expected = (
        estimator_class(**parameters).fit(X, y)
        for estimator_class in (LogisticRegressionCV, linear_model.LogisticRegressionCV)
    )
    names = "alphas_ alpha_ Cs_ C_ l1_ratios_ l1_ratio_ scores_ coefs_paths_ coef_ intercept_"
    for name in names.split():
        actual_value = getattr(actual, name)
        expected_value = getattr(expected, name)
        if isinstance(expected_value, dict):
            assert list(actual_value) == list(expected_value)
            actual_value = list(actual_value.values())
            expected_value = list(expected_value.values())
        assert_allclose(
            np.float64(actual_value),
            np.float64(expected_value),
            atol=1e-5,
            strict=True,
            err_msg=name,
        )
    assert actual.n_iter_.shape == expected.n_iter_.shape
    assert_allclose(actual.score(X, y), expected.score(X, y), atol=1e-6)


def test_warm_started_path_needs_fewer_iterations_than_independent_fits():
    X, y = synthetic_data.make_blobs(200, 20, 3, cluster_std=3)
    Cs = np.logspace(2, -3, 20)
    train, test = np.split(np.arange(200), [150])
    search = LogisticRegressionCV(Cs=Cs, cv=[(train, test)], scoring="neg_log_loss").fit(X, y)
    independent_models = [LogisticRegression(C=C).fit(X[train], y[train]) for C in Cs]
    losses = [log_loss(y[test], model.predict_proba(X[test])) for model in independent_models]
    assert_allclose(-search.scores_[0, 0], losses, rtol=2e-3)
    assert search.n_iter_.sum() < 0.7 * sum(model.n_iter_[0] for model in independent_models)


def test_splitter_indexes_all_samples_and_scores_use_only_labelled_samples():
    X, y = synthetic_data.make_blobs(30, 3, 2, cluster_std=2)
    partial_y = np.where(np.arange(30) % 3 == 0, np.nan, y)
    labelled_mask = np.arange(30) % 3 > 0
    groups = np.arange(30) // 10
    for cv, labelled_cv, fit_groups in [
        (LeaveOneOut(), LeaveOneOut(), None),
        (PredefinedSplit(groups), PredefinedSplit(groups[labelled_mask]), None),
        (GroupKFold(3), PredefinedSplit(groups[labelled_mask]), groups),
    ]:
        search = LogisticRegressionCV(Cs=[1], cv=cv).fit(X, partial_y, groups=fit_groups)
        expected = cross_val_score(
            LogisticRegression(), X[labelled_mask], y[labelled_mask], cv=labelled_cv
        )
        assert_allclose(np.sort(search.scores_[:, 0, 0]), np.sort(expected))
