import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from clfast.naive_bayes import MultinomialNB
from clfast.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from tests.synthetic_data import make_topics


def test_empty_document_gives_zero_row_and_newline_is_whitespace():
    matrix = TfidfVectorizer().fit_transform(["a\nb", "", " \n", "a b"]).toarray()
    assert_array_equal(matrix[0], matrix[3])
    assert matrix[0].all()
    assert not matrix[1:3].any()


def test_token_lists_are_normalized_but_not_retokenized():
    vectorizer = CountVectorizer(ngram_range=(1, 2), stop_words=["the"])
    matrix = vectorizer.fit_transform([["The", "New York", "!"], [], ("new york",)])
    assert vectorizer.get_feature_names_out().tolist() == ["!", "new york", "new york !"]
    assert matrix.toarray().tolist() == [[1, 1, 1], [0, 0, 0], [0, 1, 0]]


@pytest.mark.parametrize(
    ("documents", "message"),
    [([["a"], "b c"], "document 1 is 'b c'; it must be a list"), ([["a", 1]], "a token is 1")],
)
def test_invalid_token_lists_are_rejected(documents, message):
    with pytest.raises((TypeError, ValueError), match=message):
        CountVectorizer().fit(documents)


def test_iterator_is_consumed_once_with_fixed_vocabulary():
    texts, _ = make_topics(5000)
    vectorizer = TfidfVectorizer(vocabulary=["cat", "dog", "the"])
    assert (vectorizer.fit_transform(iter(texts)) != vectorizer.fit_transform(texts)).nnz == 0


def test_empty_collection_gives_zero_rows():
    assert CountVectorizer().fit(["a b"]).transform([]).shape == (0, 2)
    assert HashingVectorizer(n_features=8).transform(iter([])).shape == (0, 8)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"stop_words": ["a", "b"]}, "empty vocabulary"),
        ({"min_df": 2, "max_df": 1}, "max_df corresponds to"),
        ({"min_df": 2}, "no terms remain"),
        ({"dtype": np.int8}, "cannot represent the count 200"),
        ({"vocabulary": ["a", "a"]}, "Duplicate term"),
        ({"vocabulary": {"a": 0, "b": 2}}, "each index from 0 to 1"),
        ({"token_pattern": "("}, "not a valid regular expression"),
        ({"token_pattern": "(a)(b)"}, "More than 1 capturing group"),
    ],
)
def test_invalid_parameters_are_rejected(parameters, message):
    with pytest.raises(ValueError, match=message):
        CountVectorizer(**parameters).fit(["a " * 200, "b"])


def test_oversized_document_is_rejected():
    with pytest.raises(ValueError, match=r"document 1 has 268435457 bytes, but the limit is"):
        CountVectorizer().fit(["a", "b" * (2**28 + 1)])


def test_subclass_can_override_build_analyzer():
    class StemmingVectorizer(CountVectorizer):
        def build_analyzer(self):
            analyze = super().build_analyzer()
            return lambda text: [term[:3] for term in analyze(text)]

    assert StemmingVectorizer().fit(["Walked walking", "runs"]).vocabulary_ == {"run": 0, "wal": 1}


def test_grid_search_tunes_vectorizer_in_pipeline():
    pipeline = make_pipeline(TfidfVectorizer(), MultinomialNB())
    search = GridSearchCV(pipeline, {"tfidfvectorizer__max_features": [1, None]}).fit(
        *make_topics()
    )
    assert search.best_params_ == {"tfidfvectorizer__max_features": None}
    assert search.best_score_ == 1
