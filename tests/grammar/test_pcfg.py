import math
from itertools import chain

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from benches import corpora
from clfast import _core
from clfast._nlp.sentences import Sentences
from clfast.grammar import PCFG, Tree, bracket_scores
from clfast.io._lines import TextFile
from clfast.io._penn_treebank import parse_trees
from tests import synthetic_language
from tests.reference.grammar import enumerate_derivations

CONTEXT = _core.CallContext()


def parse_brackets(text):
    return parse_trees(TextFile("text", [text]))


def get_rule_probabilities(model):
    symbols = [*model.symbols_, ""]
    rules = (
        "{} > {} {}".format(*(symbols[index] for index in rule)).strip() for rule in model.rules_
    )
    return dict(zip(rules, model.probabilities_.round(9).tolist(), strict=True))


@given(st.integers(0, 10**6), st.lists(st.integers(0, 4), min_size=1, max_size=3))
def test_charts_match_enumeration(simd_level, seed, lengths):
    generator = np.random.default_rng(seed)
    n_tags = 2
    n_symbols = 5
    binary_rules = np.unique(generator.integers([n_tags, 0, 0], n_symbols, (7, 3)), axis=0)
    unary_rules = np.array([[2, 3, 5], [3, 4, 5], [2, 4, 5], [4, 0, 5], [3, 1, 5]])
    rules = np.vstack([binary_rules, unary_rules[generator.random(5) < 0.6]]).astype(np.uint32)
    probabilities = generator.random(len(rules))
    probabilities /= np.bincount(rules[:, 0], probabilities)[rules[:, 0]]
    encoded = Sentences.from_iterable(
        [list(map(str, generator.integers(3, size=length))) for length in lengths]
    )
    shape = len(encoded.words), n_tags
    emissions = generator.random(shape) * (generator.random(shape) < 0.8)
    grammar = _core.Grammar(CONTEXT, rules, probabilities, n_tags, n_symbols)
    actual = grammar.compute_expected_counts(CONTEXT, encoded.kernel_arrays, emissions, 10)
    rule_residuals = actual.rule_counts
    emission_residuals = actual.emission_counts
    parses = grammar.parse_sentences(CONTEXT, encoded.kernel_arrays, emissions, 10)
    weighted_rules = list(zip(rules, probabilities, strict=True))
    for word_ids, log_likelihood, nodes, log_probability in zip(
        encoded.split_by_sentence(encoded.ids),
        actual.log_likelihoods,
        parses.trees,
        parses.log_probabilities,
        strict=True,
    ):
        trees = enumerate_derivations(
            weighted_rules, n_symbols, emissions[word_ids], n_tags, 0, len(word_ids)
        )
        tree_probabilities = [probability for probability, _, _ in trees]
        likelihood = sum(tree_probabilities)
        if not likelihood:
            assert (log_likelihood, nodes, log_probability) == (-np.inf, [], -np.inf)
            continue
        max_probability = max(tree_probabilities)
        assert_allclose(
            [log_likelihood, log_probability], np.log([likelihood, max_probability]), atol=1e-5
        )
        matching_probabilities = [
            probability
            for probability, rule_indices, tags in trees
            if rules[rule_indices, 0].tolist()
            == [symbol for symbol in nodes[::2] if symbol >= n_tags]
            and tags == [symbol for symbol in nodes[::2] if symbol < n_tags]
        ]
        assert max(matching_probabilities) > max_probability * (1 - 1e-5)
        for probability, rule_indices, tags in trees:
            np.add.at(rule_residuals, rule_indices, -probability / likelihood)
            np.add.at(emission_residuals, (word_ids, tags), -probability / likelihood)
    assert_allclose([*rule_residuals, *emission_residuals.ravel()], 0, atol=1e-9)


@pytest.mark.parametrize("n_words", [1, 17, 40, 300])
def test_long_sentences_with_unary_cycles_match_closed_form(simd_level, n_words):
    """S -> S S | S | tag has Catalan(n_words - 1) binary trees, with unary cycles at each S."""
    rules = np.array([[1, 1, 1], [1, 1, 2], [1, 0, 2]], np.uint32)
    grammar = _core.Grammar(CONTEXT, rules, np.array([1e-3, 0.2, 0.799]), 1, 2)
    encoded = Sentences.from_iterable([["a"] * n_words])
    emissions = np.array([[1e-6]])
    actual = grammar.compute_expected_counts(CONTEXT, encoded.kernel_arrays, emissions, 300)
    [log_likelihood] = actual.log_likelihoods
    max_log_probability = (n_words - 1) * math.log(1e-3) + n_words * math.log(0.799e-6)
    n_trees = math.comb(2 * n_words - 2, n_words - 1) // n_words
    n_nodes = 2 * n_words - 1
    assert_allclose(
        log_likelihood, max_log_probability + math.log(n_trees) - n_nodes * math.log(0.8)
    )
    assert_allclose(actual.rule_counts, [n_words - 1, n_nodes / 4, n_words], atol=1e-7)
    assert_allclose(actual.emission_counts, [[n_words]], atol=1e-7)
    parses = grammar.parse_sentences(CONTEXT, encoded.kernel_arrays, emissions, 300)
    assert_allclose(parses.log_probabilities[0], max_log_probability, 1e-5)


@given(st.integers(0, 99), st.sampled_from([0, 1, 5]))
def test_inside_outside_objective_is_non_decreasing(seed, n_trees):
    trees = synthetic_language.make_trees(15, seed)
    model = PCFG(max_iter=6, tol=0, n_tags=4, n_phrases=3, random_state=seed, unlabelled_weight=0.5)
    objectives = model.fit([*trees[:n_trees], *(tree.words() for tree in trees)]).objectives_
    assert len(objectives) == 6
    assert (np.diff(objectives) > -1e-7).all()
    assert objectives[-1] > objectives[0]


def test_inside_outside_learns_center_embedding():
    sentences = [["a"] * n + ["b"] * n for n in (1, 1, 1, 2, 2, 3, 4)] * 10
    models = (PCFG(n_tags=2, n_phrases=4, max_iter=200, random_state=seed) for seed in range(8))
    best_model = max(
        (model.fit(sentences) for model in models), key=lambda model: model.objectives_[-1]
    )
    _, (grammatical, ungrammatical) = best_model.parse([list("aaaaabbbbb"), list("aaaabbbbbb")])
    assert grammatical > -6 > -9 > ungrammatical


def test_rules_have_parent_annotation_and_markovization():
    trees = parse_brackets("(S-1 (NP-SBJ (D a) (J b) (J c) (N d)) (VP (V e) (NP (-NONE- *))))")
    assert get_rule_probabilities(PCFG().fit(trees)) == {
        "@start > S": 1,
        "S > NP^S VP^S": 1,
        "NP^S > D @NP^S[D]": 1,
        "@NP^S[D] > J @NP^S[J]": 1,
        "@NP^S[J] > J N": 1,
        "VP^S > V": 1,
    }
    assert (
        get_rule_probabilities(PCFG(vertical=1, horizontal=None).fit(trees))["@NP[D J] > J N"] == 1
    )
    assert get_rule_probabilities(PCFG(vertical=1, horizontal=0).fit(trees))["@NP[] > J N"] == 0.5
    [predicted] = PCFG().fit(trees).predict([list("abcde")])
    assert str(predicted) == "(S (NP (D a) (J b) (J c) (N d)) (VP (V e)))"


def test_source_counts_are_added_with_source_weight():
    target = parse_brackets("(S (A a) (B b))")
    source = parse_brackets("(S (B b) (A a))" * 15 + "(S (A a) (B b))" * 5)
    rules = get_rule_probabilities(PCFG(source_weight=0.2).fit(target, source=source))
    assert (rules["S > A B"], rules["S > B A"]) == (0.4, 0.6)


def test_unparsed_sentences_have_flat_trees():
    model = PCFG(max_length=8).fit(synthetic_language.make_trees(100))
    sentences = [["a", "(", "baled", "."], ["the"] * 9, ["."], []]
    with pytest.warns(
        UserWarning, match=r"2 of 4 .* 1 with more than 8 words, and 1 with no parse"
    ):
        trees = model.predict(sentences)
    assert [tree.words() for tree in trees] == sentences
    assert trees[1:] == parse_brackets(f"(ROOT {'(DET the)' * 9}) (ROOT (PUNCT .)) (ROOT)")
    assert np.isinf(model.parse(sentences)[1]).tolist() == [False, True, True, True]


def test_brackets_are_scored_without_punctuation_and_roots():
    gold = parse_brackets(
        "(ROOT (S (NP-SBJ (NP (N a))) (VP (V b) (NP (N c)) (NP (-NONE- *))) (. .)))"
    )
    predicted = parse_brackets("( (S (NP (N a)) (VP (N b)) (NP (N c) (. .))))")
    expected = {"precision": 3 / 4, "recall": 3 / 5, "f1": 2 / 3, "exact": 0, "tags": 2 / 3}
    assert bracket_scores(gold, predicted) == pytest.approx(expected)
    with pytest.raises(ValueError, match=r"gold\[0\] has 4 word"):
        bracket_scores(gold, [Tree("N", ("a",))])


@pytest.mark.filterwarnings("ignore:.*flat tree")
def test_annotation_and_count_merging_improve_f1_on_gum(public_data):
    train_trees = corpora.load_gum("train")
    test_trees = corpora.load_gum("test")["news"]
    source_trees = list(chain(*(trees for genre, trees in train_trees.items() if genre != "news")))
    merged_f1 = PCFG().fit(train_trees["news"][:100], source=source_trees).score(test_trees)
    assert merged_f1 > PCFG().fit(train_trees["news"][:100]).score(test_trees) + 0.03
    assert (
        merged_f1
        > PCFG(vertical=1, horizontal=None)
        .fit(source_trees + train_trees["news"])
        .score(test_trees)
        + 0.02
    )
