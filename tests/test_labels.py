"""Label containers of NumPy, pandas and polars, and markers of unlabelled samples."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn import semi_supervised as sklearn_semi_supervised
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import clfast
from clfast import TextClassifier
from clfast._meta.partial_labels import as_semi_supervised
from clfast.active import TextAdviser
from clfast.cluster import HMRFKMeans
from clfast.evaluation import PartlyLabelledKFold, learning_curves, pareto_front
from clfast.linear_model import LogisticRegression
from clfast.neural_network import TextNetwork
from clfast.semi_supervised import EMNaiveBayes
from clfast.transfer import CorpusMixing
from clfast.tree import C45Classifier
from tests.synthetic_data import make_topics

TEXTS, LABELS = make_topics(60)
CODES = np.unique(LABELS, return_inverse=True)[1].tolist()


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (pl.Series([0, 1, None]), [0, 1]),
        (pl.Series([False, True, None]), [False, True]),
        (pl.Series(["a", "b", None], dtype=pl.Categorical), ["a", "b"]),
        (np.array(["a", "b", ""], np.dtypes.StringDType()), ["a", "b"]),
        (np.array(["a", "b", None], np.dtypes.StringDType(na_object=None)), ["a", "b"]),
        (np.array(["a", "b", np.nan], np.dtypes.StringDType(na_object=np.nan)), ["a", "b"]),
    ],
)
def test_class_types_are_preserved(y, classes):
    for model, X in (TextClassifier(), TEXTS[:3]), (LogisticRegression(), np.eye(3)):
        assert repr(model.fit(X, y).classes_.tolist()) == repr(classes)


@pytest.mark.parametrize(
    ("y", "marker"),
    [
        (np.array(LABELS[:9] + [np.nan] * 51), "nan"),
        (np.array(LABELS[:9] + [-1] * 51), -1),
        (LABELS[:9] + ["NA", "N/A", "?"] * 17, ["NA", "N/A", "?"]),
        (CODES[:9] + [-1] * 51, -1),
    ],
)
def test_majority_marker_is_ambiguous_unless_specified(y, marker, tmp_path):
    for model in TextClassifier(), TextNetwork("mlp"):
        with pytest.raises(ValueError, match=r"y is ambiguous: .* pass unlabelled="):
            model.fit(TEXTS, y)
    with pytest.raises(ValueError, match="y is ambiguous"):
        TextAdviser(TEXTS).suggest(y, 2)
    assert min(TextAdviser(TEXTS, unlabelled=marker).suggest(y, 2).rows) >= 9
    y_with_none = [*np.asarray(y[:9]).tolist(), *[None] * 51]
    expected = TextClassifier(random_state=0).fit(TEXTS, y_with_none)
    clfast.save(TextClassifier(unlabelled=marker, random_state=0).fit(TEXTS, y), tmp_path / "model")
    model = clfast.load(tmp_path / "model")
    assert_array_equal(model.predict_proba(TEXTS), expected.predict_proba(TEXTS))
    assert model.score(TEXTS, y) == expected.score(TEXTS, y_with_none)
    assert len(TextClassifier(unlabelled=None).fit(TEXTS, y).classes_) > len(model.classes_)


@pytest.mark.parametrize(
    "y", [[-1] * 50 + [1] * 10, ["NA", "NO"] * 30, ["NA"] * 50 + ["a"] * 9 + [None]]
)
def test_unambiguous_markers_are_classes(y):
    assert set(TextClassifier().fit(TEXTS, y).classes_.tolist()) == set(y) - {None}


@pytest.mark.parametrize(
    "use_labels",
    [
        lambda X, y, **options: EMNaiveBayes(**options).fit(X, y),
        lambda X, y, **options: HMRFKMeans(3, **options).fit(X, y),
        lambda X, y, **options: list(PartlyLabelledKFold(2, **options).split(X, y)),
        lambda X, y, **options: learning_curves(
            {"model": TextClassifier(calibrate=False)},
            TEXTS,
            y,
            sizes=[4],
            n_folds=2,
            n_repeats=1,
            **options,
        ),
        lambda X, y, **options: pareto_front(
            C45Classifier(), X, y, "confidence", [0.2], cv=2, **options
        ),
    ],
)
def test_every_api_with_partial_labels_reports_ambiguous_marker(use_labels):
    X = np.eye(3)[CODES]
    y = LABELS[:12] + ["NA"] * 48
    with pytest.raises(ValueError, match="pass unlabelled='NA'"):
        use_labels(X, y)
    assert use_labels(X, y, unlabelled="NA") is not None
    assert use_labels(X, y, unlabelled=None) is not None


@pytest.mark.parametrize(
    ("estimator", "expected_marker"),
    [
        (TextClassifier(), None),
        (make_pipeline(EMNaiveBayes()), None),
        (make_pipeline(sklearn_semi_supervised.LabelSpreading()), -1),
    ],
)
def test_semi_supervised_classifiers_are_detected(estimator, expected_marker):
    assert as_semi_supervised(estimator).unlabelled == expected_marker


@pytest.mark.parametrize(
    "estimator",
    [LogisticRegression(), CorpusMixing(EMNaiveBayes()), GridSearchCV(EMNaiveBayes(), {})],
)
def test_supervised_classifiers_and_meta_estimators_are_not_semi_supervised(estimator):
    assert as_semi_supervised(estimator) is None
