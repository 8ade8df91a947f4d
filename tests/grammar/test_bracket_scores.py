"""Tests of each rule of EVALB's COLLINS.prm."""

from pathlib import Path

import pytest

from clfast.grammar import bracket_scores
from clfast.io._lines import TextFile
from clfast.io._penn_treebank import parse_trees

PERFECT_SCORES = dict.fromkeys(["precision", "recall", "f1", "exact", "tags"], 1)


def score_trees(gold, predicted, **options):
    trees = [parse_trees(TextFile(Path("trees"), [text])) for text in (gold, predicted)]
    return bracket_scores(*trees, **options)


@pytest.mark.parametrize(
    ("gold", "predicted"),
    [
        ("(VP (V gave) (PRT (RP up)))", "(VP (V gave) (ADVP (RP up)))"),
        ("(VP (V gave) (ADVP-DIR (RP up)))", "(VP (V gave) (PRT (RP up)))"),
        ("(TOP (S (V go)))", "(S (V go))"),
        ("(S (NP=2 (N a)) (NP-SBJ-1 (N b)))", "(S (NP (N a)) (NP (N b)))"),
        ("(S (V said) (SBAR (-NONE- 0) (S (-NONE- *T*))))", "(S (V said))"),
        *(
            (f"(S (NP (N a)) (X ({tag} x)))", "(S (NP (N a) (N x)))")
            for tag in [",", ":", "``", "''", "."]
        ),
    ],
)
def test_equivalent_trees_score_perfectly(gold, predicted):
    assert score_trees(gold, predicted) == PERFECT_SCORES


def test_bracket_tags_are_not_punctuation():
    scores = score_trees("(S (NP (N a)) (-RRB- -RRB-))", "(S (NP (N a) (N -RRB-)))")
    assert (scores["f1"], scores["tags"]) == (0.5, 0.5)


def test_duplicate_brackets_match_one_to_one():
    scores = score_trees("(NP (NP (NP (N a))))", "(NP (NP (N a)))")
    assert (scores["precision"], scores["recall"]) == (1, 2 / 3)


def test_sentence_of_only_punctuation_is_not_an_exact_match():
    assert score_trees("(S (. .)) (S (N a))", "(S (. .)) (NP (N a))")["exact"] == 0


def test_max_length_counts_punctuation_but_not_empty_elements():
    gold = "(S (-NONE- *) (N a) (N b)) (S (N a) (N b) (. .))"
    predicted = "(S (N a) (N b)) (NP (N a) (N b) (. .))"
    assert score_trees(gold, predicted, max_length=2) == PERFECT_SCORES
    assert score_trees(gold, predicted, max_length=3)["f1"] == 0.5
    with pytest.raises(ValueError, match="max_length is 0"):
        score_trees(gold, predicted, max_length=0)
