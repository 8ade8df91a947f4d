from itertools import chain

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from benches import corpora
from clfast.alignment import Aligner, alignment_error_rate, symmetrize
from tests import synthetic_language
from tests.reference import alignment as reference

parametrize_model_types = pytest.mark.parametrize("model_type", ["ibm1", "diagonal", "hmm"])
LINKS = st.sets(st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=8)


def sentence_pairs(source_words, target_words, max_length, max_pairs):
    source, target = (
        st.lists(st.sampled_from(words), min_size=1, max_size=max_length)
        for words in (source_words, target_words)
    )
    return st.lists(st.tuples(source, target), min_size=1, max_size=max_pairs)


def assert_matches_reference(model, bitext):
    log_likelihoods, posteriors = reference.fit_aligner(model.fit(*bitext), bitext)
    assert_allclose(model.log_likelihoods_, log_likelihoods, rtol=1e-4, atol=1e-4)
    links = model.set_params(threshold=1e-9)._compute_links(*bitext)
    link_probabilities = iter(links.probabilities)
    for pair_links, (forward, reverse) in zip(links.to_lists(), posteriors, strict=True):
        actual = np.zeros_like(forward)
        for link in pair_links:
            actual[link] = next(link_probabilities)
        assert_allclose(actual, np.sqrt(forward * reverse), atol=2e-3)
    for direction, method in enumerate(["forward", "reverse"]):
        alignments = model.set_params(symmetrize=method).align(*bitext)
        for pair_links, (forward, reverse) in zip(alignments, posteriors, strict=True):
            aligned_positions = {link[1 - direction]: link[direction] for link in pair_links}
            for position, row in enumerate(forward.T if direction == 0 else reverse):
                # The last probability is that of the null link.
                probabilities = [*row, 1 - row.sum()]
                assert (
                    probabilities[aligned_positions.get(position, -1)] > max(probabilities) - 5e-3
                )


@parametrize_model_types
@given(
    pairs=sentence_pairs("abcx", "pqrx", max_length=3, max_pairs=3),
    agreement=st.booleans(),
    null_probability=st.floats(0.05, 0.5),
)
def test_aligner_matches_enumeration(simd_level, model_type, pairs, agreement, null_probability):
    model = Aligner(
        model_type, agreement=agreement, n_iter=2, alpha=0.1, null_probability=null_probability
    )
    assert_matches_reference(model, list(zip(*pairs, strict=True)))


@pytest.mark.parametrize("model_type", ["ibm1", "diagonal"])
def test_long_sentences_match_reference(simd_level, model_type):
    source, _, target, *_ = synthetic_language.make_parallel_corpus(12)
    bitext = [
        [list(chain(*sentences[start : start + 4])) for start in range(9)]
        for sentences in (source, target)
    ]
    assert_matches_reference(Aligner(model_type, alpha=0.1), bitext)


def test_long_jumps_match_enumeration(simd_level, monkeypatch):
    """With a source of 20 words, only the forward direction can be enumerated."""
    source = [list("abcdefghijklmnopqrst"), list("tsab")]
    target = [list("AS"), list("SB")]
    model = Aligner(agreement=False, alpha=0.1, twin_count=0, n_iter=3)
    compute_posteriors = reference.compute_posteriors

    def enumerate_forward_only(model_type, emissions, *args):
        is_reverse = emissions.shape[1] == 2
        return compute_posteriors("ibm1" if is_reverse else model_type, emissions, *args)

    monkeypatch.setattr(reference, "compute_posteriors", enumerate_forward_only)
    expected, _ = reference.fit_aligner(model.fit(source, target), [source, target])
    assert_allclose(model.log_likelihoods_[:, 0], expected[:, 0], rtol=1e-4)


@parametrize_model_types
@given(sentence_pairs("abcdef", "pqrstu", max_length=30, max_pairs=8))
def test_em_log_likelihood_is_non_decreasing(model_type, pairs):
    model = Aligner(model_type, agreement=False, alpha=0, twin_count=0, n_iter=8)
    log_likelihoods = model.fit(*zip(*pairs, strict=True)).log_likelihoods_[-8:]
    assert (np.diff(log_likelihoods, axis=0) >= 1e-5 * log_likelihoods[1:] - 1e-4).all()


@given(LINKS, LINKS)
def test_symmetrize_matches_reference(forward, reverse):
    expected = {
        "forward": sorted(forward),
        "reverse": sorted(reverse),
        "union": sorted(forward | reverse),
        "intersection": sorted(forward & reverse),
        "grow-diag": reference.symmetrize_grow_diag(forward, reverse, 3),
        "grow-diag-final": reference.symmetrize_grow_diag(forward, reverse, 1),
        "grow-diag-final-and": reference.symmetrize_grow_diag(forward, reverse, 2),
    }
    assert {method: symmetrize([forward], [reverse], method)[0] for method in expected} == expected


def test_error_rate_is_pooled_over_pairs():
    predicted = [[(0, 0), (1, 1), (2, 2)], []]
    sure = [[(0, 0), (1, 2)], [(0, 0)]]
    assert alignment_error_rate(predicted, sure, [[(1, 1)], []]) == pytest.approx(1 - 3 / 6)
    assert alignment_error_rate(predicted, sure) == pytest.approx(1 - 2 / 6)
    for invalid_links in (
        [[(0, -1)], []],
        [[(0, 1, 2)], []],
        [["0-1"], []],
        [[(0.5, 1)], []],
        [(0, 1), (1, 1)],
    ):
        with pytest.raises(ValueError, match=r"a list of \(i, j\)"):
            alignment_error_rate(invalid_links, sure)


def test_aligner_recovers_true_links_in_training_and_unseen_pairs():
    source, _, target, _, links = synthetic_language.make_parallel_corpus(2000)
    test_source, _, test_target, _, test_links = synthetic_language.make_parallel_corpus(100, 1)
    model = Aligner().fit(source, target)
    assert model.score(source, target, links) > 0.99
    assert model.score(test_source, test_target, test_links) > 0.99
    assert next(iter(model.translations("The"))) == "the".translate(
        synthetic_language.TRANSLITERATION
    )
    assert model.translations("unseen") == {}
    assert model.align([["Zed", "1999"]], [["1999", "zed"]]) == [[(0, 1), (1, 0)]]


def test_identical_word_in_another_pair_does_not_change_probabilities():
    source = [["the", "house"], ["the", "book"]] * 5
    target = [["das", "Haus"], ["das", "Buch"]] * 5
    model = Aligner(threshold=1e-6).fit(source, target)
    expected = model._compute_links([["the", "gift"]], [["das", "Haus"]]).probabilities
    links = model._compute_links([["the", "gift"], ["poison"]], [["das", "Haus"], ["Gift"]])
    assert links.probabilities[: len(expected)].tolist() == expected.tolist()


@parametrize_model_types
def test_skipped_pairs_have_empty_links_at_their_indices(model_type):
    source, _, target, *_ = synthetic_language.make_parallel_corpus(50)
    model = Aligner(model_type).fit(source, target)
    bitext = [[], ["a"], ["a"] * 1100, *source], [["b"], [], ["b"] * 1100, *target]
    with pytest.warns(
        UserWarning, match=r"1 pair\(s\) have a sentence of more than max_length=500"
    ):
        assert model.align(*bitext) == [[], [], [], *model.align(source, target)]
    assert model.fit(*bitext).n_skipped_ == 3
    model.set_params(max_length=1100, n_iter=1).fit(*bitext)
    assert np.isfinite(model.log_likelihoods_).all()


def test_error_rate_on_hansards(public_data):
    source, target, sure, possible = corpora.load_hansards(20_000)
    assert Aligner().fit(source, target).score(source[:447], target[:447], sure, possible) > 0.93
