"""The pool of an active learner: duplicate keys, diverse selection and synthetic samples."""

from collections.abc import Hashable, Iterator
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from clfast import _core
from clfast._utils.categorical import Schema
from clfast._utils.indexing import as_indexable, is_pandas, is_text_array
from clfast._utils.typing import (
    FloatArray,
    IndexArray,
    InputLike,
)
from clfast._utils.validation import Features
from clfast.text import TfidfVectorizer

#: Each diverse sample is the best of this many candidates, so that outliers are not selected.
_N_CANDIDATES = 8


class SamplePool:
    def __init__(
        self, rows: InputLike, max_threads: int | None, template: SamplePool | None = None
    ) -> None:
        self.rows = as_indexable(rows, "the pool")
        self._max_threads = max_threads
        self.has_texts = is_text_array(self.rows)
        if self.has_texts:
            for text in self.rows:
                if not isinstance(text, str):
                    raise ValueError(
                        f"the pool contains {text!r} among its texts; each must be a str"
                    )
        else:
            self.schema: Schema = template.schema if template else Schema.from_data(self.rows)
            self.features = self.schema.encode(self.rows, self.context)
            if template is None and self.rows.shape[1] == 1 and self._has_distinct_strings():
                raise ValueError("the pool is a table of one column of texts; pass that column")

    def _has_distinct_strings(self) -> bool:
        is_declared = not is_pandas(self.rows) or hasattr(self.rows.dtypes.iloc[0], "categories")
        return not is_declared and sum(self.schema.n_values) > max(20, self.n_rows / 2)

    def __reduce__(self) -> tuple[object, ...]:
        # A validated matrix cannot be pickled, so it is validated again.
        return SamplePool, (self.rows, self._max_threads)

    @property
    def context(self) -> _core.CallContext:
        return _core.CallContext(self._max_threads)

    @property
    def n_rows(self) -> int:
        return self.rows.shape[0]

    @property
    def is_sparse(self) -> bool:
        return self.has_texts or self.features.is_sparse

    def compute_key(self, row: int) -> Hashable:
        """Return a key that is equal for duplicate samples."""
        if self.has_texts:
            return " ".join(self.rows[row].split())
        array = self.features.array
        if not self.features.is_sparse:
            return _to_canonical_bytes(array[row])
        span = slice(array.indptr[row], array.indptr[row + 1])
        columns = array.indices[span].astype(np.int64)
        values = array.data[span]
        return columns[values != 0].tobytes(), _to_canonical_bytes(values[values != 0])

    def validate_like(self, rows: InputLike) -> SamplePool:
        """Return a pool of `rows`, which must have the same container type and features."""
        rows = as_indexable(rows, "rows")
        layouts = [
            (
                samples.shape[1:],
                is_text_array(samples),
                sp.issparse(samples),
                list(getattr(samples, "columns", ())),
            )
            for samples in (rows, self.rows)
        ]
        if layouts[0] != layouts[1]:
            raise ValueError(
                f"rows must be positions in the pool, or have its form and its columns: rows has "
                f"shape {rows.shape}, and the pool has shape {self.rows.shape}"
            )
        return SamplePool(rows, self._max_threads, self)

    def generate_samples(self, n_rows: int, seed: int) -> SamplePool:
        """Return synthetic samples. Each feature is drawn from the pool's marginal distribution."""
        values = _core.generate_artificial_samples(
            self.context, self.features.matrix, self.schema.n_values, n_rows, seed
        )
        if not isinstance(values, tuple):
            # A user can label only plausible samples: values in range, and integer counts.
            pool_values = self.features.array
            values = np.fmin(
                np.fmax(values, np.fmin.reduce(pool_values)), np.fmax.reduce(pool_values)
            )
            values = np.where(
                (np.nan_to_num(pool_values) % 1 == 0).all(axis=0), values.round(), values
            )
        return SamplePool(self.schema.decode(values, self.rows), self._max_threads, self)

    def iter_diverse_indices(
        self,
        is_available: NDArray[np.bool_],
        labelled_indices: IndexArray,
        random: np.random.Generator,
    ) -> Iterator[int]:
        """Yield the available indices by greedy k-means++, starting from `labelled_indices`."""
        min_distances = np.full(self.n_rows, np.inf)
        is_available = is_available.copy()
        for row in random.permutation(labelled_indices)[:256]:
            min_distances = np.minimum(min_distances, self._compute_distances(row))
        while is_available.any():
            weights = np.where(is_available, min_distances, 0)
            if not weights.any():
                # Only duplicates remain.
                yield from random.permutation(np.flatnonzero(is_available)).tolist()
                return
            if not weights.sum() < np.inf:
                weights = is_available.astype(np.float64)
            candidates = np.unique(
                random.choice(self.n_rows, _N_CANDIDATES, p=weights / weights.sum())
            )
            outcomes = (
                (row, np.minimum(min_distances, self._compute_distances(row)))
                for row in candidates.tolist()
            )
            row, min_distances = min(outcomes, key=lambda outcome: outcome[1].sum())
            is_available[row] = False
            yield row

    def _compute_distances(self, row: int) -> NDArray[np.float64]:
        point = self._points.array[[row]]
        point = (point.toarray() if self._points.is_sparse else point)[0].astype(np.float64)
        distances = _core.compute_squared_distances(self.context, self._points.matrix, point)
        return np.where(distances > distances[row] + 1e-14 * distances.max(), distances, 0)

    @cached_property
    def _points(self) -> Features:
        """The samples in a space with meaningful Euclidean distances."""
        if self.has_texts:
            vectorizer = TfidfVectorizer(sublinear_tf=True, dtype=np.float32)
            # The last text ensures a non-empty vocabulary.
            return Features.from_array(
                vectorizer.fit_transform([*self.rows, "0"])[:-1], self.context
            )
        array = self.features.array
        if self.features.is_sparse:
            parts = np.nan_to_num(array.data), array.indices, array.indptr
            return Features.from_array(sp.csr_array(parts, array.shape), self.context)
        n_categories = np.array(self.schema.n_values or [0] * array.shape[1])
        numeric = np.ma.masked_invalid(array[:, n_categories == 0])
        numeric = (numeric - numeric.mean(axis=0, dtype=np.float64)).filled(0)
        if hasattr(self.rows, "columns") or n_categories.any():
            # The columns of a table may have different units.
            stds = numeric.std(axis=0)
            numeric /= np.where(stds > 0, stds, 1)
        if not n_categories.any():
            return Features.from_array(numeric, self.context)
        codes = (
            array[:, n_categories > 0] + (n_categories.cumsum() - n_categories)[n_categories > 0]
        )
        is_present = ~np.isnan(codes)
        values = (
            np.ones(is_present.sum()),
            (is_present.nonzero()[0], codes[is_present].astype(np.int64)),
        )
        one_hot = sp.csr_array(values, (self.n_rows, n_categories.sum()))
        return Features.from_array(
            sp.hstack([sp.csr_array(numeric), one_hot], format="csr"), self.context
        )


def _to_canonical_bytes(values: FloatArray) -> bytes:
    """Zero and NaN each have several bit patterns."""
    return np.where(np.isnan(values), np.nan, values.astype(np.float64) + 0.0).tobytes()
