"""`CountVectorizer`: vocabulary selection and term counting."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from numbers import Integral
from typing import ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, DTypeLike, NDArray
from sklearn.exceptions import NotFittedError

from clfast import _core
from clfast._base import rollback_on_error
from clfast._utils.param_validation import BOOLEAN, COLLECTION, NONE, IntegerRange, RealRange, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import CsrMatrix, Float64Array, MatrixLike, StateDict
from clfast._utils.validation import Features
from clfast._utils.vocabulary import Terms
from clfast.text._analysis import DocumentsLike, PreparedBatch, Preprocessor, Tokenizer
from clfast.text._csr import get_kernel_dtype, stack_csr_batches
from clfast.text._vectorizer import Vectorizer


class CountVectorizer(Vectorizer):
    """Convert documents to a sparse matrix of term counts.

    Parameters
    ----------
    %(analysis_parameters)s
    %(vocabulary_parameters)s
    %(binary)s
    dtype : dtype, default=numpy.int64
        Data type of the output.
    %(n_jobs)s
    %(verbose)s

    Attributes
    ----------
    %(vocabulary_attributes)s

    Examples
    --------
    >>> from clfast.text import CountVectorizer
    >>> vectorizer = CountVectorizer()
    >>> vectorizer.fit_transform(["The cat sat.", "The cat saw the dog."]).toarray()
    array([[1, 0, 1, 0, 1],
           [1, 1, 0, 1, 2]])
    >>> vectorizer.get_feature_names_out().tolist()
    ['cat', 'dog', 'sat', 'saw', 'the']
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = Vectorizer._parameter_rules | {
        "max_df": RealRange(0, 1) | IntegerRange(1),
        "min_df": RealRange(0, 1) | IntegerRange(1),
        "max_features": NONE | IntegerRange(1),
        "vocabulary": NONE | COLLECTION,
    }
    _docstring_entries: ClassVar[Mapping[str, str]] = {
        "vocabulary_parameters": """
            max_df : float or int, default=1.0
                Maximum document frequency of a term: a fraction of the documents if it is a float,
                and a count if it is an int.
            min_df : float or int, default=1
                Minimum document frequency of a term, in the same form as `max_df`.
            max_features : int or None, default=None
                Maximum vocabulary size. The terms with the highest total counts are selected.
            vocabulary : mapping, iterable of str or None, default=None
                Fixed vocabulary, as terms or as a mapping from term to feature index. It
                overrides `max_df`, `min_df` and `max_features`.""",
        "vocabulary_attributes": """
            vocabulary_ : dict
                Mapping from each term to its feature index.
            fixed_vocabulary_ : bool
                Whether the vocabulary was provided by `vocabulary` rather than learned.""",
    }
    _terms: Terms
    _idf: Float64Array | None = None

    fixed_vocabulary_ = False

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
        dtype: DTypeLike = np.int64,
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
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def vocabulary_(self) -> dict[str, int]:
        """Mapping from each term to its feature index, built on first access."""
        if not hasattr(self, "_terms"):
            raise NotFittedError("Vocabulary not fitted or provided")
        return self._terms.term_to_index

    @vocabulary_.setter
    def vocabulary_(self, vocabulary: Mapping[str, int]) -> None:
        self._terms = Terms.from_vocabulary(vocabulary)

    def fit(self, raw_documents: DocumentsLike, y: object = None) -> Self:
        """Learn the vocabulary, and in `TfidfVectorizer` the inverse document frequencies.

        Parameters
        ----------
        %(raw_documents)s
        %(y_ignored)s

        Returns
        -------
        %(self)s
        """
        self.fit_transform(raw_documents)
        return self

    @rollback_on_error
    def fit_transform(self, raw_documents: DocumentsLike, y: object = None) -> CsrMatrix:
        """Fit to the documents and transform them, iterating over them only once.

        Parameters
        ----------
        %(raw_documents)s
        %(y_ignored)s

        Returns
        -------
        %(document_term_matrix)s
        """
        self._check_parameters()
        self._warn_unused_parameters()
        if self.vocabulary is not None:
            self._set_fixed_vocabulary()
            return self._fit_transform_fixed_vocabulary(raw_documents)
        counter = _core.TermCounter()
        dtype = self._resolve_dtype()
        with self._open_progress_context(type(self).__name__) as context:
            for analyzer, documents in self._resolve_analysis().iter_batches(raw_documents):
                counter.add_documents(context, analyzer, documents)
            document_counts = counter.merge_vocabularies(context)
            n_documents = counter.n_documents
            count_occurrences = partial(counter.count_occurrences, self._create_context())
            term_indices = self._select_terms(count_occurrences, n_documents, document_counts)
            idf = self._compute_idf(n_documents, document_counts[term_indices])
            selection = counter.select_terms(
                context, term_indices, self._create_weighting(), idf, get_kernel_dtype(dtype)
            )
        self._terms = Terms(*selection.terms)
        self._idf = idf
        self.fixed_vocabulary_ = False
        return stack_csr_batches([selection.matrix], len(self._terms), dtype)

    def transform(self, raw_documents: DocumentsLike) -> CsrMatrix:
        """Transform documents to a document-term matrix. Out-of-vocabulary terms are ignored.

        Parameters
        ----------
        %(raw_documents)s

        Returns
        -------
        %(document_term_matrix)s
        """
        self._check_parameters()
        batches = self._resolve_analysis().iter_batches(raw_documents)
        return self._transform_batches(
            batches, self._create_weighting(), self._get_idf(), self._resolve_dtype()
        )

    def inverse_transform(self, X: MatrixLike) -> list[NDArray[np.object_]]:
        """Return the terms with a nonzero value in each row of `X`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Document-term matrix.

        Returns
        -------
        terms : list of ndarray of str
            Terms of each sample, in the order of their feature indices.
        """
        terms = self.get_feature_names_out()
        matrix = sp.csr_array(Features.from_array(X, self._create_context()).array)
        if matrix.shape[1] != len(terms):
            raise ValueError(
                f"X has {matrix.shape[1]} features, but the vocabulary has {len(terms)} terms"
            )
        row_slices = map(slice, matrix.indptr[:-1], matrix.indptr[1:], strict=True)
        return [terms[matrix.indices[row][matrix.data[row] != 0]] for row in row_slices]

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """Return the term of each output feature.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Ignored. Present for compatibility with scikit-learn.

        Returns
        -------
        feature_names : ndarray of shape (n_features,), dtype=object
            Terms, in the order of their feature indices.
        """
        return np.array(self._get_terms().to_list(), dtype=object)

    def _create_weighting(self) -> _core.Weighting:
        return _core.Weighting(binary=bool(self.binary))

    def _compute_idf(
        self, n_documents: int, document_counts: NDArray[np.integer]
    ) -> Float64Array | None:
        return None

    def _get_idf(self) -> Float64Array | None:
        return None

    def _fit_transform_fixed_vocabulary(self, raw_documents: DocumentsLike) -> CsrMatrix:
        return self.transform(raw_documents)

    def _set_fixed_vocabulary(self) -> None:
        assert self.vocabulary is not None
        normalize_terms = self._resolve_analysis().normalize_terms
        self._terms = Terms.from_vocabulary(self.vocabulary, normalize_terms)
        self.fixed_vocabulary_ = True

    def _get_terms(self) -> Terms:
        """Return the fitted terms. A fixed `vocabulary` does not require `fit`."""
        if not hasattr(self, "_terms"):
            if self.vocabulary is None:
                raise NotFittedError("Vocabulary not fitted or provided")
            self._set_fixed_vocabulary()
        return self._terms

    def _transform_batches(
        self,
        batches: Iterable[PreparedBatch],
        weighting: _core.Weighting,
        idf: Float64Array | None,
        dtype: np.dtype,
    ) -> CsrMatrix:
        terms = self._get_terms()
        kernel_dtype = get_kernel_dtype(dtype)
        with self._open_progress_context(type(self).__name__) as context:
            csr_batches = [
                terms.get_hash_table(context).transform(
                    context, analyzer, documents, weighting, idf, kernel_dtype
                )
                for analyzer, documents in batches
            ]
        return stack_csr_batches(csr_batches, len(terms), dtype)

    def _select_terms(
        self,
        count_occurrences: Callable[[], NDArray[np.integer]],
        n_documents: int,
        document_counts: NDArray[np.integer],
    ) -> NDArray[np.int64]:
        """Return the indices of the terms that satisfy `min_df`, `max_df` and `max_features`."""
        if not len(document_counts):
            raise ValueError("empty vocabulary; the documents contain no tokens or only stop words")
        min_count = _resolve_document_count(self.min_df, n_documents)
        max_count = _resolve_document_count(self.max_df, n_documents)
        if max_count < min_count:
            raise ValueError(
                f"max_df corresponds to < documents than min_df: max_df={self.max_df}, "
                f"min_df={self.min_df}, n_documents={n_documents}"
            )
        is_selected = (document_counts >= min_count) & (document_counts <= max_count)
        if not is_selected.any():
            raise ValueError(
                "After pruning, no terms remain. Try a lower min_df or a higher max_df. "
                f"Got min_df={self.min_df} and max_df={self.max_df}."
            )
        if self.max_features is not None and is_selected.sum() > self.max_features:
            total_counts = document_counts if self.binary else count_occurrences()
            # The sort algorithm and dtype match scikit-learn's, so that ties break identically.
            sort_dtype = np.result_type(self._resolve_dtype(), np.int8)
            ranking = (-total_counts[is_selected].astype(sort_dtype)).argsort()
            is_selected[np.flatnonzero(is_selected)[ranking[self.max_features :]]] = False
        return np.flatnonzero(is_selected)

    def _get_fitted_state(self) -> StateDict:
        return (
            super()._get_fitted_state()
            | self._terms.to_state()
            | {"fixed": self.fixed_vocabulary_, "idf": self._idf}
        )

    def _set_fitted_state(self, state: StateReader) -> None:
        super()._set_fitted_state(state)
        self._terms = Terms.from_state(state, self._create_context())
        self.fixed_vocabulary_ = state.read_value("fixed", BOOLEAN)
        self._idf = (
            state.read_array("idf", (len(self._terms),), np.float64) if "idf" in state else None
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_terms")


def _resolve_document_count(frequency: float, n_documents: int) -> float:
    """Convert `min_df` or `max_df` to a number of documents."""
    return frequency if isinstance(frequency, Integral) else frequency * n_documents
