"""Conversion of documents to terms, divided between Python and the kernel.

The steps are decoding, preprocessing, tokenization, stop word removal and n-gram extraction. Python
runs them up to the last one that a user's callable or pattern replaces, and the kernel runs the
remaining steps.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields
from functools import cache, cached_property
from typing import Any

import numpy as np

from clfast import _core
from clfast._utils.string_arrays import DocumentBatch
from clfast.text._validation import (
    check_document_collection,
    create_document_error,
    get_arrow_batches,
    iter_object_batches,
    to_corpus,
)

SKLEARN_PATTERN = r"(?u)\b\w\w+\b"
#: The end of the first four Unicode planes, above which `\w` matches no character.
_WORD_CODE_POINT_LIMIT = 0x40000

#: Strings, bytes, token lists, paths, files, or any objects that a user's callable accepts.
type DocumentsLike = Iterable[object]
#: Documents, and the analyzer that runs their remaining steps.
type PreparedBatch = tuple[_core.Analyzer, DocumentBatch]
type Preprocessor = Callable[[Any], Any]
type Tokenizer = Callable[[Any], Iterable[str]]


@cache
def _build_word_char_bitmap() -> bytes:
    r"""Return a bitmap of the code points that Python's `\w` matches."""
    characters = np.arange(_WORD_CODE_POINT_LIMIT, dtype=np.uint32).view("U1")
    is_word_char = np.strings.isalnum(characters) | (characters == "_")
    return np.packbits(is_word_char, bitorder="little").tobytes()


def build_regex_tokenizer(pattern: str) -> Tokenizer:
    try:
        regex = re.compile(pattern)
    except re.error as error:
        raise ValueError(
            f"token_pattern {pattern!r} is not a valid regular expression: {error}"
        ) from None
    if regex.groups > 1:
        raise ValueError(
            f"More than 1 capturing group in token pattern {pattern!r}; it must have at most one"
        )
    return regex.findall


@dataclass(frozen=True)
class Analysis:
    """The resolved settings of each step from a document to its terms."""

    #: The unit of n-grams: "word", "char" or "char_wb".
    unit: str = "word"
    ngram_range: tuple[int, int] = (1, 1)
    lowercase: bool = True
    strip_accents: str | None = None
    stop_words: Iterable[str] = ()
    #: Whether to normalize and tokenize exactly as scikit-learn does.
    is_sklearn_compatible: bool = False
    decode: Callable[[object], object] | None = None
    #: Whether documents are paths or file objects, so that `decode` applies even to a string.
    reads_files: bool = False
    #: Replaces lowercasing and accent stripping.
    preprocess: Preprocessor | None = None
    tokenize: Tokenizer | None = None
    #: A loaded model uses the version that it was trained with.
    tokenizer_version: int = _core.TOKENIZER_VERSION

    def iter_batches(self, raw_documents: DocumentsLike) -> Iterator[PreparedBatch]:
        """Run the Python steps, and yield each batch with the analyzer for the remaining steps."""
        check_document_collection(raw_documents)
        is_native = not (self.reads_files or self.preprocess or self.tokenize)
        arrow_batches = get_arrow_batches(raw_documents) if is_native else None
        if arrow_batches is not None:
            yield from ((self.text_analyzer, batch) for batch in arrow_batches)
            return
        if self.reads_files:
            # Files are read before batching, since an iterator may close each one as it advances.
            raw_documents = map(self.decode or str, raw_documents)
        start_index = 0
        for batch in iter_object_batches(raw_documents):
            corpus = _core.Corpus.from_strings(batch) if is_native else None
            yield (
                (self.text_analyzer, corpus) if corpus else self._prepare_batch(batch, start_index)
            )
            start_index += len(batch)

    def extract_terms(self, document: object) -> list[str]:
        [(analyzer, documents)] = self.iter_batches([document])
        return analyzer.extract_terms(_core.CallContext(), documents)[0]

    def normalize(self, texts: list[str], start_index: int = 0) -> list[str]:
        return self._normalizer.normalize_documents(
            _core.CallContext(), to_corpus(texts, start_index)
        )

    def normalize_terms(self, terms: list[str]) -> list[str]:
        """Normalize a user's stop words or vocabulary. scikit-learn uses them unchanged."""
        return terms if self.is_sklearn_compatible else self.normalize(terms)

    def __reduce__(self) -> tuple[object, ...]:
        # The cached analyzers cannot be pickled.
        return Analysis, tuple(getattr(self, field.name) for field in fields(self))

    def _prepare_batch(self, batch: list[Any], start_index: int) -> PreparedBatch:
        if self.decode and not self.reads_files:
            batch = list(map(self.decode, batch))
        if self.preprocess:
            batch = list(map(self.preprocess, batch))
        if self.tokenize:
            if self._uses_native_normalization:
                batch = self.normalize(batch, start_index)
            return self._verbatim_analyzer, _core.Corpus.from_tokens(map(self.tokenize, batch))
        if self.unit != "char" and _is_token_list(batch[0]):
            for index, document in enumerate(batch, start_index):
                if not _is_token_list(document):
                    expected = f"a list of tokens like document {start_index}"
                    raise create_document_error(document, index, expected)
            return self._token_analyzer, _core.Corpus.from_tokens(batch)
        return self.text_analyzer, to_corpus(batch, start_index)

    @property
    def _uses_native_normalization(self) -> bool:
        return not self.preprocess and bool(self.lowercase or self.strip_accents)

    @cached_property
    def text_analyzer(self) -> _core.Analyzer:
        """The analyzer for untokenized text."""
        tokenizer = "words" if self.unit == "word" else "whitespace"
        return self._build_analyzer(tokenizer, self._normalize_stop_words())

    @cached_property
    def _token_analyzer(self) -> _core.Analyzer:
        return self._build_analyzer("pretokenized", self._normalize_stop_words())

    @cached_property
    def _verbatim_analyzer(self) -> _core.Analyzer:
        """The analyzer for the output of `tokenize`, which must not be normalized again."""
        return self._build_analyzer("pretokenized", self._normalize_stop_words(), verbatim=True)

    @cached_property
    def _normalizer(self) -> _core.Analyzer:
        return self._build_analyzer("words", [])

    def _normalize_stop_words(self) -> list[str]:
        stop_words = list(self.stop_words)
        return stop_words and self.normalize_terms(stop_words)

    def _build_analyzer(
        self, tokenizer: str, stop_words: list[str], *, verbatim: bool = False
    ) -> _core.Analyzer:
        should_normalize = self._uses_native_normalization and not verbatim
        return _core.Analyzer(
            analyzer=self.unit,
            tokenizer=tokenizer,
            ngram_range=self.ngram_range,
            lowercase=should_normalize and self.lowercase,
            strip_accents=self.strip_accents if should_normalize else None,
            python_word_chars=_build_word_char_bitmap() if self.is_sklearn_compatible else None,
            stop_words=to_corpus(stop_words),
            version=self.tokenizer_version,
        )


def _is_token_list(document: object) -> bool:
    return isinstance(document, list | tuple | np.ndarray)
