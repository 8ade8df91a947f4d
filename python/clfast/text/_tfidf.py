"""`TfidfVectorizer`, and the TF-IDF definitions that it shares with `TfidfTransformer`."""

import warnings
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from sklearn.exceptions import NotFittedError

from clfast import _core
from clfast._utils.arrays import FLOAT_DTYPES
from clfast._utils.param_validation import BOOLEAN, OneOf, Rule
from clfast._utils.typing import CsrMatrix, Float64Array, FloatArray
from clfast.text._analysis import DocumentsLike, Preprocessor, Tokenizer
from clfast.text._count import CountVectorizer

TFIDF_RULES = {
    "norm": OneOf("l1", "l2", None),
    "use_idf": BOOLEAN,
    "smooth_idf": BOOLEAN,
    "sublinear_tf": BOOLEAN,
}
TFIDF_DOCSTRING_ENTRIES = {
    "tfidf_parameters": """
        norm : {"l1", "l2"} or None, default="l2"
            Norm that is scaled to 1 in each output row.
        use_idf : bool, default=True
            Whether to multiply each column by its inverse document frequency, `ln(n / df) + 1`.
        smooth_idf : bool, default=True
            Whether to add 1 to `n` and `df`, as if an additional document contained every term.
        sublinear_tf : bool, default=False
            Whether to replace each nonzero count by `1 + ln(count)`.""",
    "idf_": """
        idf_ : ndarray of shape (n_features,)
            Inverse document frequency of each term. Defined only if `use_idf=True`.""",
}
#: With more terms than this per entry, a lookup table is faster than a logarithm for each term.
_MIN_TERMS_PER_TABLE_ENTRY = 4


def compute_idf(
    n_documents: int, document_counts: NDArray[Any], *, smooth: bool = True
) -> Float64Array:
    """Compute `ln(n / df) + 1`. `smooth` adds 1 to both `n` and `df`."""
    table_size = int(document_counts.max(initial=0)) + 1
    has_integer_counts = document_counts.dtype.kind in "iu"
    if has_integer_counts and len(document_counts) > _MIN_TERMS_PER_TABLE_ENTRY * table_size:
        lookup_table = compute_idf(n_documents, np.arange(table_size), smooth=smooth)
        return lookup_table[document_counts]
    # A term of a fixed vocabulary may have a document frequency of 0.
    ratios = (n_documents + smooth) / np.maximum(document_counts + float(smooth), 1.0)
    return np.log(ratios.clip(1.0, out=ratios), out=ratios) + 1.0


class TfidfVectorizer(CountVectorizer):
    """Convert documents to a sparse matrix of TF-IDF weights.

    Parameters
    ----------
    %(analysis_parameters)s
    %(vocabulary_parameters)s
    %(binary)s
    dtype : dtype, default=numpy.float64
        Data type of the output: float32 or float64. An integer type gives float64 and a warning.
    %(tfidf_parameters)s
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(vocabulary_attributes)s
    %(idf_)s

    Examples
    --------
    >>> from clfast.text import TfidfVectorizer
    >>> vectorizer = TfidfVectorizer()
    >>> vectorizer.fit_transform(["the cat", "the dog"]).toarray().round(2)
    array([[0.81, 0.  , 0.58],
           [0.  , 0.81, 0.58]])
    >>> vectorizer.vocabulary_
    {'cat': 0, 'dog': 1, 'the': 2}
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = CountVectorizer._parameter_rules | TFIDF_RULES
    _docstring_entries: ClassVar[Mapping[str, str]] = TFIDF_DOCSTRING_ENTRIES

    def __init__(
        self,
        *,
        input: str = "content",
        encoding: str = "utf-8",
        decode_error: str = "strict",
        strip_accents: str | Callable[[str], str] | None = None,
        lowercase: bool = True,
        preprocessor: Preprocessor | None = None,
        tokenizer: Tokenizer | None = None,
        stop_words: str | Collection[str] | None = None,
        token_pattern: str | None = None,
        ngram_range: tuple[int, int] = (1, 1),
        analyzer: str | Tokenizer = "word",
        max_df: float = 1.0,
        min_df: float = 1,
        max_features: int | None = None,
        vocabulary: Mapping[str, int] | Iterable[str] | None = None,
        binary: bool = False,
        dtype: DTypeLike = np.float64,
        norm: str | None = "l2",
        use_idf: bool = True,
        smooth_idf: bool = True,
        sublinear_tf: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.input = input
        self.encoding = encoding
        self.decode_error = decode_error
        self.strip_accents = strip_accents
        self.lowercase = lowercase
        self.preprocessor = preprocessor
        self.tokenizer = tokenizer
        self.stop_words = stop_words
        self.token_pattern = token_pattern
        self.ngram_range = ngram_range
        self.analyzer = analyzer
        self.max_df = max_df
        self.min_df = min_df
        self.max_features = max_features
        self.vocabulary = vocabulary
        self.binary = binary
        self.dtype = dtype
        self.norm = norm
        self.use_idf = use_idf
        self.smooth_idf = smooth_idf
        self.sublinear_tf = sublinear_tf
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def idf_(self) -> FloatArray:
        """Inverse document frequency of each term, of shape (n_features,)."""
        idf = self._get_idf()
        if idf is None:
            raise AttributeError("idf_ is not defined when use_idf=False")
        return idf.astype(self._resolve_dtype(), copy=False)

    @idf_.setter
    def idf_(self, value: ArrayLike) -> None:
        if not self.use_idf:
            raise ValueError("`idf_` cannot be set when `use_idf=False`.")
        idf = np.array(value, np.float64)
        has_terms = hasattr(self, "_terms") or self.vocabulary is not None
        n_terms = len(self._get_terms()) if has_terms else idf.size
        if idf.shape != (n_terms,) or not np.isfinite(idf).all():
            raise ValueError(
                f"idf_ has the shape {idf.shape}; it must be finite and have the shape ({n_terms},)"
                f"; it has {np.count_nonzero(~np.isfinite(idf))} non-finite value(s)"
            )
        self._idf = idf

    def _resolve_dtype(self) -> np.dtype:
        return np.dtype(self.dtype if np.dtype(self.dtype) in FLOAT_DTYPES else np.float64)

    def _warn_unused_parameters(self) -> None:
        super()._warn_unused_parameters()
        if self._resolve_dtype() != self.dtype:
            warnings.warn(
                f"dtype={self.dtype} cannot represent TF-IDF weights; float64 is used", stacklevel=4
            )

    def _create_weighting(self) -> _core.Weighting:
        return _core.Weighting(
            binary=bool(self.binary), sublinear=bool(self.sublinear_tf), norm=self.norm
        )

    def _compute_idf(
        self, n_documents: int, document_counts: NDArray[np.integer]
    ) -> Float64Array | None:
        if not self.use_idf:
            return None
        return compute_idf(n_documents, document_counts, smooth=bool(self.smooth_idf))

    def _get_idf(self) -> Float64Array | None:
        if self.use_idf and self._idf is None:
            raise NotFittedError("The TF-IDF vectorizer is not fitted")
        return self._idf if self.use_idf else None

    def _fit_transform_fixed_vocabulary(self, raw_documents: DocumentsLike) -> CsrMatrix:
        # The IDF and the weights need one pass each, and an iterator can be consumed only once.
        batches = list(self._resolve_analysis().iter_batches(raw_documents))
        counts = self._transform_batches(batches, _core.Weighting(), None, np.dtype(np.float32))
        n_documents, n_terms = counts.shape
        self._idf = self._compute_idf(n_documents, np.bincount(counts.indices, minlength=n_terms))
        return self._transform_batches(
            batches, self._create_weighting(), self._idf, self._resolve_dtype()
        )
