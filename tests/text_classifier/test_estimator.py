import unicodedata

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benches.text_sets import load_text_dataset
from clfast import TextClassifier
from tests.synthetic_data import TOPICS, make_noisy_topics, make_topics


def fit_classifier(texts, labels, **parameters):
    return TextClassifier(random_state=0, **parameters).fit(texts, labels)


def test_repeated_separable_texts_have_high_confidence():
    model = TextClassifier().fit(["cat purr"] * 10 + ["dog bark"] * 10, ["c"] * 10 + ["d"] * 10)
    assert model.predict(["cat purr", "dog bark"]).tolist() == ["c", "d"]
    assert model.predict_proba(["cat purr", "dog bark"]).diagonal().min() > 0.9


def test_learns_terms_that_occur_only_in_unlabelled_samples():
    texts, labels = make_topics(600)
    labelled_set = ["cat purr", "dog bark", "fish swim"], labels[:3]
    assert fit_classifier(*labelled_set).score(texts, labels) < 0.85
    assert (
        fit_classifier(labelled_set[0] + texts, labelled_set[1] + [None] * 600).score(texts, labels)
        > 0.98
    )


@pytest.mark.parametrize(
    "convert_labels",
    [
        lambda y: ["" if label is None else label for label in y],
        lambda y: [np.nan if label is None else label for label in y],
        lambda y: np.array([label or "" for label in y]),
        lambda y: pd.Series(y),
        lambda y: pd.Series(y, dtype="string"),
        lambda y: pd.Series(y, dtype="category"),
    ],
)
def test_all_unlabelled_markers_are_equivalent(convert_labels):
    texts, labels = make_topics()
    labels[9:] = [None] * 51
    model = fit_classifier(texts, convert_labels(labels))
    assert model.classes_.tolist() == ["cats", "dogs", "fish"]
    assert_array_equal(
        model.predict_proba(texts), fit_classifier(texts, labels).predict_proba(texts)
    )


@pytest.mark.parametrize("labels", [[-1, 0], ["NA", "nan"], ["007", "7"], [False, True]])
def test_predictions_preserve_label_type(labels):
    predicted = (
        fit_classifier(["cat", "dog", "cat dog"], [*labels, None]).predict(["cat", "dog"]).tolist()
    )
    assert predicted == labels
    assert type(predicted[0]) is type(labels[0])


def test_score_skips_unlabelled_samples():
    texts, labels = make_topics(1000)
    labels[20:] = [None] * 980
    assert fit_classifier(texts, labels).score(texts, labels) == 1


@pytest.mark.parametrize("label", [None, "cats", "blank"])
def test_empty_texts_do_not_affect_other_predictions(label):
    texts, labels = make_topics(300)
    model = fit_classifier(
        [*texts, *["", "\n", " "] * 2], [*labels[:12], *[None] * 288, *[label] * 6]
    )
    assert model.score(texts, labels) > 0.98
    assert_allclose(model.predict_proba(["", "unheard of"]).sum(axis=1), 1)


def test_accents_and_unicode_form_are_ignored_by_default():
    model = fit_classifier(["ọ̀rọ̀ ẹ̀kọ́", "ọmọ ilé"], ["a", "b"])
    rows = model.predict_proba(["ẹ̀kọ́", unicodedata.normalize("NFD", "ẹ̀kọ́"), "EKO"])
    assert (rows == rows[0]).all()
    assert rows[0, 0] > 0.6


def test_labelled_texts_without_words_are_rejected():
    with pytest.raises(ValueError, match="hold no words"):
        fit_classifier(["", " ", "some words"], ["a", "b", None])


def test_id_column_is_rejected_as_labels():
    with pytest.raises(ValueError, match="5001 different labels"):
        fit_classifier(["text"] * 5001, range(5001))


def test_accuracy_on_newsgroups_with_40_labels(public_data):
    news = load_text_dataset("20 Newsgroups")
    model = fit_classifier(news.texts, news.sample_labels(40, 100))
    accuracy = model.score(news.test_texts, news.test_labels)
    assert accuracy > 0.68
    assert model.estimate_.low < accuracy < model.estimate_.high
    assert "hockey" in dict(model.explain(label="rec.sport.hockey"))


def test_unequal_priors_are_estimated_on_newsgroups(public_data):
    news = load_text_dataset("Skewed news")
    model = fit_classifier(news.texts, news.sample_labels_per_class(5, 100), calibrate=False)
    class_counts = np.unique(news.labels, return_counts=True)[1]
    assert np.corrcoef(np.log(class_counts), np.log([*model.class_shares_.values()]))[0, 1] > 0.8
    assert model.score(news.test_texts, news.test_labels) > 0.58


def test_user_priors_shift_ambiguous_predictions():
    texts, labels = make_noisy_topics(600)
    partial_labels = labels[:9] + [None] * 591
    predicted_fractions = []
    for cat_prior in (1, 20):
        model = fit_classifier(
            texts, partial_labels, class_shares={"cats": cat_prior, "dogs": 1, "fish": 1}
        )
        predicted_fractions.append(np.mean(model.predict(texts) == "cats"))
    assert model.class_shares_ == pytest.approx({"cats": 20 / 22, "dogs": 1 / 22, "fish": 1 / 22})
    assert predicted_fractions[0] < 0.45 < 0.6 < predicted_fractions[1]
    with pytest.raises(ValueError, match="class_shares is missing 'dogs'"):
        fit_classifier(texts, partial_labels, class_shares={"cats": 1})


@pytest.mark.parametrize("n_labels", [150, 900])
def test_estimate_and_confidence_match_accuracy(n_labels):
    (texts, labels) = make_noisy_topics(900)
    test_set = make_noisy_topics(3000, seed=1)
    model = fit_classifier(texts, labels[:n_labels] + [None] * (900 - n_labels))
    accuracy = model.score(*test_set)
    (_, low, high) = model.estimate_
    assert 0.5 < low < accuracy < high < 0.95
    assert model.predict_proba(test_set[0]).max(axis=1).mean() == pytest.approx(accuracy, abs=0.07)


def test_label_counts_do_not_bias_estimated_priors():
    texts, labels = make_topics(900)
    partial_labels = [
        label if row < (90 if label == "cats" else 6) else None for row, label in enumerate(labels)
    ]
    model = fit_classifier(texts, partial_labels)
    assert model.class_shares_["cats"] == pytest.approx(1 / 3, abs=0.05)
    assert model.score(texts, labels) > 0.99


def test_estimate_is_none_with_one_label_per_class():
    texts, labels = make_topics(900)
    partial_labels = [
        label if row < (90 if label == "cats" else 3) else None for row, label in enumerate(labels)
    ]
    assert fit_classifier(texts, partial_labels).estimate_ is None


def test_class_may_consist_of_one_repeated_text():
    texts, labels = make_topics(200)
    model = fit_classifier(
        ["no comment"] * 300 + texts, [*[None] * 297, *["none"] * 3, *labels[:9], *[None] * 191]
    )
    assert model.score(["no comment", *texts], ["none", *labels]) > 0.99
    assert model.predict(["no comment"]).tolist() == ["none"]


def test_duplicate_texts_do_not_inflate_accuracy_estimate():
    texts, _ = make_noisy_topics(60)
    labels = np.random.default_rng(0).choice(["a", "b"], 60).tolist()
    assert fit_classifier(texts * 50, labels * 50).estimate_.high < 0.8


def fit_on_least_confident_samples(seed):
    texts, labels = make_noisy_topics(1500, seed)
    confidence = fit_classifier(texts, labels[:30] + [None] * 1470).predict_proba(texts).max(axis=1)
    selected_indices = {*range(30), *np.argsort(confidence)[:120].tolist()}
    return fit_classifier(
        texts, [label if row in selected_indices else None for row, label in enumerate(labels)]
    )


def test_uncertainty_sampling_does_not_bias_estimate():
    test_set = make_noisy_topics(3000, seed=1)
    models = map(fit_on_least_confident_samples, [0, 2, 4, 6])
    low, accuracy, high = np.mean(
        [(model.estimate_.low, model.score(*test_set), model.estimate_.high) for model in models],
        axis=0,
    )
    assert low < accuracy < high


def test_calibration_preserves_predictions_and_needs_held_out_labels():
    texts, labels = make_noisy_topics(200)
    baseline = fit_classifier(texts, labels, calibrate=False)
    assert_array_equal(baseline.predict(texts), fit_classifier(texts, labels).predict(texts))
    assert baseline.estimate_ is fit_classifier(texts, labels[:3] + [None] * 197).estimate_ is None


def test_samples_outside_the_graph_contribute_to_training(monkeypatch):
    monkeypatch.setattr("clfast._text_classifier.training_data.MAX_GRAPH_SAMPLES", 200)
    texts, labels = make_topics(900)
    texts += ["cat purr tabby", "tabby kitten", "purr tabby kitten cat"]
    model = fit_classifier(texts, labels[:6] + [None] * 897)
    assert model.score([*texts[:900], "tabby"], [*labels, "cats"]) > 0.99
    assert model.predict(["tabby"]).tolist() == ["cats"]


@pytest.mark.parametrize("features", ["words", "chars", ("words", "bigrams", "chars")])
def test_explain_returns_terms_of_prediction(features):
    model = fit_classifier(*make_topics(300), features=features)
    text = "The KITTEN was very quite purr again, bark"
    words, weights = zip(*model.explain(text, n_words=2), strict=True)
    assert set(words) == {"kitten", "purr"}
    assert weights[0] >= weights[1] > 0
    assert model.explain(text, label="dogs")[0][0] == "bark"
    assert model.explain("") == []


def test_explain_returns_terms_of_class():
    model = fit_classifier(*make_topics(300))
    assert {word for word, _ in model.explain(label="fish", n_words=5)} < {*TOPICS["fish"], "eja"}
    with pytest.raises(ValueError, match="label is 'birds'; it must be one of the classes"):
        model.explain(label="birds")
