"""`CNNClassifier`, `RNNClassifier`, `RNNTagger` and pretrained word vectors."""

import gzip
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import clfast
from benches import corpora
from benches.text_sets import load_text_dataset
from clfast.io import read_vectors
from clfast.neural_network import CNNClassifier, RNNClassifier, RNNTagger, _embedding
from tests import synthetic_language

SMALL_MODEL_PARAMETERS = {"embedding_size": 12, "random_state": 0}
VECTOR_FILE_TEXT = "good 1 0\nBad -1 0.5\nbad 9 9\n. . . 0 0\nfine 0.9 0\nawful -1e0 0.4\n"
cnn_and_rnn = pytest.mark.parametrize(
    "make_classifier",
    [
        partial(CNNClassifier, n_filters=10, **SMALL_MODEL_PARAMETERS),
        partial(RNNClassifier, hidden_size=10, **SMALL_MODEL_PARAMETERS),
    ],
    ids=["cnn", "rnn"],
)


@cnn_and_rnn
def test_prediction_is_independent_of_batch(simd_level, make_classifier):
    model = make_classifier(max_iter=2).fit(*synthetic_language.make_labelled_sentences(60))
    X_test = [
        *synthetic_language.make_labelled_sentences(300, 1)[0],
        [],
        ["unknown"],
        ["the"] * 3000,
    ]
    batch_probabilities = model.predict_proba(X_test)
    for index in [0, 7, 299, 300, 301, 302]:
        assert_array_equal(model.predict_proba([X_test[index]])[0], batch_probabilities[index])
    assert_allclose(batch_probabilities.sum(axis=1), 1)


@cnn_and_rnn
def test_fit_uses_word_order_empty_sequences_and_sample_weight(make_classifier):
    X = [["a", "b"], ["b", "a"], [], ["c"]] * 10
    y = ["ab", "ba", "empty", None] * 10
    model = make_classifier().fit(X, y)
    assert model.predict(X[:3]).tolist() == y[:3]
    assert set(model.vocabulary_) == {"a", "b"}
    weighted_model = make_classifier().fit([["a"]] * 4, [0, 0, 0, 1], [1, 1, 0, 9])
    assert weighted_model.predict([["a"]]).tolist() == [1]


@cnn_and_rnn
def test_early_stopping_ends_before_max_iter(make_classifier):
    X, y = synthetic_language.make_labelled_sentences(200)
    model = make_classifier(early_stopping=True, n_iter_no_change=10, tol=1e-4, max_iter=200)
    model.fit(X, y)
    assert len(model.validation_scores_) == model.n_iter_ < 200
    assert model.score(X, y) > 0.9


def make_long_dependency_data(n_samples, seed):
    """Return sequences whose first word is the label, followed by 100 random words."""
    rng = np.random.default_rng(seed)
    y = rng.choice(["x", "y"], n_samples)
    return [[label, *rng.choice(list("abcdef"), 100)] for label in y], y


@pytest.mark.parametrize(("cell", "is_gated"), [("lstm", True), ("gru", True), ("simple", False)])
@pytest.mark.slow
def test_only_gated_cells_learn_100_step_dependency(cell, is_gated):
    model = RNNClassifier(cell, 16, bidirectional=False, pooling="last", **SMALL_MODEL_PARAMETERS)
    model.set_params(dropout=0, embedding_dropout=0).fit(*make_long_dependency_data(2000, 0))
    accuracy = model.score(*make_long_dependency_data(300, 1))
    assert accuracy > 0.99 if is_gated else accuracy < 0.6


def test_tagger_uses_right_context_only_if_bidirectional():
    sentences = [["a", "b"], ["a", "c"], []] * 10
    tags = [["before b", None], ["before c", "last"], []] * 10
    model = RNNTagger(hidden_size=8, n_layers=2, **SMALL_MODEL_PARAMETERS).fit(sentences, tags)
    assert model.score(sentences, tags) == 1
    assert list(map(len, model.predict_proba(sentences[:3]))) == [2, 2, 0]
    model.set_params(bidirectional=False).fit(sentences, tags)
    ab_probabilities, ac_probabilities = model.predict_proba(sentences[:2])
    assert_array_equal(ab_probabilities[0], ac_probabilities[0])
    with pytest.raises(ValueError, match="a set of tags"):
        model.fit([["a", "b", "c"]], [["x", "y", {"x", "z"}]])


@pytest.mark.parametrize(
    "file_text",
    [
        VECTOR_FILE_TEXT,
        "6 2\n" + VECTOR_FILE_TEXT.replace("\n", " \n"),
        "\ufeff" + VECTOR_FILE_TEXT.replace("\n", "\r\n")[:-2],
    ],
)
def test_read_vectors_parses_glove_and_word2vec_formats(tmp_path, file_text):
    path = tmp_path / "vectors.gz"
    path.write_bytes(gzip.compress(file_text.encode()))
    words, vectors = read_vectors(path)
    assert words == ["good", "Bad", "bad", ". . .", "fine", "awful"]
    assert_allclose(vectors[[1, 5]], [[-1, 0.5], [-1, 0.4]])
    assert read_vectors(path, 2)[0] == words[:2]


@pytest.mark.parametrize("header", ["", "3 2\n"])
@pytest.mark.parametrize("first_word", ["\xa0", "a\u3000b", "new york", "1"])
def test_read_vectors_handles_whitespace_in_and_around_words(tmp_path, header, first_word):
    path = tmp_path / "vectors"
    path.write_text(f"{header}{first_word} 1 2\nthe  3  4\n of 5 6\n", "utf-8")
    words, vectors = read_vectors(path)
    assert words == [first_word, "the", "of"]
    assert vectors.tolist() == [[1, 2], [3, 4], [5, 6]]


@pytest.mark.parametrize(
    ("file_text", "message"),
    [
        ("a 1 2\nb 1\n", "line 2: expected a word and 2 finite"),
        ("a 1 2\nb 1 2 3\n", "line 2"),
        ("a 1 2\n\nb 1 nan\n", "line 3"),
        ("3 2\na 1 2\nb 1 2\n", "has 2 vectors, but its header declares 3"),
        ("1 2\na \udc80\udcff\n", "binary format"),
        ("", "has no word vectors"),
        ("3 300\n", "has 0 vectors"),
        ("a 1 2\nb 1e-05 1 2\n", "line 2"),
    ],
)
def test_read_vectors_rejects_malformed_file(tmp_path, file_text, message):
    (tmp_path / "vectors").write_bytes(file_text.encode(errors="surrogateescape"))
    with pytest.raises(ValueError, match=message):
        read_vectors(tmp_path / "vectors")


@cnn_and_rnn
def test_pretrained_vectors_generalize_to_unseen_words(make_classifier, tmp_path, monkeypatch):
    path = tmp_path / "vectors"
    path.write_text(VECTOR_FILE_TEXT)
    X = [["good", "film"], ["bad", "film"]] * 10
    y = ["+", "-"] * 10
    clfast.save(make_classifier(vectors=path, freeze_vectors=True).fit(X, y), tmp_path / "model")
    model = clfast.load(tmp_path / "model")
    assert model.predict([["Awful", "film"], ["fine", "film"]]).tolist() == ["-", "+"]
    assert model.coefs_[0][model.vocabulary_["bad"]].tolist() == [-1, 0.5]
    monkeypatch.setattr(_embedding, "_MAX_LEADING_VECTORS", 1)
    model = make_classifier(vectors=path).fit(X, y)
    assert set(model.vocabulary_) == {"good", "bad", "film"}
    assert 0 < abs(model.coefs_[0][model.vocabulary_["bad"]] - [-1, 0.5]).max() < 0.9
    with pytest.raises(ValueError, match="none of the 2 training words"):
        model.fit([["x"], ["y"]], [0, 1])


@pytest.mark.parametrize(
    ("classifier_class", "dataset_name", "min_accuracy"),
    [(CNNClassifier, "TREC", 0.89), (CNNClassifier, "MR", 0.74), (RNNClassifier, "TREC", 0.87)],
)
def test_classifier_accuracy_with_defaults(
    public_data, classifier_class, dataset_name, min_accuracy
):
    dataset = load_text_dataset(dataset_name)
    model = classifier_class(random_state=0).fit(map(str.split, dataset.texts), dataset.labels)
    assert model.score(map(str.split, dataset.test_texts), dataset.test_labels) >= min_accuracy


def test_tagger_accuracy_after_one_epoch(public_data):
    model = RNNTagger(random_state=0, max_iter=1).fit(
        *corpora.load_tagged_corpus("en_ewt", "train")
    )
    assert model.score(*corpora.load_tagged_corpus("en_ewt", "test")) > 0.9
