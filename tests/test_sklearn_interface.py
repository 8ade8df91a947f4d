"""Each class has the signatures, methods and fitted attributes of its scikit-learn counterpart."""

import inspect
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone, is_regressor
from sklearn.naive_bayes import GaussianNB

from clfast._serialization.registry import CLASSES
from clfast.cluster import KMeans, MiniBatchKMeans
from clfast.linear_model import Lasso, LogisticRegression, SGDRegressor
from clfast.neighbors import NearestNeighbors
from clfast.svm import SVC
from clfast.text import CountVectorizer, HashingVectorizer, TfidfTransformer, TfidfVectorizer
from tests.sklearn_suite.counterparts import SKLEARN_CLASSES
from tests.synthetic_data import make_counts, make_topics

#: Every difference that the tests below can detect. docs/differences.md describes them.
EXPECTED_DIFFERENCES = {
    "BaggingClassifier": ["no attribute estimator_"],
    "CountVectorizer": ["default of token_pattern"],
    "ElasticNet": ["no attribute path"],
    "HashingVectorizer": ["default of token_pattern"],
    "KNeighborsClassifier": ["no attribute outputs_2d_"],
    "LabelSpreading": ["default of kernel", "default of alpha", "default of max_iter"],
    "Lasso": ["no attribute path"],
    "LogisticRegression": ["no attribute set_callbacks"],
    "LogisticRegressionCV": ["no attribute set_callbacks"],
    "RandomForestClassifier": ["no attribute decision_path", "no attribute estimator_"],
    "SVC": ["no attribute probA_", "no attribute probB_"],
    "TfidfVectorizer": ["default of token_pattern"],
}
#: The parameters without which one of the two classes cannot be fitted.
REQUIRED_PARAMETERS = {"SelfTrainingClassifier": {"estimator": GaussianNB()}}


def diff_signatures(function, sklearn_function):
    """Yield each difference that would change the meaning of a call written for scikit-learn."""
    actual = inspect.signature(function).parameters
    expected = inspect.signature(sklearn_function).parameters
    for index, (name, parameter) in enumerate(expected.items()):
        if parameter.kind is parameter.VAR_KEYWORD:
            # scikit-learn's `**params` only accepts routed metadata.
            continue
        if name not in actual:
            yield f"no parameter {name}"
            continue
        if actual[name].default != parameter.default:
            yield f"default of {name}"
        is_positional = actual[name].kind is parameter.kind and list(actual).index(name) == index
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD and not is_positional:
            yield f"position of {name}"


def fit_default_model(cls):
    model = cls(**REQUIRED_PARAMETERS.get(cls.__name__, {}))
    X, y = make_topics() if model.__sklearn_tags__().input_tags.string else make_counts(60, 9)
    return model.fit(X, y * 1.0 if is_regressor(model) else y)


def describe_layout(value):
    if isinstance(value, np.ndarray) and value.ndim:
        return f"{value.ndim}-d array"
    if np.isscalar(value) or isinstance(value, np.ndarray):
        return "scalar"
    return next((cls.__name__ for cls in (list, tuple, dict) if isinstance(value, cls)), "object")


def diff_models(model, sklearn_model):
    yield from diff_signatures(type(model), type(sklearn_model))
    for name in dir(sklearn_model):
        if name.startswith("_") or name in sklearn_model.get_params():
            continue
        if not hasattr(sklearn_model, name):
            continue
        expected = getattr(sklearn_model, name)
        if not (inspect.isroutine(expected) or name.endswith("_")):
            continue
        if not hasattr(model, name):
            yield f"no attribute {name}"
        elif inspect.isroutine(expected):
            differences = diff_signatures(getattr(model, name), expected)
            yield from (f"{name}: {difference}" for difference in differences)
        elif describe_layout(getattr(model, name)) != describe_layout(expected):
            yield f"layout of {name}"


@pytest.mark.parametrize("name", SKLEARN_CLASSES)
def test_interface_differs_from_sklearn_only_as_listed(name):
    # Default fits need not converge, and scikit-learn warns of its deprecated attributes.
    with warnings.catch_warnings(action="ignore"):
        models = map(fit_default_model, (CLASSES[name], SKLEARN_CLASSES[name]))
        differences = list(diff_models(*models))
    assert differences == EXPECTED_DIFFERENCES.get(name, [])


def test_listed_differences_refer_to_existing_counterparts():
    assert EXPECTED_DIFFERENCES.keys() <= SKLEARN_CLASSES.keys()


@pytest.mark.parametrize(
    ("interface", "expected"), [("sparray", sp.csr_array), ("spmatrix", sp.csr_matrix)]
)
def test_sparse_results_follow_sparse_interface(interface, expected):
    X, y = make_counts()
    texts, _ = make_topics()
    with config_context(sparse_interface=interface):
        results = [
            *(cls().fit_transform(texts) for cls in (CountVectorizer, TfidfVectorizer)),
            HashingVectorizer().transform(texts[:1]),
            TfidfTransformer().fit_transform(X),
            LogisticRegression().fit(X, y).sparsify().coef_,
            SGDRegressor().fit(X, y).sparsify().coef_,
            Lasso().fit(X, y).sparse_coef_,
            NearestNeighbors().fit(X).kneighbors_graph(),
            NearestNeighbors().fit(X).radius_neighbors_graph(),
            SVC().fit(sp.csr_array(X), y).support_vectors_,
            SVC().fit(sp.csr_matrix(X), y).support_vectors_,
        ]
    assert [type(result) for result in results] == [expected] * len(results)


@pytest.mark.parametrize(
    "model", [KMeans(3, random_state=0), MiniBatchKMeans(3, compute_labels=False, random_state=0)]
)
def test_kmeans_composite_methods_take_positional_sample_weight(model):
    X, y = make_counts()
    weights = 1.0 + 20 * y
    expected = clone(model).fit(X, sample_weight=weights)
    assert_array_equal(clone(model).fit_predict(X, None, weights), expected.predict(X))
    assert_array_equal(clone(model).fit_transform(X, None, weights), expected.transform(X))
