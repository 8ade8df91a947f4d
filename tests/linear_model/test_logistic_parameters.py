"""`alpha`, `C` and `penalty` are alternative ways to set the same regularization."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from clfast.linear_model import LogisticRegression, LogisticRegressionCV
from clfast.transfer import SourcePrior
from tests.synthetic_data import make_blobs

X, Y = make_blobs(90, 4, 3, cluster_std=2)


@pytest.mark.parametrize(
    ("parameters", "equivalent", "solver"),
    [
        ({}, {"C": 1}, "newton-cg"),
        ({"alpha": 0.25}, {"C": 4, "solver": "lbfgs"}, "newton-cg"),
        ({"alpha": 0}, {"C": np.inf}, "newton-cg"),
        ({"alpha": 0, "l1_ratio": 1}, {"penalty": None}, "newton-cg"),
        ({"alpha": 2, "l1_ratio": 1}, {"C": 0.5, "penalty": "l1"}, "newton-cd"),
        ({"l1_ratio": 0.5}, {"l1_ratio": 0.5, "penalty": "elasticnet"}, "newton-cd"),
    ],
)
def test_equivalent_parameters_give_same_model(parameters, equivalent, solver):
    expected = LogisticRegression(**parameters).fit(X, Y)
    actual = clone(LogisticRegression().set_params(**equivalent)).fit(X, Y)
    assert_array_equal(actual.coef_, expected.coef_)
    assert actual.solver_ == expected.solver_ == solver
    transferred_models = [
        SourcePrior(source).fit(X[:9], Y[:9]).estimator_ for source in (actual, expected)
    ]
    assert_array_equal(transferred_models[0].coef_, transferred_models[1].coef_)


def test_grid_search_over_c_and_penalty_equals_search_over_alpha_and_l1_ratio():
    grids = {"C": [0.125, 4], "penalty": ["l2", "l1"]}, {"alpha": [8, 0.25], "l1_ratio": [0, 1]}
    actual, expected = (
        GridSearchCV(LogisticRegression(), grid, scoring="neg_log_loss").fit(X, Y).cv_results_
        for grid in grids
    )
    assert_array_equal(actual["mean_test_score"], expected["mean_test_score"])
    assert len(set(actual["mean_test_score"])) == 4


@pytest.mark.parametrize(
    ("parameters", "equivalent"),
    [
        ({}, {"Cs": 10}),
        ({"alphas": [4, 0.5, 0]}, {"Cs": [0.25, 2, np.inf]}),
        ({"alphas": [4, 0.5], "l1_ratios": [1]}, {"Cs": [0.25, 2], "penalty": "l1"}),
    ],
)
def test_equivalent_grids_give_same_search(parameters, equivalent):
    expected = LogisticRegressionCV(**parameters).fit(X, Y)
    actual = LogisticRegressionCV(**equivalent).fit(X, Y)
    for name in ("alphas_", "alpha_", "Cs_", "C_", "l1_ratios_", "scores_", "coef_"):
        assert_allclose(getattr(actual, name), getattr(expected, name), err_msg=name)


@pytest.mark.parametrize(
    "model", [LogisticRegression(alpha=2, C=3), LogisticRegressionCV(alphas=[2], Cs=[3])], ids=repr
)
def test_setting_both_alpha_and_c_is_rejected(model):
    with pytest.raises(ValueError, match=r"alphas? is .* and Cs? is .*; set only one"):
        model.fit(X, Y)
