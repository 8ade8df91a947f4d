"""Tasks whose classes are not the main clusters of the pool, rare classes, and duplicates."""

from collections import Counter
from itertools import compress

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import f1_score

import clfast
from benches.text_tasks import load_task
from clfast import TextClassifier
from tests.synthetic_data import make_noisy_topics, make_topics


def fit_classifier(texts, labels, **parameters):
    return TextClassifier(random_state=0, **parameters).fit(texts, labels)


def generate_texts(topic_codes, seed, n_words=20):
    """Return texts in which half of the words are drawn from 30 topic-specific words."""
    random = np.random.default_rng(seed)
    return [
        " ".join(
            f"t{topic}w{random.integers(30)}"
            if random.random() < 0.5
            else f"c{random.integers(300)}"
            for _ in range(n_words)
        )
        for topic in topic_codes
    ]


def keep_first_labels(labels, n_per_class):
    counts = Counter()
    return [
        label if counts.update([label]) or counts[label] <= n_per_class else None
        for label in labels
    ]


def test_unlabelled_samples_improve_bilingual_accuracy():
    def generate_dataset(n_texts, seed):
        texts, labels = make_noisy_topics(n_texts, seed)
        translated, _ = make_noisy_topics(n_texts, seed + 1, prefix="z")
        return [text for pair in zip(texts, translated, strict=True) for text in pair], [
            label for label in labels for _ in range(2)
        ]

    texts, labels = generate_dataset(1500, 0)
    test_set = generate_dataset(1000, 10)
    partial_labels = keep_first_labels(labels, 40)
    supervised_model = fit_classifier(
        list(compress(texts, partial_labels)), list(filter(None, partial_labels)), features="words"
    )
    assert (
        fit_classifier(texts, partial_labels, features="words").score(*test_set)
        > supervised_model.score(*test_set) + 0.02
    )


def test_pool_weight_is_low_if_classes_are_independent_of_topics():
    def generate_dataset(n_texts, seed):
        random = np.random.default_rng(seed)
        labels = random.choice(["please", "now"], n_texts).tolist()
        texts = generate_texts(random.integers(8, size=n_texts), seed)
        return [f"{text} {label}" for text, label in zip(texts, labels, strict=True)], labels

    texts, labels = generate_dataset(1500, 0)
    partial_labels = keep_first_labels(labels, 30)
    model = fit_classifier(texts, partial_labels)
    supervised_model = fit_classifier(
        list(compress(texts, partial_labels)), list(filter(None, partial_labels))
    )
    test_set = generate_dataset(1000, 1)
    assert model.component_weights_["svm"] > 0.5
    assert model.score(*test_set) > supervised_model.score(*test_set) - 0.02
    assert model.unlabelled_gain_.low <= 0


def generate_one_topic_task(n_texts, seed):
    topic_codes = np.random.default_rng(seed).integers(12, size=n_texts)
    return generate_texts(topic_codes, seed), np.where(topic_codes, "rest", "rare").tolist()


@pytest.mark.parametrize("class_shares", [None, {"rare": 1, "rest": 11}])
def test_rare_class_is_predicted_with_balanced_labels(class_shares):
    texts, labels = generate_one_topic_task(2000, 0)
    model = fit_classifier(texts, keep_first_labels(labels, 20), class_shares=class_shares)
    test_texts, test_labels = generate_one_topic_task(2000, 1)
    assert model.class_shares_["rare"] == pytest.approx(1 / 12, abs=0.03)
    assert model.majority_accuracy_ == model.class_shares_["rest"]
    assert f1_score(test_labels, model.predict(test_texts), pos_label="rare") > 0.9
    assert model.predict_proba(test_texts)[:, 0].mean() == pytest.approx(1 / 12, abs=0.05)
    assert min(model.class_estimates_["rare"]) > 0.7


def test_duplicates_and_near_duplicates_count_once():
    texts, labels = make_noisy_topics(600)
    partial_labels = keep_first_labels(labels, 10)
    reply = "Thank you for your message. We will answer ticket {} within two working days at most."
    expected = fit_classifier([*texts, reply.format(0)], [*partial_labels, None])
    actual = fit_classifier(
        texts + [reply.format(n % 1000) for n in range(2000)], partial_labels + [None] * 2000
    )
    assert actual.n_duplicates_ == expected.n_duplicates_ + 1999
    assert_array_equal(actual.predict_proba(texts), expected.predict_proba(texts))
    assert actual.estimate_ == expected.estimate_


def test_templated_texts_with_different_labels_are_not_deduplicated():
    template = (
        "Dear team, this is an automatic notice about the state of the order, which is {} now"
    )
    words = [f"state{index}" for index in range(20)]
    texts = [template.format(word) for word in words]
    labels = ["open", "closed"] * 10
    model = fit_classifier(texts, labels)
    assert model.n_duplicates_ == 0
    assert model.score(texts, labels) == 1


def test_user_priors_may_include_duplicates():
    texts, labels = make_topics(200)
    model = fit_classifier(
        ["no comment"] * 300 + texts,
        [*[None] * 297, *["none"] * 3, *keep_first_labels(labels, 3)],
        class_shares={"none": 300, "cats": 67, "dogs": 67, "fish": 66},
    )
    assert model.score(["no comment", *texts], ["none", *labels]) > 0.99


@pytest.mark.parametrize("features", ["words", "chars", ("words", "bigrams", "chars")])
@pytest.mark.parametrize("n_copies", [1, 3])
def test_terms_of_one_unlabelled_text_are_not_stored(features, n_copies, tmp_path):
    texts, labels = make_topics(600)
    texts += ["my password is hunterxyzzy, card 4929876543218765"] * n_copies
    model = fit_classifier(texts, labels[:30] + [None] * (len(texts) - 30), features=features)
    clfast.save(model, tmp_path / "model.clfast")
    stored = (tmp_path / "model.clfast").read_bytes()
    assert b"yzzy" not in stored
    assert b"8765" not in stored


def test_report_round_trips_through_save_and_load(tmp_path):
    texts, labels = make_noisy_topics(300)
    model = fit_classifier([*texts, "a single text"], [*keep_first_labels(labels, 10), "untested"])
    clfast.save(model, tmp_path / "model.clfast")
    loaded = clfast.load(tmp_path / "model.clfast")
    assert np.isnan(model.class_estimates_["untested"]).all()
    for name in (
        "class_estimates_",
        "component_weights_",
        "majority_accuracy_",
        "n_duplicates_",
        "unlabelled_gain_",
    ):
        assert getattr(model, name) is not None
        np.testing.assert_equal(getattr(loaded, name), getattr(model, name))


@pytest.mark.parametrize(
    ("name", "n_per_class", "min_accuracy"),
    [("Two languages", 10, 0.8), ("Other", 20, 0.78), ("Top-up", 20, 0.85)],
)
def test_accuracy_if_cluster_assumption_is_violated(name, n_per_class, min_accuracy, public_data):
    data = load_task(name)
    model = fit_classifier(data.texts, data.sample_labels_per_class(n_per_class, 100))
    assert model.score(data.test_texts, data.test_labels) > min_accuracy


@pytest.mark.parametrize("duplicate_label", ["cats", None])
def test_user_priors_that_include_duplicates_do_not_reduce_accuracy(duplicate_label):
    texts, labels = make_noisy_topics(600)
    partial_labels = [*labels[:45], *[None] * 555, duplicate_label, *[None] * 1999]
    class_shares = {"cats": 2200, "dogs": 200, "fish": 200}
    texts += ["Thanks, see you"] * 2000
    user_prior_accuracy, estimated_prior_accuracy = (
        TextClassifier(class_shares=priors, random_state=0)
        .fit(texts, partial_labels)
        .score(*make_noisy_topics(600, seed=1))
        for priors in (class_shares, None)
    )
    assert user_prior_accuracy >= estimated_prior_accuracy - 0.01


def test_confidence_is_capped_if_no_label_can_be_held_out():
    texts, labels = make_noisy_topics(300)
    model = TextClassifier(random_state=0).fit(texts, labels[:3] + [None] * 297)
    assert model.predict_proba(texts).max() < 0.9


def test_class_that_is_never_predicted_has_low_estimated_precision_and_recall():
    texts, labels = make_noisy_topics(300)
    model = TextClassifier(random_state=0).fit(
        [*texts, "w3 w6", "w4 w7"], [*labels, "rare", "rare"]
    )
    assert max(model.class_estimates_["rare"]) < 0.2
