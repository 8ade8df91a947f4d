import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import naive_bayes as sklearn_naive_bayes

from clfast.naive_bayes import ComplementNB, MultinomialNB
from tests.synthetic_data import make_counts

parametrize_count_models = pytest.mark.parametrize("model_class", [MultinomialNB, ComplementNB])


@parametrize_count_models
@pytest.mark.parametrize(
    "params", [{}, {"alpha": np.linspace(0.1, 2, 37)}, {"class_prior": [0.7, 0.2, 0.1]}]
)
def test_attributes_and_predictions_match_sklearn(model_class, params):
    X, y = make_counts(61)
    actual = model_class(**params).fit(X, y)
    expected = getattr(sklearn_naive_bayes, model_class.__name__)(**params).fit(X, y)
    for attribute in ("class_count_", "class_log_prior_", "feature_count_", "feature_log_prob_"):
        assert_allclose(getattr(actual, attribute), getattr(expected, attribute))
    for method in ("predict", "predict_log_proba", "predict_joint_log_proba"):
        assert_allclose(getattr(actual, method)(X), getattr(expected, method)(X))


@parametrize_count_models
def test_partial_fit_equals_fit_and_skips_unlabelled_samples(model_class):
    X, y = make_counts()
    model = model_class().partial_fit(X[:1], y[:1], classes=[0, 1, 2])
    model.partial_fit(sp.csr_array(X), [None, *y[1:]])
    assert_allclose(model.predict_proba(X), model_class().fit(X, y).predict_proba(X))


@parametrize_count_models
def test_probabilities_are_finite_without_smoothing(model_class):
    model = model_class(alpha=0).fit(np.eye(2, 3), [0, 1])
    assert_allclose(model.predict_proba(np.eye(3)), [[1, 0], [0, 1], [0.5, 0.5]], atol=1e-12)


def test_probabilities_are_normalized_if_joint_probabilities_underflow():
    model = MultinomialNB().fit([[8, 1], [2, 7], [0, 9]], [0, 1, 2])
    assert model.predict_joint_log_proba([[20_000, 0]]).max() < -3000
    assert_array_equal(model.predict_proba([[20_000, 0]]), [[1, 0, 0]])


def test_float32_counts_are_summed_in_float64():
    X = np.full((200_000, 1), 0.1, np.float32)
    model = MultinomialNB().fit(X, np.arange(200_000) % 2)
    assert_allclose(model.feature_count_, float(X[0, 0]) * 100_000, rtol=1e-12)


@parametrize_count_models
def test_negative_count_is_rejected(model_class):
    with pytest.raises(ValueError, match="Negative values in data"):
        model_class().fit([[1, -1], [1, 1]], [0, 1])
