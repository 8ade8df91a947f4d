"""Invalid input raises a descriptive error, and extreme input never produces NaN."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.validation import has_fit_parameter

from clfast._base import Estimator
from tests.contract.estimators import (
    ENTRIES,
    parametrize_entries,
    parametrize_estimators,
    parametrize_matrix_estimators,
    parametrize_text_estimators,
)

parametrize_classifiers = parametrize_entries(
    [entry for entry in ENTRIES if is_classifier(entry.prototype)]
)


class InvalidParameter:
    def __repr__(self):
        return "nonsense"


@parametrize_estimators
def test_parameter_error_reports_name_value_and_constraint(entry):
    X, y = entry.make_data()
    for name in entry.prototype.get_params():
        with pytest.raises(ValueError, match=f"^{name} is nonsense; it must be .+"):
            entry.fit_and_apply(X, y, **{name: InvalidParameter()})


@parametrize_estimators
@pytest.mark.parametrize("value", [-1, 0, 1e-300, 1e300, 10**30, np.nan, np.inf, "", (), [-1]])
@pytest.mark.slow
def test_extreme_parameter_is_rejected_or_gives_no_nan(entry, value):
    X, y = entry.make_data()
    for name in entry.prototype.get_params():
        try:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                output = entry.fit_and_apply(X, y, **{name: value})
        except TypeError, ValueError:
            continue
        assert not np.isnan(output).any(), name


@parametrize_entries(
    [entry for entry in ENTRIES if entry.prototype.__sklearn_tags__().requires_fit]
)
def test_unfitted_estimator_raises_not_fitted_error(entry):
    with pytest.raises(NotFittedError):
        entry.compute_output(entry.create_estimator(), entry.make_data()[0])


@parametrize_matrix_estimators
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("value", "value_name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_non_finite_value_error_reports_row_and_column(
    entry, convert, value, value_name, simd_level
):
    X, y = entry.make_data()
    model = entry.create_estimator().fit(X, y)
    X[41, 36] = value
    if value_name == "NaN" and model.__sklearn_tags__().input_tags.allow_nan:
        assert np.isfinite(
            [entry.fit_and_apply(convert(X), y), entry.compute_output(model, convert(X))]
        ).all()
        return
    for operation in (
        lambda X: entry.fit_and_apply(X, y),
        lambda X: entry.compute_output(model, X),
    ):
        with pytest.raises(ValueError, match=f"X contains {value_name} in row 41, column 36"):
            operation(convert(X))


@parametrize_matrix_estimators
@pytest.mark.parametrize("convert", [sp.csr_array, sp.csc_array, sp.coo_array])
@pytest.mark.parametrize("index", [60, 2**31 - 1, -1])
def test_out_of_range_sparse_index_is_rejected(entry, convert, index, simd_level):
    X, y = entry.make_data()
    X = convert(X)
    (X.col if X.format == "coo" else X.indices)[5] = index
    with pytest.raises(ValueError, match=r"ind(ex|ices)"):
        entry.fit_and_apply(X, y)


@parametrize_estimators
def test_failed_fit_does_not_change_model(entry, monkeypatch):
    X, y = entry.make_data()
    model = entry.create_estimator().fit(X, y)
    original_pickle = pickle.dumps(model)

    def raise_interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(Estimator, "_open_progress_context", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        entry.compute_output(model.fit(X if entry.takes_text else X[:, 1:], y), X)
    assert pickle.dumps(model) == original_pickle


@parametrize_matrix_estimators
def test_inconsistent_shapes_are_rejected(entry):
    X, y = entry.make_data()
    if entry.prototype.__sklearn_tags__().target_tags.required:
        with pytest.raises(ValueError, match="y has length 59, but X has n_samples=60"):
            entry.fit_and_apply(X, y[1:])
    if has_fit_parameter(entry.prototype, "sample_weight"):
        with pytest.raises(ValueError, match="sample_weight has length 2"):
            entry.create_estimator().fit(X, y, sample_weight=[1, 2])
    with pytest.raises(ValueError, match=r"X has 36 features, but .* is expecting 37"):
        entry.compute_output(entry.create_estimator().fit(X, y), X[:, 1:])


@parametrize_matrix_estimators
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("exponent", [-1, 0.4, 0.9, 1])
@pytest.mark.slow
def test_extreme_values_are_rejected_or_give_no_nan(entry, dtype, exponent):
    X, y = entry.make_data()
    X_extreme = (X / X.max() * float(np.finfo(dtype).max) ** exponent).astype(dtype)
    for X_train in (X_extreme, X.astype(dtype)):
        try:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                output = entry.compute_output(entry.create_estimator().fit(X_train, y), X_extreme)
        except ValueError as error:
            assert "large" in str(error)  # noqa: PT017 (the error is optional)
        else:
            assert not np.isnan(output).any()


@parametrize_text_estimators
@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ("one text", "string object received"),
        (["a", None, "c"], "document 1 is None; it must be a str"),
        (["a", "b", np.nan], "document 2 is nan"),
        (pa.array(["a", None, "c"]), "document 1 is None"),
        (pd.DataFrame({"text": ["a", "b", "c"]}), "DataFrame; pass a list"),
        (7, "int; pass a list"),
    ],
)
def test_invalid_text_collection_is_rejected(entry, texts, message):
    model = entry.create_estimator().fit(*entry.make_data())
    for operation in (
        lambda: entry.fit_and_apply(texts, ["x", "y", "x"]),
        lambda: entry.compute_output(model, texts),
    ):
        with pytest.raises((TypeError, ValueError), match=message):
            operation()


@parametrize_classifiers
@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a", None], "one class, 'a'; it must have at least two"),
        ([None, ""], "no labels"),
        (["cat", 7], "mixes strings such as 'cat' with numbers such as 7"),
        ([0.5, 1.5], "continuous"),
    ],
)
def test_invalid_class_labels_are_rejected(entry, labels, message):
    with pytest.raises(ValueError, match=message):
        entry.fit_and_apply(entry.make_data()[0], labels * 30)
