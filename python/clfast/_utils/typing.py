"""Type aliases and protocols. A name that ends in `Like` describes unvalidated user input.

Aliases are evaluated lazily, so this module imports only NumPy at run time.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    import pyarrow as pa
    import scipy.sparse as sp

#: float32 or float64, usually the dtype of the input.
type FloatArray = NDArray[np.floating]
type FloatDType = np.dtype[np.floating]
type Float32Array = NDArray[np.float32]
type Float64Array = NDArray[np.float64]
type IndexArray = NDArray[np.integer]
type BoolArray = NDArray[np.bool_]
#: Class labels, whose dtype is a string, integer, boolean, float or object type.
type LabelArray = NDArray[Any]
type SparseMatrix = sp.sparray | sp.spmatrix
type CsrMatrix = sp.csr_array | sp.csr_matrix
type ArrowStrings = pa.Array | pa.ChunkedArray

#: `X` of shape (n_samples, n_features): an array, sparse matrix, data frame or nested sequence.
type MatrixLike = ArrayLike | SparseMatrix | Indexable | Sequence[Sequence[object]]
#: Raw documents: a list, iterator, NumPy array, pandas or polars column, or Arrow array.
type TextsLike = Iterable[str]
#: `X` of an estimator that passes it to a sub-estimator.
type InputLike = MatrixLike | TextsLike
#: Tokenized sentences.
type SentencesLike = Iterable[Iterable[str]]
#: `y` of a classifier, in which None marks an unlabelled sample.
type LabelsLike = ArrayLike | Iterable[object]
type Label = str | int | float | np.generic
#: The `unlabelled` parameter.
type MarkersLike = Label | Collection[Label] | None
type ClassWeightLike = Mapping[Any, float] | str | None
type RandomStateLike = int | np.integer | np.random.RandomState | None
type StrPath = str | PathLike[str]
#: Fitted state to write to a model file. `StateReader` reads it back.
type StateDict = dict[str, object]


class Indexable(Protocol):
    """Samples that `take_rows` accepts: an array, CSR matrix, data frame or `EncodedTable`."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def ndim(self) -> int: ...
    def __getitem__(self, key: Any, /) -> Any: ...


class EstimatorLike(Protocol):
    """An estimator with scikit-learn's interface."""

    def fit(self, *args: Any, **kwargs: Any) -> Self: ...
    def get_params(self, deep: bool = True) -> dict[str, Any]: ...
    def set_params(self, **params: object) -> Self: ...


class FittedClassifier(Protocol):
    """A fitted classifier. As in scikit-learn, test for `predict_proba` with `hasattr`."""

    @property
    def classes_(self) -> LabelArray: ...
    def predict(self, X: Any, /) -> LabelArray: ...
    def predict_proba(self, X: Any, /) -> NDArray[Any]: ...


class ClassifierLike(EstimatorLike, FittedClassifier, Protocol):
    """A classifier with scikit-learn's interface."""
