"""The estimator contract for the clusterers that have no cluster centers."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

import clfast
from clfast.cluster import AgglomerativeClustering, FuzzyART
from tests.synthetic_data import make_blobs


@parametrize_with_checks([AgglomerativeClustering(), FuzzyART()])
def test_sklearn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", [AgglomerativeClustering(5), FuzzyART(0.6)])
def test_thread_count_and_serialization_do_not_change_fitted_state(model, tmp_path):
    X, _ = make_blobs(1500, 20, 5)
    expected_state = pickle.dumps(model.set_params(n_jobs=1).fit(X)._get_fitted_state())
    clfast.save(model.set_params(n_jobs=3).fit(X), tmp_path / "model")
    loaded_model = clfast.load(tmp_path / "model")
    np.testing.assert_equal(loaded_model._get_fitted_state(), pickle.loads(expected_state))
    assert_array_equal(loaded_model.labels_, model.labels_)
