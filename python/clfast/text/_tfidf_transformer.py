"""TF-IDF weighting of an existing matrix of term counts."""

from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from clfast import _core
from clfast._base import Estimator, check_is_fitted, rollback_on_error
from clfast._utils.arrays import FLOAT_DTYPES, as_c_contiguous
from clfast._utils.param_validation import Rule
from clfast._utils.sparse_interface import get_csr_class
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import CsrMatrix, FloatArray, MatrixLike, StateDict
from clfast._utils.validation import (
    Features,
    check_features,
    get_feature_state,
    restore_feature_state,
)
from clfast.text._tfidf import TFIDF_DOCSTRING_ENTRIES, TFIDF_RULES, compute_idf


class TfidfTransformer(
    OneToOneFeatureMixin,
    TransformerMixin,
    Estimator,
    # `set_output` cannot convert a sparse result to a data frame.
    auto_wrap_output_keys=None,
):
    """Transform a matrix of term counts to a sparse matrix of TF-IDF weights.

    Parameters
    ----------
    %(tfidf_parameters)s
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(idf_)s
    %(n_features_in_)s
    %(feature_names_in_)s

    Examples
    --------
    >>> from clfast.text import TfidfTransformer
    >>> TfidfTransformer().fit_transform([[1, 0, 1], [0, 1, 1]]).toarray().round(2)
    array([[0.81, 0.  , 0.58],
           [0.  , 0.81, 0.58]])
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = Estimator._parameter_rules | TFIDF_RULES
    _docstring_entries: ClassVar[Mapping[str, str]] = TFIDF_DOCSTRING_ENTRIES
    idf_: FloatArray

    def __init__(
        self,
        *,
        norm: str | None = "l2",
        use_idf: bool = True,
        smooth_idf: bool = True,
        sublinear_tf: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.norm = norm
        self.use_idf = use_idf
        self.smooth_idf = smooth_idf
        self.sublinear_tf = sublinear_tf
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rollback_on_error
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Learn the inverse document frequencies.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Term counts.
        %(y_ignored)s

        Returns
        -------
        %(self)s
        """
        self._fit(X)
        return self

    @rollback_on_error
    def fit_transform(self, X: MatrixLike, y: object = None) -> CsrMatrix:
        """Fit to `X` and transform it, validating it only once.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Term counts.
        %(y_ignored)s

        Returns
        -------
        weights : CSR matrix of shape (n_samples, n_features)
            TF-IDF weights: float32 if `X` is float32, and float64 otherwise.
        """
        return self._apply_weighting(self._fit(X))

    def transform(self, X: MatrixLike, copy: bool = True) -> CsrMatrix:
        """Transform term counts to TF-IDF weights.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Term counts.
        copy : bool, default=True
            Ignored: `X` is never modified.

        Returns
        -------
        weights : CSR matrix of shape (n_samples, n_features)
            TF-IDF weights: float32 if `X` is float32, and float64 otherwise.
        """
        check_is_fitted(self)
        self._check_parameters()
        return self._apply_weighting(check_features(self, X, self._create_context(), reset=False))

    def _fit(self, X: MatrixLike) -> Features:
        self._check_parameters()
        self.__dict__.pop("idf_", None)
        with self._open_progress_context(type(self).__name__) as context:
            counts = check_features(self, X, context, reset=True)
            if self.use_idf:
                document_counts = _core.count_document_frequencies(context, counts.matrix)
                idf = compute_idf(counts.n_rows, document_counts, smooth=bool(self.smooth_idf))
                self.idf_ = idf.astype(counts.dtype, copy=False)
        return counts

    def _apply_weighting(self, counts: Features) -> CsrMatrix:
        if self.use_idf and not hasattr(self, "idf_"):
            raise NotFittedError("use_idf is True, but idf_ is not fitted; call fit again")
        idf = as_c_contiguous(self.idf_, np.float64) if self.use_idf else None
        weighting = _core.Weighting(sublinear=bool(self.sublinear_tf), norm=self.norm)
        with self._open_progress_context(type(self).__name__) as context:
            if not counts.is_sparse:
                counts = Features.from_array(sp.csr_array(counts.array), context)
            data = _core.apply_weighting(context, counts.matrix, weighting, idf)
        # Copies, so that an in-place operation on the result cannot corrupt X.
        indices = counts.array.indices[: len(data)].copy()
        indptr = counts.array.indptr.copy()
        weights = get_csr_class()((data, indices, indptr), shape=counts.array.shape)
        weights.has_canonical_format = True
        return weights

    def _get_fitted_state(self) -> StateDict:
        has_n_features = hasattr(self, "n_features_in_")
        feature_state = (
            get_feature_state(self) if has_n_features else {"n_features": len(self.idf_)}
        )
        return feature_state | {"idf": getattr(self, "idf_", None)}

    def _set_fitted_state(self, state: StateReader) -> None:
        n_features = restore_feature_state(self, state)
        if "idf" in state:
            self.idf_ = state.read_array("idf", (n_features,), *FLOAT_DTYPES)

    def __sklearn_is_fitted__(self) -> bool:
        # A user may assign `idf_` instead of calling `fit`.
        return hasattr(self, "n_features_in_") or hasattr(self, "idf_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
