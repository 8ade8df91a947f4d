"""New classes and zero weights, in every `partial_fit` where they can occur."""

import inspect
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

import clfast
from clfast.linear_model import SGDClassifier, SGDRegressor
from clfast.naive_bayes import BernoulliNB, ComplementNB, GaussianNB, MultinomialNB
from clfast.neural_network import MLPClassifier
from tests.contract.estimators import ENTRIES, parametrize_entries
from tests.synthetic_data import make_counts

INCREMENTAL_ENTRIES = [entry for entry in ENTRIES if hasattr(entry.prototype, "partial_fit")]
parametrize_classifiers = parametrize_entries(
    [entry for entry in INCREMENTAL_ENTRIES if is_classifier(entry.prototype)]
)
parametrize_weighted_estimators = parametrize_entries(
    [
        entry
        for entry in INCREMENTAL_ENTRIES
        if "sample_weight" in inspect.signature(entry.prototype.partial_fit).parameters
    ]
)
X, CODES = make_counts(200, 40, n_classes=4)
LABELS = np.array(["a", "bb", "c", "dddd"])[CODES]
#: The added classes sort before, between and after these. A binary model has a single output.
parametrize_initial_classes = pytest.mark.parametrize(
    "initial_classes", [["bb", "dddd"], ["a", "c"], ["a", "bb", "dddd"]], ids="+".join
)


def fit_initial_classes(model, initial_classes, declared_classes=None):
    mask = np.isin(LABELS, initial_classes)
    return model.partial_fit(X[mask], LABELS[mask], classes=declared_classes or initial_classes)


def get_first_call_arguments(model, y):
    return {"classes": np.unique(y)} if is_classifier(model) else {}


@parametrize_classifiers
@parametrize_initial_classes
@pytest.mark.parametrize("classes_argument", ["omitted", "initial", "all"])
def test_new_class_is_added_and_learned(entry, initial_classes, classes_argument, tmp_path):
    classes = {"omitted": None, "initial": initial_classes, "all": np.unique(LABELS)}
    model = fit_initial_classes(entry.create_estimator(), initial_classes)
    for _ in range(30):
        model.partial_fit(X, LABELS, classes=classes[classes_argument])
    assert model.classes_.tolist() == ["a", "bb", "c", "dddd"]
    reference = entry.create_estimator()
    for _ in range(30):
        reference.partial_fit(X, LABELS, classes=model.classes_)
    assert model.score(X, LABELS) >= reference.score(X, LABELS) - 0.05
    clfast.save(model, tmp_path / "model")
    assert_array_equal(
        entry.compute_output(clfast.load(tmp_path / "model"), X), entry.compute_output(model, X)
    )


@pytest.mark.parametrize("cls", [BernoulliNB, ComplementNB, GaussianNB, MultinomialNB])
@parametrize_initial_classes
def test_naive_bayes_with_added_class_equals_model_with_declared_class(cls, initial_classes):
    actual = fit_initial_classes(cls(), initial_classes).partial_fit(X, LABELS)
    expected = fit_initial_classes(cls(), initial_classes, [*{*LABELS}]).partial_fit(X, LABELS)
    assert_allclose(actual.predict_log_proba(X), expected.predict_log_proba(X), rtol=1e-12)


@pytest.mark.parametrize(
    "model",
    [
        SGDClassifier(random_state=0),
        SGDClassifier(average=True, random_state=0),
        SGDClassifier(solver="adam", random_state=0),
        MLPClassifier(random_state=0),
    ],
    ids=repr,
)
@parametrize_initial_classes
def test_adding_class_preserves_predictions_and_training_continues(model, initial_classes):
    model = fit_initial_classes(pickle.loads(pickle.dumps(model)), initial_classes)
    expected = model.predict(X)
    model.partial_fit(X, [None] * len(X), classes=np.unique(LABELS))
    assert len(model.classes_) == 4
    assert_array_equal(model.predict(X), expected)
    for _ in range(50):
        model.partial_fit(X, LABELS)
    assert model.score(X, LABELS) > 0.8


@parametrize_classifiers
def test_new_class_of_other_type_is_rejected_without_changing_model(entry):
    model = entry.create_estimator().partial_fit(X, CODES, classes=range(4))
    expected = pickle.dumps(model)
    with pytest.raises(ValueError, match="mixes strings"):
        model.partial_fit(X, LABELS)
    assert pickle.dumps(model) == expected


@parametrize_weighted_estimators
def test_zero_weight_batch_does_not_change_model(entry):
    model = entry.create_estimator()
    model.partial_fit(X, CODES, **get_first_call_arguments(model, CODES))
    snapshot = pickle.loads(pickle.dumps(model))
    model.partial_fit(X[:7] * 3, CODES[:7] + 2, sample_weight=np.zeros(7))
    assert_array_equal(entry.compute_output(model, X), entry.compute_output(snapshot, X))
    expected = entry.compute_output(snapshot.partial_fit(X, CODES), X)
    assert_array_equal(entry.compute_output(model.partial_fit(X, CODES), X), expected)


@parametrize_weighted_estimators
def test_zero_weight_first_batch_does_not_change_model(entry):
    arguments = get_first_call_arguments(entry.prototype, CODES)
    model = entry.create_estimator().partial_fit(
        X * 3, CODES, sample_weight=np.zeros(len(X)), **arguments
    )
    expected = entry.compute_output(entry.create_estimator().partial_fit(X, CODES, **arguments), X)
    assert_array_equal(entry.compute_output(model.partial_fit(X, CODES), X), expected)


@parametrize_weighted_estimators
def test_zero_weights_of_wrong_length_are_rejected(entry):
    arguments = get_first_call_arguments(entry.prototype, CODES)
    with pytest.raises(ValueError, match="sample_weight has length 2"):
        entry.create_estimator().partial_fit(X, CODES, sample_weight=[0, 0], **arguments)


@pytest.mark.parametrize("cls", [SGDClassifier, SGDRegressor])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "parameters", [{}, {"average": True, "penalty": "l1"}, {"solver": "adam"}], ids=str
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_sgd_with_zero_weights_equals_fit_without_those_samples(cls, method, container, parameters):
    weights = np.random.default_rng(0).integers(3, size=len(X)) * (CODES != 1)
    mask = weights > 0
    actual = cls(random_state=0, **parameters)
    expected = cls(random_state=0, **parameters)
    arguments = get_first_call_arguments(actual, CODES) if method == "partial_fit" else {}
    getattr(actual, method)(container(X), CODES, sample_weight=weights, **arguments)
    getattr(expected, method)(
        container(X[mask]), CODES[mask], sample_weight=weights[mask], **arguments
    )
    assert_array_equal(actual.coef_, expected.coef_, strict=True)
    assert_array_equal(actual.intercept_, expected.intercept_)
    assert actual.t_ == expected.t_
