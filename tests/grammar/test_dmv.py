import random
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from clfast import _core
from clfast._nlp.sentences import Sentences
from clfast.grammar import DMV, attachment_scores
from tests.reference import grammar as reference

#: For each head tag and direction: the probability of a first dependent, the probability of each
#: further dependent, and the dependents' tags.
TRUE_GRAMMAR = {
    "V": [(0.8, 0, "N"), (0.7, 0, "M")],
    "N": [(0.6, 0, "D"), (0.3, 0.2, "A")],
    "M": [(0.5, 0, "E"), (0.3, 0, "BC")],
}


@dataclass(eq=False)
class Word:
    tag: str
    head: Word | None


def generate_phrase(generator, tag="V", head=None):
    """Return the words of a phrase drawn from `TRUE_GRAMMAR`, in sentence order."""
    word = Word(tag, head)
    left_phrases = []
    right_phrases = []
    rules = TRUE_GRAMMAR.get(tag, [(0, 0, "")] * 2)
    for phrases, rule in zip([left_phrases, right_phrases], rules, strict=True):
        first_probability, next_probability, dependent_tags = rule
        while generator.random() < (next_probability if phrases else first_probability):
            phrases.append(generate_phrase(generator, generator.choice(dependent_tags), word))
    return list(chain(*reversed(left_phrases), [word], *right_phrases))


def generate_treebank(n_sentences, seed):
    """Return the tags and the heads of each sentence."""
    generator = random.Random(seed)
    sentences = [generate_phrase(generator) for _ in range(n_sentences)]
    tags = [[word.tag for word in words] for words in sentences]
    heads = [[[None, *words].index(word.head) for word in words] for words in sentences]
    return tags, heads


def tag_sequences(max_length):
    return st.lists(
        st.lists(st.sampled_from("ABC"), min_size=1, max_size=max_length), min_size=1, max_size=3
    )


@given(tag_sequences(4), st.integers(0, 99), st.booleans())
def test_chart_matches_enumeration(tags, seed, is_harmonic):
    encoded = Sentences.from_iterable(tags)
    generator = np.random.default_rng(seed)
    n_tags = len(encoded.words)
    sentences = encoded.split_by_sentence(encoded.ids.tolist())
    probabilities = {
        "root": generator.random(n_tags),
        "attachment": generator.random((n_tags, 2, n_tags)),
        "decision": generator.random((n_tags, 2, 2, 2)),
    }
    model = list(probabilities.values())
    context = _core.CallContext()
    counts = _core.compute_dmv_counts(context, encoded.kernel_arrays, probabilities, 9, is_harmonic)
    actual_counts = [counts.root_counts, counts.attachment_counts, counts.decision_counts]
    expected_counts, log_likelihoods = reference.compute_dmv_counts(model, sentences, is_harmonic)
    for actual, expected in zip(actual_counts, expected_counts, strict=True):
        assert_allclose(actual, expected, atol=1e-12)
    assert_allclose(counts.log_likelihoods, log_likelihoods, atol=1e-12)
    predicted = _core.predict_dmv_heads(context, encoded.kernel_arrays, probabilities, 9).tolist()
    for tag_ids, heads in zip(sentences, encoded.split_by_sentence(predicted), strict=True):
        tree_probabilities = {
            tree: reference.compute_dmv_probability(model, tag_ids, tree)
            for tree in reference.enumerate_projective_trees(len(tag_ids))
        }
        assert_allclose(tree_probabilities[tuple(heads)], max(tree_probabilities.values()))


@given(tag_sequences(30))
def test_em_log_likelihood_is_non_decreasing(tags):
    log_likelihoods = DMV(max_iter=10, tol=0).fit(tags).log_likelihoods_
    assert len(log_likelihoods) == 10
    assert (np.diff(log_likelihoods) > -1e-9).all()


def test_dmv_recovers_true_grammar():
    model = DMV().fit(generate_treebank(3000, 0)[0])
    assert model.score(*generate_treebank(500, 1)) > 0.95
    verb = model.tags_.index("V")
    noun = model.tags_.index("N")
    assert_allclose([model.root_[verb], model.attach_[verb, 0, noun]], 1, atol=0.02)
    assert_allclose(1 - model.stop_[[verb, verb, noun], [0, 1, 0], 0], [0.8, 0.7, 0.6], atol=0.05)


def test_ignored_unknown_and_unparsed_words_have_heads():
    assert DMV(max_length=2).fit([["N", "V"], ["N", "V", "M"]]).n_skipped_ == 1
    model = DMV().fit(generate_treebank(500, 0)[0]).set_params(max_length=4)
    tags = [
        ["PUNCT", "N", "PUNCT", "V", "M"],
        ["PUNCT"] * 2,
        [],
        ["N", "V", "new"],
        ["PUNCT", *"NVNNN"],
    ]
    with pytest.warns(UserWarning, match="1 of 5 sentence"):
        heads = model.predict(tags)
    assert heads == [[4, 4, 4, 0, 4], [0, 1], [], [2, 0, 2], [0, 1, 1, 1, 1, 1]]
    assert model.predict([["PUNCT"]]) == [[0]]
    assert model.score(tags[:1], [[2, 4, 2, 0, 2]]) == pytest.approx(2 / 3)


def test_reversed_arc_counts_only_in_undirected_score():
    scores = attachment_scores([[2, 0, 2, None]], [[0, 1, 2, 1]])
    assert scores == pytest.approx({"directed": 1 / 3, "undirected": 2 / 3})
