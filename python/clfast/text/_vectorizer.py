"""Base class of the vectorizers, which resolves their shared parameters into an `Analysis`."""

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike
from sklearn.utils import Tags

from clfast import _core
from clfast._base import Estimator
from clfast._utils.param_validation import BOOLEAN, CALLABLE, NONE, STRING, STRINGS, OneOf, Rule
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import StateDict
from clfast._utils.vocabulary import SUPPORTED_TOKENIZER_VERSION
from clfast.text._analysis import (
    SKLEARN_PATTERN,
    Analysis,
    Preprocessor,
    Tokenizer,
    build_regex_tokenizer,
)

_DOCUMENTS_DESCRIPTION = """
            Strings, bytes or lists of tokens, or paths or file objects according to `input`."""
_DOCSTRING_ENTRIES = {
    "analysis_parameters": r"""
        input : {"content", "filename", "file"}, default="content"
            Whether each document is the content itself, a path or a file object.
        encoding : str, default="utf-8"
            Encoding of bytes and files.
        decode_error : {"strict", "ignore", "replace"}, default="strict"
            Error handler for bytes that are invalid in `encoding`.
        strip_accents : {"ascii", "unicode"}, callable or None, default=None
            Accent removal. "ascii" also removes characters that have no ASCII equivalent.
        lowercase : bool, default=True
            Whether to convert the text to lowercase.
        preprocessor : callable or None, default=None
            Function that replaces lowercasing and accent removal.
        tokenizer : callable or None, default=None
            Function from a text to its tokens. Used only if `analyzer="word"`.
        stop_words : "english", collection of str or None, default=None
            Tokens to remove. Used only if `analyzer="word"`.
        token_pattern : str or None, default=None
            Regular expression that matches a token, with at most one capturing group. None selects
            clfast's tokenizer, which handles combining marks and scripts without spaces.
            `r"(?u)\b\w\w+\b"` reproduces scikit-learn's default at the same speed.
        ngram_range : tuple of (int, int), default=(1, 1)
            Minimum and maximum n-gram length.
        analyzer : {"word", "char", "char_wb"} or callable, default="word"
            Word n-grams, character n-grams, character n-grams within words, or a function from a
            document to its terms.""",
    "binary": """
        binary : bool, default=False
            Whether to replace each nonzero count by 1.""",
    "raw_documents": """
        raw_documents : iterable of length n_samples"""
    + _DOCUMENTS_DESCRIPTION,
    "X_documents": """
        X : iterable of length n_samples"""
    + _DOCUMENTS_DESCRIPTION,
    "document_term_matrix": """
        matrix : CSR matrix of shape (n_samples, n_features)
            Document-term matrix.""",
}


def _is_ngram_range(value: object) -> bool:
    return (
        isinstance(value, tuple | list)
        and len(value) == 2
        and all(isinstance(length, Integral) for length in value)
        and 1 <= value[0] <= value[1] < 2**31
    )


def _is_numeric_dtype(value: DTypeLike) -> bool:
    try:
        return np.dtype(value).char in "?bBhHiIlLqQfd"
    except TypeError:
        return False


class Vectorizer(Estimator):
    """Base class of transformers from documents to a sparse document-term matrix."""

    _parameter_rules: ClassVar[dict[str, Rule]] = Estimator._parameter_rules | {
        "input": OneOf("content", "filename", "file"),
        "encoding": STRING,
        "decode_error": OneOf("strict", "ignore", "replace"),
        "strip_accents": OneOf("ascii", "unicode", None) | CALLABLE,
        "lowercase": BOOLEAN,
        "preprocessor": NONE | CALLABLE,
        "tokenizer": NONE | CALLABLE,
        "stop_words": OneOf("english", None) | STRINGS,
        "token_pattern": NONE | STRING,
        "ngram_range": Rule("(low, high) with 1 <= low <= high", _is_ngram_range),
        "analyzer": OneOf("word", "char", "char_wb") | CALLABLE,
        "binary": BOOLEAN,
        "dtype": Rule("a NumPy integer type, float32 or float64", _is_numeric_dtype),
    }
    _docstring_entries: ClassVar[Mapping[str, str]] = _DOCSTRING_ENTRIES
    #: The list for `stop_words="english"` in a loaded model file. scikit-learn's list may change.
    _stored_english_stop_words: frozenset[str] | None = None
    _tokenizer_version = _core.TOKENIZER_VERSION

    def decode(self, doc: Any) -> Any:
        """Read a document according to `input`, and decode it if it is bytes.

        Parameters
        ----------
        doc : str, bytes, path or file object
            Document to decode.

        Returns
        -------
        text : str
            Decoded text. Content that is not bytes is returned unchanged.
        """
        if self.input == "filename":
            doc = Path(doc).read_bytes()
        elif self.input == "file":
            doc = doc.read()
        return doc.decode(self.encoding, self.decode_error) if isinstance(doc, bytes) else doc

    def get_stop_words(self) -> frozenset[str] | None:
        """Return the effective stop words.

        Returns
        -------
        stop_words : frozenset of str or None
            None if `stop_words=None`.
        """
        if not isinstance(self.stop_words, str):
            return None if self.stop_words is None else frozenset(self.stop_words)
        self._parameter_rules["stop_words"].check("stop_words", self.stop_words)
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        return self._stored_english_stop_words or ENGLISH_STOP_WORDS

    def build_preprocessor(self) -> Preprocessor:
        """Return the function that normalizes a text before tokenization.

        Returns
        -------
        preprocessor : callable
            Function from a str to a str.
        """
        self._parameter_rules["strip_accents"].check("strip_accents", self.strip_accents)
        return self._resolve_custom_preprocessor() or partial(
            _normalize_text, self._create_analysis()
        )

    def build_tokenizer(self) -> Tokenizer:
        """Return the function that splits a normalized text into tokens.

        Returns
        -------
        tokenizer : callable
            Function from a str to a list of str.
        """
        if self.tokenizer is not None:
            return self.tokenizer
        if self.token_pattern is not None:
            return build_regex_tokenizer(self.token_pattern)
        analysis = Analysis(lowercase=False, tokenizer_version=self._tokenizer_version)
        return partial(Analysis.extract_terms, analysis)

    def build_analyzer(self) -> Callable[[object], list[str]]:
        """Return the function that decodes, normalizes and tokenizes a document and forms n-grams.

        Returns
        -------
        analyzer : callable
            Function from a document to the list of its terms.
        """
        for name in "analyzer", "strip_accents":
            self._parameter_rules[name].check(name, getattr(self, name))
        return partial(Analysis.extract_terms, self._resolve_steps())

    def _resolve_analysis(self) -> Analysis:
        if self._is_overridden("build_analyzer"):
            return Analysis(
                lowercase=False, is_sklearn_compatible=True, tokenize=self.build_analyzer()
            )
        return self._resolve_steps()

    def _resolve_steps(self) -> Analysis:
        """Return the `Analysis` that the parameters specify, ignoring `build_analyzer`."""
        reads_files = self.input != "content"
        if callable(self.analyzer):
            return Analysis(
                lowercase=False,
                is_sklearn_compatible=True,
                decode=self.decode,
                reads_files=reads_files,
                tokenize=self.analyzer,
            )
        has_custom_tokenizer = self.analyzer == "word" and (
            self.tokenizer is not None
            or self.token_pattern not in (None, SKLEARN_PATTERN)
            or self._is_overridden("build_tokenizer")
        )
        if self._is_overridden("build_preprocessor"):
            preprocess: Preprocessor | None = self.build_preprocessor()
        else:
            preprocess = self._resolve_custom_preprocessor()
        return self._create_analysis(
            decode=self.decode,
            reads_files=reads_files,
            preprocess=preprocess,
            tokenize=self.build_tokenizer() if has_custom_tokenizer else None,
        )

    def _create_analysis(
        self,
        *,
        decode: Callable[[object], object] | None = None,
        reads_files: bool = False,
        preprocess: Preprocessor | None = None,
        tokenize: Tokenizer | None = None,
    ) -> Analysis:
        """Combine the given Python steps with the parameters that the kernel implements."""
        return Analysis(
            unit="word" if callable(self.analyzer) else self.analyzer,
            ngram_range=(self.ngram_range[0], self.ngram_range[1]),
            lowercase=bool(self.lowercase),
            strip_accents=None if callable(self.strip_accents) else self.strip_accents,
            stop_words=(self.analyzer == "word" and self.get_stop_words()) or (),
            is_sklearn_compatible=(
                (self.token_pattern, self.tokenizer, tokenize) != (None, None, None)
            ),
            decode=decode,
            reads_files=reads_files,
            preprocess=preprocess,
            tokenize=tokenize,
            tokenizer_version=self._tokenizer_version,
        )

    def _resolve_custom_preprocessor(self) -> Preprocessor | None:
        if self.preprocessor is not None or not callable(self.strip_accents):
            return self.preprocessor
        if self.lowercase:
            return partial(_lowercase_and_strip_accents, self.strip_accents)
        return self.strip_accents

    def _is_overridden(self, method_name: str) -> bool:
        return getattr(type(self), method_name) is not getattr(Vectorizer, method_name)

    def _warn_unused_parameters(self) -> None:
        is_unused = {
            "stop_words": self.analyzer != "word" and self.stop_words is not None,
            "tokenizer": self.analyzer != "word" and self.tokenizer is not None,
            "preprocessor": callable(self.analyzer) and self.preprocessor is not None,
            "ngram_range": callable(self.analyzer) and tuple(self.ngram_range) != (1, 1),
        }
        for name in filter(is_unused.__getitem__, is_unused):
            warnings.warn(f"{name} is not used with analyzer={self.analyzer!r}", stacklevel=4)

    def _resolve_dtype(self) -> np.dtype:
        return np.dtype(self.dtype)

    def _get_fitted_state(self) -> StateDict:
        english_stop_words = self.get_stop_words() if isinstance(self.stop_words, str) else None
        return {"tokenizer": self._tokenizer_version, "english": english_stop_words}

    def _set_fitted_state(self, state: StateReader) -> None:
        self._tokenizer_version = state.read_value("tokenizer", SUPPORTED_TOKENIZER_VERSION)
        english_stop_words = state.read_value("english", NONE | STRINGS)
        self._stored_english_stop_words = frozenset(english_stop_words or ())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags


def _normalize_text(analysis: Analysis, text: str) -> str:
    return analysis.normalize([text])[0]


def _lowercase_and_strip_accents(strip_accents: Callable[[str], str], text: str) -> str:
    return strip_accents(text.lower())
