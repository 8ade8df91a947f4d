"""Evaluation metrics for constituency and dependency parses."""

import reprlib
from collections import Counter
from collections.abc import Iterable, Sequence

from clfast._nlp.parse_tree import Tree
from clfast._nlp.sentences import as_ordered_iterable, check_sentence_counts
from clfast._utils.param_validation import NONE, IntegerRange
from clfast.grammar._treebank import check_trees, normalize_tree

#: For each sentence, the 1-based head of each word, 0 for the root, or None if it is unannotated.
type HeadsLike = Iterable[Sequence[int | None]]
#: (label, start, end).
type _Bracket = tuple[str, int, int]

#: The DELETE_LABEL entries of EVALB's COLLINS.prm, plus the equivalents of TOP in other treebanks
#: and the punctuation tag of Universal Dependencies. `normalize_tree` deletes -NONE-.
_DELETED_LABELS = frozenset(["TOP", ",", ":", "``", "''", ".", "", "ROOT", "PUNCT"])
#: The EQ_LABEL entry of COLLINS.prm.
_EQUIVALENT_LABELS = {"PRT": "ADVP"}


def bracket_scores(
    gold: Iterable[Tree], predicted: Iterable[Tree], *, max_length: int | None = None
) -> dict[str, float]:
    """Score constituency trees by the rules of EVALB's `COLLINS.prm`.

    Function tags, empty elements, punctuation and a root labelled `TOP`, `ROOT` or nothing are
    deleted, and `PRT` equals `ADVP`. Punctuation is identified by its gold tag, so a sentence in
    which it is mistagged is scored, whereas EVALB excludes it.

    Parameters
    ----------
    gold, predicted : iterable of Tree
        The reference and the predicted tree of each sentence.
    max_length : int or None, default=None
        Score only the sentences of at most this many words, punctuation included. EVALB's second
        summary uses 40.

    Returns
    -------
    scores : dict
        Labelled bracket `precision`, `recall` and `f1`; `exact`, the fraction of sentences whose
        brackets all match; and `tags`, the tagging accuracy. Each is 0 if its denominator is 0.
    """
    (NONE | IntegerRange(1)).check("max_length", max_length)
    gold = list(as_ordered_iterable(gold, "gold"))
    predicted = list(as_ordered_iterable(predicted, "predicted"))
    check_sentence_counts(gold=gold, predicted=predicted)
    if not gold:
        raise ValueError("gold and predicted contain no trees; each must contain at least 1")
    check_trees(gold, "gold", ValueError)
    check_trees(predicted, "predicted", ValueError)
    totals: Counter[str] = Counter()
    for index, (gold_tree, predicted_tree) in enumerate(zip(gold, predicted, strict=True)):
        gold_tags = [tag for _, tag in gold_tree.tagged()]
        predicted_tags = [tag for _, tag in predicted_tree.tagged()]
        if len(gold_tags) != len(predicted_tags):
            raise ValueError(
                f"gold[{index}] has {len(gold_tags)} word(s) and predicted[{index}] has "
                f"{len(predicted_tags)}; they must match"
            )
        tag_matches = [
            _normalize_label(gold_tag) == _normalize_label(predicted_tag)
            for gold_tag, predicted_tag in zip(gold_tags, predicted_tags, strict=True)
            if gold_tag not in _DELETED_LABELS
        ]
        # EVALB also skips a sentence in which all words are deleted.
        if not tag_matches or (max_length is not None and len(gold_tags) > max_length):
            continue
        gold_brackets = _count_brackets(gold_tree, gold_tags)
        predicted_brackets = _count_brackets(predicted_tree, gold_tags)
        totals.update(
            gold=gold_brackets.total(),
            predicted=predicted_brackets.total(),
            matched=(gold_brackets & predicted_brackets).total(),
            sentences=1,
            exact_matches=gold_brackets == predicted_brackets,
            words=len(tag_matches),
            correct_tags=sum(tag_matches),
        )
    return {
        "precision": _divide_or_zero(totals["matched"], totals["predicted"]),
        "recall": _divide_or_zero(totals["matched"], totals["gold"]),
        "f1": _divide_or_zero(2 * totals["matched"], totals["predicted"] + totals["gold"]),
        "exact": _divide_or_zero(totals["exact_matches"], totals["sentences"]),
        "tags": _divide_or_zero(totals["correct_tags"], totals["words"]),
    }


def _divide_or_zero(numerator: int, denominator: int) -> float:
    return numerator / denominator if denominator else 0.0


def _normalize_label(label: str) -> str:
    return _EQUIVALENT_LABELS.get(label, label)


def _count_brackets(tree: Tree, gold_tags: list[str]) -> Counter[_Bracket]:
    """Count the non-empty brackets. Words whose gold tag is deleted have the width 0."""
    brackets: list[_Bracket] = []
    remaining_tags = iter(gold_tags)
    position = 0

    def visit_word(*_: str) -> int:
        nonlocal position
        width = next(remaining_tags) not in _DELETED_LABELS
        position += width
        return width

    def visit_phrase(label: str, child_widths: list[int]) -> int:
        width = sum(child_widths)
        if width and label not in _DELETED_LABELS:
            brackets.append((_normalize_label(label), position - width, position))
        return width

    (normalize_tree(tree) or Tree("")).fold(visit_word, visit_phrase)
    return Counter(brackets)


def attachment_scores(gold: HeadsLike, predicted: HeadsLike) -> dict[str, float]:
    """Compute the directed and undirected attachment accuracy of dependency trees.

    Parameters
    ----------
    gold, predicted : iterable of list of int or None
        For each sentence, the 1-based head of each word, or 0 for the root. Words whose gold head
        is None are not scored.

    Returns
    -------
    scores : dict
        `directed` is the fraction of words whose predicted head is correct. `undirected` also
        accepts a predicted head that is a gold dependent of the word.
    """
    gold = list(as_ordered_iterable(gold, "gold"))
    predicted = list(as_ordered_iterable(predicted, "predicted"))
    check_sentence_counts(gold=gold, predicted=predicted)
    n_directed = 0
    n_undirected = 0
    n_scored = 0
    for index, (gold_heads, predicted_heads) in enumerate(zip(gold, predicted, strict=True)):
        is_position = IntegerRange(0, len(gold_heads)).accepts
        if len(gold_heads) != len(predicted_heads) or not all(
            head is None or is_position(head) for head in [*gold_heads, *predicted_heads]
        ):
            raise ValueError(
                f"gold[{index}] is {reprlib.repr(gold_heads)} and predicted[{index}] is "
                f"{reprlib.repr(predicted_heads)}; both must have {len(gold_heads)} head(s), each "
                f"None or an integer in [0, {len(gold_heads)}]"
            )
        head_pairs = zip(gold_heads, predicted_heads, strict=True)
        for position, (gold_head, predicted_head) in enumerate(head_pairs, 1):
            if gold_head is None:
                continue
            n_scored += 1
            if gold_head == predicted_head:
                n_directed += 1
                n_undirected += 1
            elif predicted_head and gold_heads[predicted_head - 1] == position:
                n_undirected += 1
    if not n_scored:
        raise ValueError("gold has no word with a head; at least 1 is required")
    return {"directed": n_directed / n_scored, "undirected": n_undirected / n_scored}
