import numpy as np
import pytest

from benches.text_sets import load_text_dataset
from clfast import TextClassifier
from clfast.active import TextAdviser
from tests.synthetic_data import make_noisy_topics, make_topics


@pytest.mark.parametrize("labelled", [[], [0, 3, 6]])
def test_suggestions_are_diverse_before_two_classes(labelled):
    texts, labels = make_topics(300)
    y = [labels[row] if row in labelled else None for row in range(300)]
    rows = TextAdviser(texts).suggest(y, 6).rows
    assert {"dogs", "fish"} <= {labels[row] for row in rows}
    assert len({*rows, *labelled}) == 6 + len(labelled)


def test_suggestions_omit_blank_duplicate_and_excluded_texts():
    texts = ["cat", " cat", "dog  bark", "dog bark", "", "\n", "fish", "bird", "bird", "?!"]
    y = [None, "c", *[None] * 8]
    adviser = TextAdviser(texts)
    assert sorted(adviser.suggest(y, 20, exclude=[8]).rows) == [2, 6, 9]
    assert adviser.suggest(["x"] * 10, 1).rows == []


def test_selection_rule_depends_on_label_count():
    texts, labels = make_noisy_topics(900)
    adviser = TextAdviser(texts)
    y = [None] * 900
    rules = []
    for round_index in range(7):
        suggestions = adviser.suggest(y, 20)
        rules.append(set(suggestions.chosen_by))
        for row in suggestions.rows:
            assert y[row] is None
            y[row] = "dogs" if labels[row] == "fish" and round_index < 4 else labels[row]
        assert len(adviser.guess(y, [0])[0]) == (2 if round_index < 4 else 3)
    assert (rules[0], rules[-1]) == ({"cluster"}, {"uncertain cluster", "uncertain row"})
    assert adviser.estimate(y).accuracy > 0.4


def test_large_pool_is_sampled_and_accepts_any_label(monkeypatch):
    monkeypatch.setattr("clfast.active._text_selection.MAX_GRAPH_SAMPLES", 100)
    texts, labels = make_topics(900)
    adviser = TextAdviser(texts)
    assert len(set(adviser.suggest([None] * 900, 5).rows)) == 5
    assert len(set(adviser.suggest([None] * 900, 400).rows)) == 400
    guesses = adviser.guess([*[None] * 891, *labels[-9:]], range(90))
    assert np.mean([guess[0] for guess in guesses] == np.array(labels[:90])) > 0.95


def test_accuracy_on_newsgroups_after_two_batches(public_data):
    news = load_text_dataset("20 Newsgroups")
    accuracies = []
    for seed in 100, 101, 102:
        adviser = TextAdviser(news.texts, random_state=seed)
        rows = []
        for _ in range(2):
            rows += adviser.suggest(news.select_labels(rows), 20).rows
        model = TextClassifier(calibrate=False, random_state=0).fit(
            news.texts, news.select_labels(rows)
        )
        accuracies.append(model.score(news.test_texts, news.test_labels))
    assert np.mean(accuracies) > 0.68
