"""Output is independent of the input's container and layout. Input is not copied or modified."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from tests.contract.estimators import (
    MATRIX_ENTRIES,
    parametrize_entries,
    parametrize_matrix_estimators,
    parametrize_text_estimators,
)

pytestmark = pytest.mark.slow

parametrize_dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def copy_misaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


def iter_dense_variants(X, directory):
    np.save(directory / "X.npy", X)
    yield np.load(directory / "X.npy", mmap_mode="r")
    yield np.asfortranarray(X)
    yield X.repeat(2, axis=1)[:, ::2]
    yield X[::-1].copy()[::-1]
    yield X.astype(X.dtype.newbyteorder())
    yield copy_misaligned(X)
    yield pd.DataFrame(X).add_prefix("column ")


def iter_sparse_variants(X):
    yield from (X.asformat(sparse_format) for sparse_format in ("csc", "coo", "lil", "dok", "bsr"))
    yield sp.csr_matrix(X)
    yield pd.DataFrame(X.toarray()).astype(pd.SparseDtype(X.dtype, 0))
    with_int64_indices = X.copy()
    with_int64_indices.indices = X.indices.astype(np.int64)
    with_int64_indices.indptr = X.indptr.astype(np.int64)
    yield with_int64_indices
    with_non_native_buffers = X.copy()
    with_non_native_buffers.data = copy_misaligned(X.data)
    with_non_native_buffers.indices = X.indices.astype(">i4")
    yield with_non_native_buffers
    flipped = X[:, ::-1].sorted_indices()
    descending_indices = X.shape[1] - 1 - flipped.indices
    yield sp.csr_array((flipped.data, descending_indices, X.indptr), X.shape)
    # Duplicate entries that sum to the original values.
    yield sp.csr_array(((X.data / 2).repeat(2), X.indices.repeat(2), 2 * X.indptr), X.shape)


def take_snapshot(X):
    return pickle.dumps((X.data, X.indices) if getattr(X, "format", "") == "csr" else X)


@parametrize_matrix_estimators
@parametrize_dtypes
@pytest.mark.parametrize("is_sparse", [False, True])
def test_output_is_independent_of_matrix_layout(entry, dtype, is_sparse, tmp_path):
    X, y = entry.make_data()
    X = sp.csr_array(X.astype(dtype)) if is_sparse else X.astype(dtype)
    expected = entry.fit_and_apply(X, y)
    assert expected.dtype == dtype
    variants = iter_sparse_variants(X) if is_sparse else iter_dense_variants(X, tmp_path)
    for X_variant in variants:
        snapshot = take_snapshot(X_variant)
        assert_array_equal(entry.fit_and_apply(X_variant, y), expected, strict=True)
        assert take_snapshot(X_variant) == snapshot


@parametrize_matrix_estimators
def test_integers_and_lists_are_converted_to_float64(entry):
    X, y = entry.make_data()
    X = (X > 0.1).astype(np.float64)
    for X_variant in (X.astype(int), X.astype(bool), X.tolist()):
        assert_array_equal(
            entry.fit_and_apply(X_variant, y.tolist()), entry.fit_and_apply(X, y), strict=True
        )


@parametrize_entries([entry for entry in MATRIX_ENTRIES if not entry.copies_samples])
@parametrize_dtypes
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_contiguous_or_csr_input_is_not_copied(entry, dtype, convert):
    X, y = entry.make_data(1000, 2000)
    max_bytes = X.size // 2
    X = convert(X.astype(dtype))
    entry.fit_and_apply(X, y)
    tracemalloc.start()
    entry.fit_and_apply(X, y)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < max_bytes


@parametrize_matrix_estimators
def test_sparse_input_is_not_densified(entry):
    if entry.has_dense_cost:
        n_samples = 2000
        # 80 MB if dense, which tracemalloc detects.
        n_elements = 10**7
    else:
        n_samples = 10_000 if entry.is_quadratic else 100_000
        # 400 GB if dense, which cannot be allocated.
        n_elements = 5 * 10**10
    X, y = entry.make_data(n_samples, 4)
    X = sp.csr_array(X)
    X.resize(len(y), n_elements // len(y))
    if entry.has_dense_cost:
        tracemalloc.start()
    # `entry.fit_and_apply` would densify a sparse output.
    output = entry.compute_raw_output(entry.create_estimator().fit(X, y), X)
    assert output.shape[0] == len(y)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 10**7


@parametrize_matrix_estimators
def test_model_fitted_on_dense_float64_accepts_sparse_float32(entry):
    X, y = entry.make_data()
    model = entry.create_estimator().fit(X, y)
    actual = entry.compute_output(model, sp.csr_array(X.astype(np.float32)))
    assert_allclose(actual, entry.compute_output(model, X), rtol=1e-4, atol=1e-4)


@parametrize_text_estimators
@pytest.mark.parametrize(
    "convert",
    [
        tuple,
        iter,
        np.array,
        lambda texts: np.array(texts, object),
        lambda texts: pd.Series(texts, index=range(len(texts), 0, -1), dtype=object),
        lambda texts: pd.Series(texts, dtype="string[pyarrow]"),
        lambda texts: pd.Series(texts, dtype="category"),
        lambda texts: pa.array(["excluded", *texts])[1:],
        lambda texts: pa.array(texts, pa.string_view()),
        lambda texts: pa.array(texts).dictionary_encode(),
        lambda texts: pa.chunked_array([texts[:7], [], texts[7:]], pa.large_string()),
    ],
)
def test_output_is_independent_of_text_container(entry, convert):
    # An iterator of 4200 texts is consumed in more than one batch.
    texts, y = entry.make_data(4200)
    actual = entry.compute_output(entry.create_estimator().fit(convert(texts), y), convert(texts))
    assert_array_equal(actual, entry.fit_and_apply(texts, y), strict=True)
