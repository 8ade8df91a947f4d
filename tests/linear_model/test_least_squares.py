import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls
from sklearn import linear_model as sklearn_linear_model
from sklearn.datasets import load_diabetes
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold

import clfast
from clfast.linear_model import ElasticNet, Lasso, LinearRegression, Ridge, RidgeCV
from tests import synthetic_data
from tests.reference import linear

dense_and_sparse = pytest.mark.parametrize("to_format", [np.asarray, sp.csr_array])
ESTIMATOR_NAMES = ["LinearRegression", "Ridge", "RidgeCV", "Lasso", "ElasticNet"]


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
@pytest.mark.parametrize("n_targets", [None, 1, 5])
@pytest.mark.parametrize("n_samples", [8, 442])
def test_attribute_values_and_shapes_match_sklearn(name, n_targets, n_samples):
    X, y = (array[:n_samples] for array in load_diabetes(return_X_y=True))
    if n_targets is not None:
        y = np.column_stack([np.roll(y, shift) for shift in range(n_targets)])
    has_l1_penalty = name in ("Lasso", "ElasticNet")
    parameters = {"alpha": 0.05, "tol": 1e-12, "max_iter": 10**5} if has_l1_penalty else {}
    actual, expected = (
        getattr(module, name)(**parameters).fit(X + 1, y, np.linspace(0.5, 3, n_samples))
        for module in (clfast.linear_model, sklearn_linear_model)
    )
    for attribute in ("coef_", "intercept_", "rank_", "singular_", "alpha_", "best_score_"):
        if hasattr(expected, attribute):
            values = (np.float64(getattr(model, attribute)) for model in (actual, expected))
            assert_allclose(*values, rtol=1e-6, atol=1e-7, strict=True, err_msg=attribute)
    assert_allclose(actual.predict(X), expected.predict(X), rtol=1e-6, strict=True)


@given(
    case=synthetic_data.matrices(regression=True),
    fit_intercept=st.booleans(),
    tol=st.sampled_from([1e-6, 1e-10]),
)
def test_collinear_features_give_minimum_norm_solution(case, fit_intercept, tol, simd_level):
    X, y, fit_params = case
    base_columns = linear.to_dense(X)[:, : 1 + len(y) // 4]
    X_dependent = np.column_stack(
        [
            base_columns,
            3 * base_columns[:, 0],
            base_columns.sum(axis=1),
            np.full(len(y), 0.1),
            0 * y,
        ]
    )
    model = LinearRegression(fit_intercept=fit_intercept, tol=tol)
    model.fit(sp.csr_array(X_dependent) if sp.issparse(X) else X_dependent, y, **fit_params)
    coef, intercept = linear.solve_least_squares(X_dependent, y, 0, fit_intercept, **fit_params)
    assert_allclose([*model.coef_, model.intercept_], [*coef, intercept], rtol=1e-6, atol=1e-7)


@dense_and_sparse
def test_identical_high_dimensional_samples_give_zero_weights(to_format):
    model = LinearRegression().fit(to_format(np.full((3, 5), 0.1)), [0.5, 0.4, 0.9])
    assert_allclose([*model.coef_, model.intercept_], [0] * 5 + [0.6])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rank_equals_number_of_independent_features(dtype):
    X, y = synthetic_data.make_regression(100, 6)
    one_hot = np.eye(3)[np.arange(100) % 3]
    X_dependent = np.column_stack([X, X[:, 0] + X[:, 1], one_hot]).astype(dtype)
    model = LinearRegression().fit(X_dependent, y)
    assert model.rank_ == 8
    assert_allclose(
        model.coef_, linear.solve_least_squares(X_dependent, y, cutoff=1e-6)[0], atol=1e-5
    )


@dense_and_sparse
@pytest.mark.parametrize("model", [LinearRegression(), Ridge(1e-12), Lasso(1e-12, tol=1e-8)])
def test_badly_scaled_feature_is_not_dropped(to_format, model):
    X, y = synthetic_data.make_regression(200, 5)
    X = X * [1e-4, 1, 1e8, 1, 1] + [0, 0, 0, 1e6, 0]
    assert_allclose(model.fit(to_format(X), y).predict(X), y, atol=1e-4)


@dense_and_sparse
@pytest.mark.parametrize("shape", [(2000, 5), (40, 90)])
@pytest.mark.parametrize(
    "model", [LinearRegression(), Ridge(0.01), RidgeCV(), Lasso(1e-3, tol=1e-6)]
)
def test_float32_with_large_offset_matches_float64_weights(to_format, shape, model):
    X, y = synthetic_data.make_regression(*shape)
    X = (10 * X + 10_000).astype(np.float32)
    expected = model.fit(X.astype(np.float64), y).coef_
    assert_allclose(model.fit(to_format(X), y).coef_, expected, atol=1e-4 * abs(expected).max())


@dense_and_sparse
def test_ridge_cv_is_accurate_with_timestamp_feature(to_format):
    X, y = synthetic_data.make_regression(80, 5)
    X = np.column_stack([X, np.linspace(1.7e9, 2e9, 80)])
    alphas = [1e-3, 1, 1e3]
    model = RidgeCV(alphas, scoring="r2", store_cv_results=True).fit(to_format(X), y)
    X_rescaled = (X - X[0]) * [1, 1, 1, 1, 1, 1e-4]
    expected = np.column_stack(
        [linear.predict_leave_one_out(X_rescaled, y, alpha) for alpha in alphas]
    )
    assert_allclose(model.cv_results_, expected, atol=1e-6)


def test_timestamp_in_high_dimensional_data_is_fitted_or_rejected():
    X, y = synthetic_data.make_regression(30, 100)
    X[:, 0] = np.linspace(1.7e9, 2e9, 30)
    assert_allclose(LinearRegression().fit(X, y).predict(X), y, atol=1e-5)
    with pytest.raises(ValueError, match="scale X, or pass cv=5"):
        RidgeCV().fit(X, y)


def test_small_tol_fits_high_degree_polynomial():
    x = np.linspace(0, 1, 80)
    X = np.vander(x, 15)
    y = np.sin(14 * x)
    errors = [
        abs(LinearRegression(tol=tol).fit(X, y).predict(X) - y).max() for tol in (1e-6, 1e-13)
    ]
    assert errors[1] < 1e-3 < errors[0] < 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("alpha", [1e-3, 1e-12])
def test_ridge_matches_reference_on_nearly_collinear_features(dtype, alpha):
    x = np.linspace(0, 3, 200)
    X = np.vander(x, 9).astype(dtype)
    y = np.sin(4 * x)
    coef, _ = linear.solve_least_squares(X, y, alpha, cutoff=1e-15)
    assert_allclose(Ridge(alpha).fit(X, y).coef_, coef, atol=1e-5 * abs(coef).max())


@pytest.mark.parametrize("alpha", [0, 0.3])
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("shape", [(2500, 700), (700, 2500)])
@pytest.mark.slow
def test_large_sparse_input_is_solved_by_conjugate_gradient(
    alpha, fit_intercept, shape, simd_level
):
    rng = np.random.default_rng(0)
    X = sp.random_array(shape, density=0.008, format="csr", random_state=rng)
    y = rng.normal(size=(shape[0], 3)) * [1, 1e-3, 0] + 2
    sample_weight = rng.uniform(0.5, 2, shape[0])
    model = Ridge(alpha, fit_intercept=fit_intercept, tol=1e-10).fit(X, y, sample_weight)
    assert model.solver_ == "sparse_cg"
    coef, intercept = linear.solve_least_squares(X, y, alpha, fit_intercept, sample_weight)
    assert_allclose(model.coef_.T, coef, atol=1e-6)
    assert_allclose(model.intercept_, intercept, atol=1e-6)
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        model.set_params(max_iter=2).fit(X, y)


def test_ridge_accepts_alpha_per_target():
    X, y = synthetic_data.make_regression()
    y = np.column_stack([y, y**2, -y])
    alphas = [5.0, 0.1, 5.0]
    expected = [
        Ridge(alpha).fit(X, target).coef_ for alpha, target in zip(alphas, y.T, strict=True)
    ]
    assert_allclose(Ridge(alphas).fit(X, y).coef_, expected)
    with pytest.raises(ValueError, match="alpha has 2 values"):
        Ridge([1, 2]).fit(X, y)


@given(
    case=synthetic_data.matrices(regression=True, min_extra_rows=1),
    fit_intercept=st.booleans(),
    has_few_features=st.booleans(),
    n_repeats=st.sampled_from([1, 5]),
)
def test_closed_form_matches_explicit_leave_one_out(
    case, fit_intercept, has_few_features, n_repeats, simd_level
):
    X, y, fit_params = case
    X = X[:, :3] if has_few_features else X
    y = np.column_stack([y, y**2])
    alphas = [1e-6, 0.02, 9]
    model = RidgeCV(alphas * n_repeats, fit_intercept=fit_intercept, store_cv_results=True)
    actual = model.set_params(scoring="neg_mean_absolute_error").fit(X, y, **fit_params).cv_results_
    expected = [
        linear.predict_leave_one_out(X, y, alpha, fit_intercept, **fit_params) for alpha in alphas
    ]
    assert_allclose(actual, np.stack(expected * n_repeats, axis=2), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "parameters",
    [
        {"store_cv_results": True},
        {"alpha_per_target": True},
        {"scoring": "r2", "store_cv_results": True},
        {"scoring": "r2", "alpha_per_target": True},
        {"cv": 3},
        {"cv": KFold(4, shuffle=True, random_state=0), "scoring": "neg_mean_squared_error"},
    ],
)
def test_ridge_cv_selection_matches_sklearn(parameters):
    X, y = load_diabetes(return_X_y=True)
    y = np.column_stack([y, np.roll(y, 1)])
    actual, expected = (
        estimator_class(np.logspace(-3, 2, 6), **parameters).fit(X, y)
        for estimator_class in (RidgeCV, sklearn_linear_model.RidgeCV)
    )
    for attribute in ("alpha_", "best_score_", "coef_", "cv_results_"):
        values = (getattr(model, attribute, 0) for model in (actual, expected))
        assert_allclose(*values, rtol=1e-6, strict=True)


def test_leave_one_out_rejects_oversized_input():
    X = sp.eye_array(30_000, format="csr")
    with pytest.raises(ValueError, match="pass cv=5"):
        RidgeCV().fit(X, np.arange(30_000.0))


@dense_and_sparse
@pytest.mark.parametrize("alpha", [0, 0.5])
def test_positive_weights_match_nnls(to_format, alpha):
    X, y = synthetic_data.make_regression(100, 20)
    model = Ridge(alpha, positive=True) if alpha else LinearRegression(positive=True)
    X_augmented = np.vstack([X - X.mean(axis=0), np.sqrt(alpha) * np.eye(20)])
    expected, _ = nnls(X_augmented, np.append(y - y.mean(), np.zeros(20)))
    assert_allclose(model.fit(to_format(X), y).coef_, expected, atol=1e-4)


@dense_and_sparse
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_duality_gap_bounds_suboptimality(to_format, l1_ratio):
    X, y = synthetic_data.make_regression(80, 60)
    X = to_format(X + X[:, :1])

    def compute_objective(model):
        coef = model.coef_
        penalty = 1e-4 * (l1_ratio * abs(coef).sum() + (1 - l1_ratio) * coef @ coef / 2)
        return ((model.predict(X) - y) ** 2).mean() / 2 + penalty

    model = ElasticNet(1e-4, l1_ratio=l1_ratio, max_iter=10**5, tol=1e-12)
    min_objective = compute_objective(model.fit(X, y))
    model.set_params(tol=1e-2).fit(X, y)
    suboptimality = abs(compute_objective(model) - min_objective)
    assert suboptimality - 1e-15 <= model.dual_gap_ <= 1e-2 * y.var()


def test_lasso_warns_at_max_iter():
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        Lasso(1e-5, max_iter=1).fit(*synthetic_data.make_regression(60, 80))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_lasso_converges_on_polynomial_features(dtype):
    x = np.linspace(0, 2, 100)
    X = np.vander(x, 9).astype(dtype)
    y = np.sin(5 * x)
    model = Lasso(1e-5).fit(X, y)
    converged_model = Lasso(1e-5, tol=1e-9).fit(X.astype(np.float64), y)
    assert linear.compute_violation(linear.run_elastic_net_step, converged_model, X, y) < 1e-7
    assert_allclose(model.predict(X), converged_model.predict(X), atol=1e-2)


@dense_and_sparse
def test_lasso_has_exact_zeros_and_warm_start_needs_no_iterations(to_format):
    X, y = synthetic_data.make_regression()
    model = Lasso(0.003, warm_start=True).fit(to_format(X), y)
    initial_coef = model.coef_
    assert 0 < model.sparse_coef_.nnz < 20
    assert model.n_iter_ > model.fit(to_format(X), y).n_iter_ == 0
    assert_array_equal(model.coef_, initial_coef)


@dense_and_sparse
@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
@pytest.mark.parametrize("value", [0.0, 0.1])
@pytest.mark.parametrize("shape", [(7, 3), (3, 7)])
def test_constant_features_predict_target_mean(to_format, name, value, shape):
    X = np.full(shape, value)
    y = np.arange(shape[0])
    model = getattr(clfast.linear_model, name)().fit(to_format(X), y)
    assert_allclose(model.coef_, 0, atol=1e-12)
    assert_allclose(model.predict(X), y.mean())


@dense_and_sparse
def test_negligible_alpha_on_rank_deficient_data_gives_minimum_norm_weights(to_format):
    X, y = synthetic_data.make_regression(50, 50)
    expected, *_ = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-10)
    assert_allclose(Ridge(alpha=1e-20).fit(to_format(X), y).coef_, expected, atol=1e-9)
