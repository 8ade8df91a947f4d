"""`HashingVectorizer`: term counts by feature hashing, without a vocabulary."""

from collections.abc import Callable, Collection
from typing import ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from clfast import _core
from clfast._utils.arrays import FLOAT_DTYPES
from clfast._utils.param_validation import BOOLEAN, IntegerRange, OneOf, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import CsrMatrix, StateDict
from clfast.text._analysis import DocumentsLike, Preprocessor, Tokenizer
from clfast.text._csr import get_kernel_dtype, stack_csr_batches
from clfast.text._validation import check_document_collection
from clfast.text._vectorizer import Vectorizer

_HASH_NAME = "murmur3-32"


class HashingVectorizer(TransformerMixin, Vectorizer, auto_wrap_output_keys=None):
    """Convert documents to a sparse matrix of hashed term counts.

    The vectorizer is stateless. It uses the same hash function as scikit-learn, 32-bit MurmurHash3.

    Parameters
    ----------
    %(analysis_parameters)s
    n_features : int, default=2**20
        Number of output features.
    %(binary)s
    norm : {"l1", "l2"} or None, default="l2"
        Norm that is scaled to 1 in each output row.
    alternate_sign : bool, default=True
        Whether the hash also determines the sign of each term, so that collisions tend to cancel.
    dtype : dtype, default=numpy.float64
        Data type of the output. An integer type gives float64 unless `norm=None`.
    %(n_jobs)s
    %(verbose)s

    Examples
    --------
    >>> from clfast.text import HashingVectorizer
    >>> HashingVectorizer(n_features=16).transform(["the cat", "the dog"]).shape
    (2, 16)
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = Vectorizer._parameter_rules | {
        "n_features": IntegerRange(1, 2**31 - 1),
        "norm": OneOf("l1", "l2", None),
        "alternate_sign": BOOLEAN,
    }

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
        n_features: int = 2**20,
        binary: bool = False,
        norm: str | None = "l2",
        alternate_sign: bool = True,
        dtype: DTypeLike = np.float64,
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
        self.n_features = n_features
        self.binary = binary
        self.norm = norm
        self.alternate_sign = alternate_sign
        self.dtype = dtype
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: DocumentsLike, y: object = None) -> Self:
        """Validate the parameters. Nothing is learned.

        Parameters
        ----------
        %(X_documents)s
        %(y_ignored)s

        Returns
        -------
        %(self)s
        """
        self._check_parameters()
        self._warn_unused_parameters()
        if isinstance(X, str):
            check_document_collection(X)
        return self

    def partial_fit(self, X: DocumentsLike, y: object = None) -> Self:
        """Validate the parameters. Nothing is learned.

        Parameters
        ----------
        %(X_documents)s
        %(y_ignored)s

        Returns
        -------
        %(self)s
        """
        return self.fit(X)

    def transform(self, X: DocumentsLike) -> CsrMatrix:
        """Transform documents to a document-term matrix.

        Parameters
        ----------
        %(X_documents)s

        Returns
        -------
        %(document_term_matrix)s
        """
        self._check_parameters()
        dtype = self._resolve_dtype()
        weighting = _core.Weighting(binary=bool(self.binary), norm=self.norm)
        with self._open_progress_context(type(self).__name__) as context:
            csr_batches = [
                _core.hash_terms(
                    context,
                    analyzer,
                    documents,
                    self.n_features,
                    bool(self.alternate_sign),
                    weighting,
                    get_kernel_dtype(dtype),
                )
                for analyzer, documents in self._resolve_analysis().iter_batches(X)
            ]
        return stack_csr_batches(csr_batches, self.n_features, dtype)

    def _resolve_dtype(self) -> np.dtype:
        can_represent_output = self.norm is None or np.dtype(self.dtype) in FLOAT_DTYPES
        return np.dtype(self.dtype if can_represent_output else np.float64)

    def _get_fitted_state(self) -> StateDict:
        return super()._get_fitted_state() | {"hash": _HASH_NAME}

    def _set_fitted_state(self, state: StateReader) -> None:
        super()._set_fitted_state(state)
        state.read_value("hash", OneOf(_HASH_NAME))

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags
