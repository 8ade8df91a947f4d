"""With scikit-learn's `token_pattern`, each vectorizer reproduces scikit-learn's output."""

import io
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction import text as sklearn_text

from benches.datasets import load_news
from clfast import text as clfast_text
from tests.contract.parameter_strategies import (
    ANALYZER_PARAMETERS,
    merged_parameters,
    parameter_grid,
)
from tests.synthetic_data import edge_case_texts

SKLEARN_PATTERN = r"(?u)\b\w\w+\b"
TEXTS = ["The cat sat; the CAT, Élan!", "", "a dog's day\nis the_dog's 42", "one two two the cat"]
parametrize_vectorizers = pytest.mark.parametrize(
    "name", ["CountVectorizer", "TfidfVectorizer", "HashingVectorizer"]
)


def assert_csr_equal(actual, expected):
    expected.sort_indices()
    assert type(actual) is type(expected)
    assert actual.shape == expected.shape
    assert actual.dtype == expected.dtype
    assert_array_equal(actual.indptr, expected.indptr)
    assert_array_equal(actual.indices, expected.indices)
    assert_allclose(actual.data, expected.data, rtol=1e-6 if actual.dtype == np.float32 else 1e-12)


def assert_matches_sklearn(name, train, test, **parameters):
    vectorizers = [
        getattr(module, name)(**{"token_pattern": SKLEARN_PATTERN} | parameters)
        for module in (clfast_text, sklearn_text)
    ]
    assert_csr_equal(*(vectorizer.fit_transform(train) for vectorizer in vectorizers))
    assert_csr_equal(*(vectorizer.transform(test) for vectorizer in vectorizers))
    if name != "HashingVectorizer":
        assert vectorizers[0].vocabulary_ == vectorizers[1].vocabulary_
    return vectorizers


@parametrize_vectorizers
@given(texts=st.lists(edge_case_texts | st.text(), max_size=5), parameters=ANALYZER_PARAMETERS)
def test_arbitrary_text_matches_sklearn(name, texts, parameters, simd_level):
    train = [*texts[1:], "one two three four"]
    actual, expected = assert_matches_sklearn(name, train, [*texts, ""], **parameters)
    for text in texts:
        assert actual.build_analyzer()(text) == expected.build_analyzer()(text)


@pytest.mark.parametrize("strip_accents", [None, "ascii", "unicode"])
def test_all_printable_and_whitespace_characters_match_sklearn(strip_accents):
    characters = [
        character
        for character in map(chr, range(sys.maxunicode + 1))
        if character.isprintable() or character.isspace()
    ]
    texts = [
        " ".join(f"a{character}b" for character in characters[start::50]) for start in range(50)
    ]
    assert_matches_sklearn("CountVectorizer", texts, texts[:1], strip_accents=strip_accents)


@given(
    parameters=merged_parameters(
        parameter_grid(min_df=[1, 2, 0.1], max_df=[1.0, 0.5, 20], max_features=[None, 1, 9]),
        parameter_grid(
            binary=[False, True], ngram_range=[(1, 1), (1, 3)], stop_words=[None, ["w1"]]
        ),
        parameter_grid(
            sublinear_tf=[False, True], smooth_idf=[True, False], norm=["l1", "l2", None]
        ),
        parameter_grid(dtype=[np.float32, np.float64]),
    )
)
def test_vocabulary_pruning_and_weighting_match_sklearn(parameters):
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{word_id}" for word_id in rng.zipf(1.3, 12)) for _ in range(40)]
    actual, expected = assert_matches_sklearn(
        "TfidfVectorizer", texts[:30], texts[30:], **parameters
    )
    assert_allclose(actual.idf_, expected.idf_, rtol=1e-6)


@parametrize_vectorizers
@pytest.mark.parametrize(
    "parameters",
    [
        {"stop_words": "english", "ngram_range": (1, 2)},
        {"token_pattern": r"\S+"},
        {"token_pattern": r"(\w+)'s", "lowercase": False},
        {"token_pattern": r"\w*", "ngram_range": (1, 2), "stop_words": ["the"]},
        {"token_pattern": None, "tokenizer": str.split, "strip_accents": "unicode"},
        {"preprocessor": str.upper},
        {"preprocessor": str.upper, "analyzer": "char_wb", "ngram_range": (2, 3)},
        {"strip_accents": lambda text: text.replace("é", "ee")},
        {"analyzer": lambda text: text.split("t")},
        {"dtype": np.float32},
    ],
)
def test_patterns_callables_and_stop_words_match_sklearn(name, parameters):
    assert_matches_sklearn(name, TEXTS, TEXTS[::-1], **parameters)


@pytest.mark.parametrize("name", ["CountVectorizer", "TfidfVectorizer"])
@pytest.mark.parametrize(
    "vocabulary", [["two", "cat", "unseen"], {"dog": 1, "the": 0}, {"is", "42"}]
)
def test_fixed_vocabulary_matches_sklearn(name, vocabulary):
    actual, expected = assert_matches_sklearn(name, TEXTS, TEXTS[2:], vocabulary=vocabulary)
    assert actual.fixed_vocabulary_
    assert_array_equal(actual.get_feature_names_out(), expected.get_feature_names_out())
    matrix = expected.transform(TEXTS)
    assert [*map(list, actual.inverse_transform(matrix))] == [
        *map(list, expected.inverse_transform(matrix))
    ]


@parametrize_vectorizers
def test_bytes_filename_and_file_inputs_match_sklearn(name, tmp_path):
    encoded = [text.encode("latin-1") for text in TEXTS]
    assert_matches_sklearn(name, encoded, encoded, encoding="latin-1")
    assert_matches_sklearn(name, encoded, encoded, decode_error="replace")
    paths = [tmp_path / str(index) for index in range(len(TEXTS))]
    for path, text in zip(paths, TEXTS, strict=True):
        path.write_bytes(text.encode())
    assert_matches_sklearn(name, paths, paths, input="filename")
    vectorizer = getattr(clfast_text, name)(input="file", token_pattern=SKLEARN_PATTERN)
    expected = getattr(sklearn_text, name)().fit_transform(TEXTS)
    assert_csr_equal(vectorizer.fit_transform(map(io.StringIO, TEXTS)), expected)


@pytest.mark.parametrize(
    ("name", "parameters", "stride"),
    [
        ("TfidfVectorizer", {}, 4),
        ("TfidfVectorizer", {"ngram_range": (1, 2), "min_df": 2}, 10),
        ("CountVectorizer", {"analyzer": "char_wb", "ngram_range": (2, 5)}, 40),
        ("CountVectorizer", {"analyzer": "char", "ngram_range": (1, 3)}, 40),
        ("HashingVectorizer", {"ngram_range": (1, 2)}, 10),
    ],
)
def test_newsgroups_corpus_matches_sklearn(name, parameters, stride, public_data):
    assert_matches_sklearn(
        name, load_news("train")[0][::stride], load_news("test")[0][::stride], **parameters
    )
