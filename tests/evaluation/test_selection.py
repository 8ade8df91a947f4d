import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.semi_supervised import LabelSpreading

from clfast import TextClassifier
from clfast.ensemble import RandomForestClassifier
from clfast.evaluation import PartlyLabelledKFold, pareto_front
from clfast.linear_model import LogisticRegression
from clfast.tree import C45Classifier
from tests import synthetic_data


def count_tree_nodes(model):
    return model.tree_.node_count


def count_forest_nodes(model):
    return sum(map(count_tree_nodes, model.estimators_))


def count_nonzero_weights(model):
    return (model.coef_ != 0).sum()


def is_dominated(point, points):
    return any(
        other_point != point and other_point[0] <= point[0] and other_point[1] <= point[1]
        for other_point in points
    )


def test_folds_are_stratified_and_test_each_labelled_sample_once():
    y = np.array(["a"] * 9 + ["b"] * 6 + ["rare"] + [None, "", np.nan] * 3, object)
    splits = list(PartlyLabelledKFold(3, n_repeats=2).split(y, y))
    assert len(splits) == PartlyLabelledKFold(3, n_repeats=2).get_n_splits() == 6
    for train_indices, test_indices in splits:
        assert sorted([*train_indices, *test_indices]) == list(range(25))
        assert [(y[test_indices] == label).sum() for label in "ab"] == [3, 2]
    test_sets = [test_indices for _, test_indices in splits]
    for repetition in (test_sets[:3], test_sets[3:]):
        assert sorted(np.concatenate(repetition)) == list(range(16))
    assert test_sets[0].tolist() != test_sets[3].tolist()


def test_splitter_supports_cross_val_score_and_grid_search():
    X, y = synthetic_data.make_blobs(1000, 5, 2, cluster_std=0.1)
    y[20:] = -1
    assert cross_val_score(LabelSpreading(), X, y, cv=PartlyLabelledKFold(unlabelled=-1)).min() == 1
    texts, labels = synthetic_data.make_topics(90)
    search = GridSearchCV(
        TextClassifier(), {"features": ["words", "chars"]}, cv=PartlyLabelledKFold(3)
    )
    assert search.fit(texts, labels[:12] + [None] * 78).best_score_ > 0.9


@pytest.mark.parametrize(
    ("model", "parameter", "values", "compute_size"),
    [
        (C45Classifier(), "min_weight", [1, 2, 5, 20, 99], count_tree_nodes),
        (LogisticRegression(l1_ratio=1), "C", [0.01, 0.1, 1, 30], count_nonzero_weights),
        (
            RandomForestClassifier(5, random_state=0),
            "max_depth",
            [1, 2, 4, None],
            count_forest_nodes,
        ),
    ],
)
def test_pareto_front_equals_non_dominated_set(model, parameter, values, compute_size):
    X, y = synthetic_data.make_blobs(150, 6, 3, cluster_std=1.2)
    points = {}
    for value in values:
        model.set_params(**{parameter: value})
        error = 1 - cross_val_score(model, X, y, cv=PartlyLabelledKFold()).mean()
        points[value] = (compute_size(model.fit(X, y)), round(error, 9))
    expected = {point for point in points.values() if not is_dominated(point, points.values())}
    front = pareto_front(model, X, y, parameter, values)
    assert [(point.size, round(point.error, 9)) for point in front] == sorted(expected)
    assert all(points[point.value][0] == compute_size(point.model) for point in front)
    assert len(front) > 1


def test_pareto_front_requires_size_function_for_unsupported_model():
    X, y = synthetic_data.make_counts()
    with pytest.raises(ValueError, match="pass size="):
        pareto_front(GaussianNB(), X, y, "var_smoothing", [1e-9])
    front = pareto_front(
        GaussianNB(), X, y, "var_smoothing", [1e-9], size=lambda model: model.theta_.size
    )
    assert front[0].size == 111


def test_pareto_front_uses_unlabelled_marker_of_splitter():
    X, y = synthetic_data.make_blobs(100, 2, 2)
    y[40:] = -1
    cv = PartlyLabelledKFold(unlabelled=-1)
    (point,) = pareto_front(C45Classifier(), X, y, "min_weight", [2], cv=cv)
    assert point.model.classes_.tolist() == [0, 1]
