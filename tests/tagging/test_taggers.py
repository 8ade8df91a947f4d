from itertools import chain

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from benches import corpora
from clfast import _core
from clfast._nlp.sentences import Sentences
from clfast.tagging import HMMTagger, Tagger
from tests import synthetic_language
from tests.reference import tagging as reference

parametrize_taggers = pytest.mark.parametrize(
    "create_tagger", [lambda: Tagger(random_state=0), HMMTagger]
)
WORDS = st.text("abÉe\u0301-7.猫कि", max_size=7) | st.sampled_from(["the", "The", "cat"])


@st.composite
def tagged_corpora(draw):
    n_tags = draw(st.sampled_from([2, 3, 9, 18]))
    sentences = draw(st.lists(st.lists(WORDS, min_size=1, max_size=3 + (n_tags < 9)), max_size=5))
    tags = [[draw(st.integers(0, n_tags - 1)) for _ in words] for words in sentences]
    return [*sentences, ["cat"] * n_tags], [*tags, list(range(n_tags))]


@given(tagged_corpora(), st.lists(WORDS, min_size=1, max_size=3))
def test_crf_matches_enumeration(simd_level, corpus, unseen_sentence):
    sentences, tags = corpus
    model = Tagger(random_state=0).fit(sentences, tags)
    for words in [*sentences[:-1], unseen_sentence]:
        paths, scores = reference.enumerate_crf_paths(model, words)
        [predicted] = model.predict([words])
        assert scores[(paths == predicted).all(axis=1)][0] >= scores.max() - 1e-4
        probabilities = np.exp(scores - scores.max()) / np.exp(scores - scores.max()).sum()
        expected = np.array([np.bincount(codes, probabilities) for codes in paths.T])
        assert_allclose(model.predict_proba([words])[0], expected, atol=1e-5)
        assert_allclose(
            model.confidence([words]), expected[range(len(words)), predicted].mean(), 1e-4
        )


@given(tagged_corpora(), st.data())
def test_first_crf_update_matches_adagrad_step(simd_level, corpus, data):
    """With zero weights, the distributions over all paths and over allowed paths are uniform."""
    sentences, tags = corpus
    words = sentences[0][:4]
    n_tags = len(tags[-1])
    tag_sets = [
        data.draw(st.sets(st.integers(0, n_tags - 1), min_size=1, max_size=n_tags - 1))
        for _ in words
    ]
    model = Tagger(n_epochs=1, n_members=1, dropout=0, word_dropout=0, learning_rate=1)
    model.fit([words, sentences[-1]], [tag_sets, tags[-1]], [1, 0])
    marginals = np.array(
        [np.isin(range(n_tags), list(tag_set)) / len(tag_set) for tag_set in tag_sets]
    )
    gradient = marginals[:-1].T @ marginals[1:] - (len(words) - 1) / n_tags**2
    assert_allclose(model.transitions_, gradient / np.sqrt(1 + gradient**2), atol=1e-5)
    weights = {}
    squared_norms = {}
    token_gradients = marginals - 1 / n_tags
    for keys, gradient in zip(reference.compute_token_keys(words), token_gradients, strict=True):
        for key in keys:
            squared_norms[key] = squared_norms.get(key, 1) + gradient @ gradient
            weights[key] = weights.get(key, 0) + gradient / np.sqrt(squared_norms[key])
    assert len(model.coef_) >= 10
    assert_allclose(model.coef_, [weights[key] for key in model.feature_keys_.tolist()], atol=1e-5)


@given(st.sampled_from([1, 2, 3, 9]), st.lists(st.integers(1, 4), min_size=1), st.integers(0, 99))
def test_hmm_matches_enumeration(simd_level, n_tags, lengths, seed):
    generator = np.random.default_rng(seed)
    encoded = Sentences.from_iterable(
        [list(map(str, generator.integers(5, size=length))) for length in lengths]
    )
    emissions = generator.random((len(encoded.words), n_tags))
    transitions = generator.random((n_tags + 1, n_tags + 1))
    tag_sets = (generator.random((len(encoded.ids), n_tags)) < 0.6) | (np.arange(n_tags) == 0)
    allowed_tags = {"set_indices": np.arange(len(tag_sets), dtype=np.uint32), "tag_sets": tag_sets}
    weights = generator.random(len(encoded))
    sentences = encoded.split_by_sentence(encoded.ids.tolist())
    context = _core.CallContext()
    actual = _core.compute_hmm_counts(
        context, encoded.kernel_arrays, emissions, transitions, allowed_tags, weights
    )
    emission_counts, transition_counts, log_likelihood = reference.compute_hmm_counts(
        sentences, encoded.split_by_sentence(tag_sets), weights, emissions, transitions
    )
    assert_allclose(actual.emission_counts, emission_counts, atol=1e-12)
    assert_allclose(actual.transition_counts, transition_counts, atol=1e-12)
    assert_allclose(actual.log_likelihood, log_likelihood, atol=1e-12)
    codes = _core.predict_hmm_tags(context, encoded.kernel_arrays, emissions, transitions)
    for word_ids, tags in zip(sentences, encoded.split_by_sentence(codes), strict=True):
        paths, probabilities = reference.enumerate_hmm_paths(emissions[word_ids], transitions)
        assert_allclose(probabilities[(paths[:, 1:-1] == tags).all(axis=1)], probabilities.max())


@given(st.integers(0, 99), st.integers(1, 10), st.floats(0.01, 2))
def test_baum_welch_objective_is_non_decreasing(seed, n_tagged, unlabelled_weight):
    words, tags = synthetic_language.make_tagged_sentences(30, seed)
    tags = [*tags[:n_tagged], [None, *tags[n_tagged][1:]], *[None] * (29 - n_tagged)]
    model = HMMTagger(max_iter=8, tol=0, unlabelled_weight=unlabelled_weight).fit(words, tags)
    assert len(model.objectives_) == 8
    assert (np.diff(model.objectives_) > -1e-8).all()
    assert model.objectives_[-1] > model.objectives_[0]


def test_supervised_hmm_equals_weighted_counts():
    model = HMMTagger(alpha=1e-9).fit([["a", "b"], ["a"], []], [["x", "y"], ["y"], []], [3, 1, 1])
    assert_allclose(model.emissions(["a", "b"]), [[1, 0.25], [0, 0.75]], atol=1e-8)
    counts = np.array([[0, 3, 0], [0, 0, 4], [3, 1, 0]]) + 0.1
    assert_allclose(model.transitions_, counts / counts.sum(axis=1, keepdims=True))


@parametrize_taggers
def test_unknown_words_are_tagged_by_suffix(create_tagger):
    model = create_tagger().fit(*synthetic_language.make_tagged_sentences(100))
    assert model.predict([["the", "zyxic", "qwum", "vvved", "."]]) == [
        ["DET", "ADJ", "NOUN", "VERB", "PUNCT"]
    ]


@parametrize_taggers
def test_fit_and_score_accept_partial_tags(create_tagger):
    words, tags = synthetic_language.make_tagged_sentences(300)
    missing_markers = [None, float("nan"), ""]

    def mask_tag(tag, sentence_index, position):
        if (position + sentence_index) % 3 == 0:
            return tag
        return missing_markers[sentence_index % 3] if position % 2 else {tag, "X"}

    partial_tags = [
        [mask_tag(tag, index, position) for position, tag in enumerate(sentence_tags)]
        for index, sentence_tags in enumerate(tags)
    ]
    model = create_tagger().fit(words, partial_tags)
    assert model.score(*synthetic_language.make_tagged_sentences(100, 1)) > 0.97
    sentence = [["the", "balum", "baled"]]
    assert model.score(sentence, [["DET", None, "other"]]) == 0.5
    assert model.score(sentence, [[{"DET", "X"}, None, None]]) == 1


@parametrize_taggers
def test_sample_weight_resolves_conflicting_tags(create_tagger):
    words = [["a", "b"]] * 60
    tags = [["x", "y"]] * 50 + [["y", "x"]] * 10
    assert create_tagger().fit(words, tags).predict(words[:1]) == tags[:1]
    assert create_tagger().fit(words, tags, [0.02] * 50 + [1] * 10).predict(words[:1]) == tags[-1:]


def test_sentences_with_zero_weight_are_excluded():
    words, tags = synthetic_language.make_tagged_sentences(30)
    weighted_model = Tagger(random_state=0).fit(words, tags, [1] * 20 + [0] * 10)
    assert_array_equal(
        weighted_model.coef_, Tagger(random_state=0).fit(words[:20], tags[:20]).coef_
    )


@parametrize_taggers
def test_corpus_concatenated_into_one_sentence_is_fitted(create_tagger):
    words, tags = (
        [list(chain(*token_lists))]
        for token_lists in synthetic_language.make_tagged_sentences(3000)
    )
    assert create_tagger().fit(words, tags).score(words, tags) > 0.99


@parametrize_taggers
@pytest.mark.parametrize(
    ("tags", "message"),
    [
        ([["x", "y"]], r"sentences has 2 sentence\(s\) and tags has 1"),
        ([["x", "y"], ["x", "y"]], r"sentences\[1\] has 1 item\(s\) and tags\[1\] has 2"),
        ([["x", "x"], [None]], "only the tag 'x'"),
        ([["x", 1], ["x"]], "both strings and numbers"),
        ([["x", set()], ["y"]], r"tags\[0\] contains frozenset"),
        ([["x", 0.5], ["y"]], r"tags\[0\] contains 0.5"),
        (["xy", "x"], r"tags\[0\] is the string"),
    ],
)
def test_invalid_tags_are_rejected(create_tagger, tags, message):
    with pytest.raises((TypeError, ValueError), match=message):
        create_tagger().fit([["a", "b"], ["c"]], tags)


@pytest.mark.parametrize(
    ("treebank", "n_sentences", "min_accuracy"),
    [
        ("en_ewt", None, 0.942),
        ("fr_sequoia", None, 0.967),
        ("wo_wtb", None, 0.921),
        ("wo_wtb", 100, 0.782),
    ],
)
def test_accuracy_on_treebanks(public_data, treebank, n_sentences, min_accuracy):
    words, tags = corpora.load_tagged_corpus(treebank, "train")
    model = Tagger(random_state=0).fit(words[:n_sentences], tags[:n_sentences])
    assert model.score(*corpora.load_tagged_corpus(treebank, "test")) >= min_accuracy
