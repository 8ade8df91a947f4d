"""The methods that `clfast curve` compares."""

from typing import Any

from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from clfast._text_classifier.estimator import TextClassifier
from clfast.ensemble import (
    AdaBoostM1Classifier,
    BaggingClassifier,
    DecorateClassifier,
    RandomForestClassifier,
)
from clfast.evaluation import Active
from clfast.linear_model import LogisticRegression
from clfast.naive_bayes import ComplementNB
from clfast.svm import LinearSVC
from clfast.text import TfidfVectorizer
from clfast.tree import C45Classifier

#: The key is whether the input is text.
DEFAULT_METHODS = {
    False: ["c45", "bagging", "adaboost", "decorate"],
    True: ["naive-bayes", "svm", "text-classifier"],
}
_TREE_METHODS = {
    "c45": C45Classifier(),
    "bagging": BaggingClassifier(n_estimators=15),
    "adaboost": AdaBoostM1Classifier(),
    "decorate": DecorateClassifier(),
    "forest": RandomForestClassifier(),
}
_COMMITTEE_STRATEGIES = {
    "query-by-bagging": "bagging",
    "query-by-boosting": "boosting",
    "active-decorate": "decorate",
}


def build_method(name: str, X: object) -> Any:
    """`X` is a list of texts or a data frame."""
    has_texts = isinstance(X, list)
    if name in _COMMITTEE_STRATEGIES:
        return Active(None, _COMMITTEE_STRATEGIES[name])
    if name == "uncertainty":
        return Active(build_method("logistic", X), "uncertainty")
    if name in ("naive-bayes", "text-classifier") and not has_texts:
        raise ValueError(f"the method {name} learns from texts; name their column with --text")
    if name == "text-classifier":
        return TextClassifier(calibrate=False)
    linear_methods = {
        "logistic": LogisticRegression(C=10 if has_texts else 1),
        "svm": LinearSVC(),
        "naive-bayes": ComplementNB(),
    }
    if has_texts:
        return make_pipeline(
            TfidfVectorizer(sublinear_tf=True), (_TREE_METHODS | linear_methods)[name]
        )
    if name in _TREE_METHODS:
        return _TREE_METHODS[name]
    numeric_pipeline = make_pipeline(
        SimpleImputer(keep_empty_features=True), StandardScaler(with_mean=not hasattr(X, "sparse"))
    )
    encoder = make_column_transformer(
        (numeric_pipeline, make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
    )
    return make_pipeline(encoder, linear_methods[name])
