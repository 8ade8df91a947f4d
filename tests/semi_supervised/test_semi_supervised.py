import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import semi_supervised as sklearn_semi_supervised
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.pipeline import make_pipeline

import clfast
from benches.text_sets import load_text_dataset
from clfast.evaluation import learning_curves
from clfast.naive_bayes import MultinomialNB
from clfast.semi_supervised import (
    CoTrainingClassifier,
    EMNaiveBayes,
    LabelSpreading,
    SelfTrainingClassifier,
    TransductiveSVM,
)
from clfast.svm import LinearSVC
from clfast.text import CountVectorizer, TfidfVectorizer
from tests.synthetic_data import make_counts, make_topics

MODELS = [
    EMNaiveBayes(),
    SelfTrainingClassifier(criterion="balanced"),
    CoTrainingClassifier(random_state=0),
    TransductiveSVM(),
    LabelSpreading(),
]
parametrize_models = pytest.mark.parametrize(
    "model", MODELS, ids=lambda model: type(model).__name__
)


def mask_labels(y, n_labelled):
    """Replace all labels except the first `n_labelled` by -1."""
    return np.where(np.arange(len(y)) < n_labelled, y, -1)


def make_partially_labelled(n_samples=150):
    X, y = make_counts(n_samples)
    return X, mask_labels(y, 12)


@parametrize_models
def test_transduction_preserves_labels_and_predicts_unlabelled_samples(model):
    texts, labels = make_topics(120)
    X = TfidfVectorizer().fit_transform(texts)
    y = [*labels[:3], *[-1, None, "", np.nan] * 29, -1]
    model = clone(model).fit(X, y)
    assert model.classes_.tolist() == ["cats", "dogs", "fish"]
    assert model.transduction_[:3].tolist() == labels[:3]
    assert np.mean(model.transduction_ == labels) > 0.9
    assert model.score(X, y) == 1


@parametrize_models
def test_minus_one_is_a_class_only_if_unlabelled_is_none(model):
    X, _ = make_counts(8)
    with pytest.raises(ValueError, match="pass unlabelled='-1'"):
        clone(model).fit(X, np.array(["cat", -1, -1, "dog"] * 2))
    model = clone(model).set_params(unlabelled=None)
    assert model.fit(X, [-1, 1, None, None] * 2).classes_.tolist() == [-1, 1]


@parametrize_models
def test_learning_curves_accept_minus_one_as_a_class(model):
    X, y = make_counts(60, n_classes=2)
    curves = learning_curves({"model": model}, X, 2 * y - 1, sizes=[20], n_repeats=1, n_folds=2)
    assert curves.scores["model"].mean() > 0.6


def test_em_without_iterations_equals_naive_bayes():
    X, y = make_partially_labelled()
    actual = EMNaiveBayes(alpha=0.5, document_length=None, max_iter=0).fit(X, y)
    expected = MultinomialNB(alpha=0.5).fit(X[:12], y[:12])
    assert_allclose(actual.feature_log_prob_, expected.feature_log_prob_)


def test_em_objective_increases_monotonically():
    X, y = make_partially_labelled()
    model = EMNaiveBayes(
        n_components=3, unlabelled_weight=0.4, tol=1e-7, max_iter=9999, random_state=0
    )
    assert (np.diff(model.fit(X, y).objective_curve_) > 0).all()


def test_em_with_multiple_components_fits_multimodal_classes():
    topic_indices = np.arange(200) % 4
    X = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [1, 0, 0, 1], [0, 1, 1, 0]])[topic_indices]
    y = topic_indices // 2
    y_partial = mask_labels(y, 12)
    assert EMNaiveBayes().fit(X, y_partial).score(X, y) <= 0.75
    assert EMNaiveBayes(n_components=4, tol=1e-4, random_state=0).fit(X, y_partial).score(X, y) == 1


def test_em_auto_weight_is_small_if_clusters_differ_from_classes():
    rng = np.random.default_rng(0)
    y = np.arange(2000) % 2
    topic_indices = np.where(np.arange(2000) < 10, y, rng.integers(2, size=2000))
    X = np.hstack([np.eye(2)[y], 9 * np.eye(2)[topic_indices]])
    y_partial = mask_labels(y, 30)
    assert EMNaiveBayes().fit(X, y_partial).score(X, y) < 0.6
    model = EMNaiveBayes(unlabelled_weight="auto").fit(X, y_partial)
    assert model.unlabelled_weight_ < 0.1
    assert model.score(X, y) > 0.75


@pytest.mark.parametrize("params", [{"threshold": 0.36}, {"criterion": "k_best", "k_best": 7}])
def test_self_training_matches_sklearn(params):
    X, y = make_partially_labelled()
    actual = SelfTrainingClassifier(MultinomialNB(), **params).fit(X, y)
    expected = sklearn_semi_supervised.SelfTrainingClassifier(MultinomialNB(), **params).fit(X, y)
    assert_array_equal(actual.labeled_iter_, expected.labeled_iter_)
    assert actual.n_iter_ == expected.n_iter_
    assert actual.termination_condition_ == expected.termination_condition_
    assert_allclose(actual.predict_proba(X), expected.predict_proba(X))


def test_self_training_fits_and_saves_a_text_pipeline(tmp_path):
    texts, labels = make_topics(90)
    pipeline = make_pipeline(CountVectorizer(), MultinomialNB())
    model = SelfTrainingClassifier(pipeline).fit(texts, [*labels[:3], *[None] * 87])
    clfast.save(model, tmp_path / "model")
    assert clfast.load(tmp_path / "model").score(texts, labels) > 0.9


def test_class_shares_set_pseudo_label_counts_and_must_include_all_classes():
    X, y = make_partially_labelled(212)
    model = SelfTrainingClassifier(criterion="balanced", class_shares={0: 1, 1: 1, 2: 2})
    assert np.bincount(model.fit(X, y).transduction_[12:]).tolist() == [50, 50, 100]
    with pytest.raises(ValueError, match="class_shares is missing 1"):
        TransductiveSVM(class_shares={0: 1}).fit(X, y)


def test_co_training_propagates_labels_between_views():
    # Each sample has one word in each view, and the labelled samples cover a fifth of the words.
    y = np.arange(1000) % 2
    words = np.random.default_rng(0).integers(5, size=(1000, 2)) + 5 * y[:, None] + [0, 10]
    X = np.eye(20)[words].sum(axis=1)
    views = [list(range(10)), list(range(10, 20))]
    assert MultinomialNB().fit(X[:2], y[:2]).score(X, y) < 0.75
    model = CoTrainingClassifier(views=views, batch_size=6, random_state=0)
    assert_array_equal(model.fit(X, [0, 1, *[-1] * 998]).transduction_, y)
    assert np.bincount(model.labeled_iter_ + 1).tolist() == [638, 2, *[12] * 30]


def test_views_accept_column_names_and_reject_unknown_names():
    pd = pytest.importorskip("pandas")
    X, y = make_partially_labelled()
    frame = pd.DataFrame(X[:, :3], columns=list("abc"))
    views = CoTrainingClassifier(views=[["c"], ["a", "b"]]).fit(frame, y).views_
    assert [view.tolist() for view in views] == [[2], [0, 1]]
    with pytest.raises(ValueError, match="views contains 'd', which is neither a column name"):
        CoTrainingClassifier(views=[["d"], ["a"]]).fit(frame, y)


def test_transductive_svm_separates_classes_in_low_density_region():
    rng = np.random.default_rng(0)
    y = np.arange(200) % 2
    X = rng.normal(np.outer(y - 0.5, [1, 0]), 0.12)
    X[:2] = [[-0.1, -0.4], [0.1, 0.4]]
    assert LinearSVC().fit(X[:2], y[:2]).score(X, y) < 0.9
    assert TransductiveSVM().fit(X, mask_labels(y, 2)).score(X, y) == 1


@pytest.mark.parametrize("exact", [True, False])
def test_label_spreading_separates_two_moons_with_one_label_each(exact):
    X, y = make_moons(600, noise=0.05, random_state=0)
    _, labelled_indices = np.unique(y, return_index=True)
    y_partial = np.full(600, -1)
    y_partial[labelled_indices] = [0, 1]
    assert_array_equal(LabelSpreading(exact=exact).fit(X, y_partial).transduction_, y)


def test_label_spreading_assigns_class_prior_to_unreachable_samples():
    X = np.array([0, 1, 2, 3, 100, 101, 102.0])[:, None]
    model = LabelSpreading(n_neighbors=2).fit(X, [0, 1, 1, 1, -1, -1, -1])
    assert_allclose(model.label_distributions_[4:], [[0.25, 0.75]] * 3)
    assert_allclose(model.predict_proba([[99]]), [[0.25, 0.75]])


def test_em_matches_published_accuracy_on_20_newsgroups(public_data):
    dataset = load_text_dataset("20 Newsgroups")
    vectorizer = CountVectorizer(min_df=2, stop_words="english")
    X_train = vectorizer.fit_transform(dataset.texts)
    X_test = vectorizer.transform(dataset.test_texts)
    models = (EMNaiveBayes().fit(X_train, dataset.sample_labels(40, seed)) for seed in range(5))
    assert np.mean([model.score(X_test, dataset.test_labels) for model in models]) >= 0.43
