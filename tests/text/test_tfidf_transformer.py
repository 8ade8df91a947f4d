from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction import text as sklearn_text
from sklearn.pipeline import make_pipeline

import clfast
from clfast.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from tests.serialization.stored_inputs import INPUTS
from tests.synthetic_data import make_topics

TEXTS, _ = make_topics()
parametrize_weighting = pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"norm": "l1", "sublinear_tf": True},
        {"norm": None, "smooth_idf": False},
        {"use_idf": False},
    ],
    ids=str,
)


@parametrize_weighting
def test_pipeline_with_count_vectorizer_equals_tfidf_vectorizer(parameters):
    actual = make_pipeline(CountVectorizer(), TfidfTransformer(**parameters)).fit_transform(TEXTS)
    expected = TfidfVectorizer(**parameters).fit_transform(TEXTS)
    assert_array_equal(actual.toarray(), expected.toarray(), strict=True)


@parametrize_weighting
def test_output_equals_sklearn(parameters):
    X = sklearn_text.CountVectorizer().fit_transform(TEXTS)
    actual = TfidfTransformer(**parameters).fit(X).transform(X * 40)
    expected = sklearn_text.TfidfTransformer(**parameters).fit(X).transform(X * 40)
    assert type(actual) is type(expected)
    assert_allclose(actual.toarray(), expected.toarray(), rtol=1e-14)


def test_stored_zero_is_not_an_occurrence():
    X = sp.csr_array(([2.0, 0.0, 1.0, 3.0], [0, 1, 0, 1], [0, 2, 4]))
    model = TfidfTransformer(sublinear_tf=True)
    assert_array_equal(model.fit_transform(X).toarray(), model.fit_transform(X.toarray()).toarray())


@pytest.mark.parametrize("scale", [1e-310, 1e-170, 1e170, 1e300])
def test_normalization_is_scale_invariant(scale):
    weights = TfidfTransformer().fit_transform(np.array([[3.0, 4.0]]) * scale)
    assert_allclose(weights.toarray(), [[0.6, 0.8]])


def test_negative_count_with_sublinear_tf_is_rejected():
    with pytest.raises(ValueError, match="negative value in row 1; sublinear_tf=True"):
        TfidfTransformer(sublinear_tf=True).fit_transform([[1, 2], [3, -1]])


def test_output_shares_no_memory_with_input():
    X = sp.csr_array(np.eye(3))
    weights = TfidfTransformer().fit(X).transform(X, copy=False)
    for name in ("data", "indices", "indptr"):
        assert not np.shares_memory(getattr(weights, name), getattr(X, name))


def test_assigned_idf_is_used_and_saved(tmp_path):
    model = TfidfTransformer(norm=None)
    model.idf_ = np.array([2.0, 3.0])
    clfast.save(model, tmp_path / "model")
    assert clfast.load(tmp_path / "model").transform([[1, 2]]).toarray().tolist() == [[2, 6]]


def test_stored_model_equals_sklearn_fitted_on_same_input():
    model = clfast.load(
        Path(__file__).parents[1] / "serialization/fixtures/format-2-tfidf-transformer.clfast"
    )
    X = INPUTS["frame"]
    expected = sklearn_text.TfidfTransformer(sublinear_tf=True).fit(X)
    assert_array_equal(model.get_feature_names_out(), ["x", "y", "z"])
    assert_allclose(model.transform(X).toarray(), expected.transform(X).toarray(), rtol=1e-14)
