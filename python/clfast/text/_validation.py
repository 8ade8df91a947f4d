"""Validation of document collections, and batching that passes them to kernels without a copy."""

import reprlib
import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import batched
from typing import Any

import numpy as np

from clfast import _core
from clfast._utils.string_arrays import DocumentBatch, PackedStrings, to_packed
from clfast._utils.typing import TextsLike

#: Documents read from an iterator at a time: enough to occupy all threads, with bounded memory.
_BATCH_SIZE = 4096


def check_document_collection(documents: object) -> None:
    """Reject strings, mappings and tables, whose iteration does not yield documents."""
    if isinstance(documents, str | bytes):
        raise ValueError("Iterable over raw text documents expected, string object received.")
    is_table = hasattr(documents, "columns") or getattr(documents, "ndim", 1) != 1
    if is_table or isinstance(documents, Mapping) or not hasattr(documents, "__iter__"):
        raise TypeError(
            f"the documents have type {type(documents).__name__}; pass a list, an iterator or one "
            "column of strings"
        )


def get_arrow_batches(documents: Any) -> list[PackedStrings] | None:
    """Return the buffers of Arrow strings or of an Arrow-backed pandas column, or else None."""
    pa = sys.modules.get("pyarrow")
    if pa is None:
        return None
    if getattr(getattr(documents, "dtype", None), "storage", None) == "pyarrow":
        documents = pa.array(documents)
    if not isinstance(documents, pa.Array | pa.ChunkedArray):
        return None
    is_dictionary = pa.types.is_dictionary(documents.type)
    value_type = documents.type.value_type if is_dictionary else documents.type
    if value_type not in (pa.string(), pa.large_string(), pa.string_view()):
        return None
    strings = pa.chunked_array([documents]) if isinstance(documents, pa.Array) else documents
    strings = strings.cast(pa.large_string())
    if strings.null_count:
        raise create_document_error(None, strings.is_null().index(True).as_py())
    return [to_packed(chunk) for chunk in strings.chunks if len(chunk)]


def iter_object_batches[Document](documents: Iterable[Document]) -> Iterator[list[Document]]:
    """Yield an in-memory collection as one list, and an iterator as lists of bounded size."""
    if hasattr(documents, "to_pylist"):
        yield documents.to_pylist()
    elif isinstance(documents, list):
        yield documents
    elif isinstance(documents, tuple | np.ndarray) or hasattr(documents, "iloc"):
        yield list(documents)
    else:
        yield from map(list, batched(documents, _BATCH_SIZE, strict=False))


def iter_string_batches(texts: TextsLike) -> Iterator[DocumentBatch]:
    """Validate a collection of strings, and yield it as batches for the kernels."""
    check_document_collection(texts)
    arrow_batches = get_arrow_batches(texts)
    if arrow_batches is not None:
        yield from arrow_batches
        return
    start_index = 0
    for batch in iter_object_batches(texts):
        yield to_corpus(batch, start_index)
        start_index += len(batch)


def to_text_list(texts: TextsLike) -> list[str]:
    """Validate an ordered collection of strings, and return it as a list."""
    check_document_collection(texts)
    if isinstance(texts, set | frozenset):
        raise TypeError("the texts are a set, which has no order to match y; pass a list")
    strings = [text for batch in iter_object_batches(texts) for text in batch]
    to_corpus(strings)
    return strings


def to_corpus[Document](strings: list[Document], start_index: int = 0) -> _core.Corpus:
    """Wrap `strings` for the kernels. Errors number the documents from `start_index`."""
    corpus = _core.Corpus.from_strings(strings)
    if corpus is not None:
        return corpus
    index = next(index for index, string in enumerate(strings) if not isinstance(string, str))
    raise create_document_error(strings[index], start_index + index)


def create_document_error(value: object, index: int, expected: str = "a str") -> ValueError:
    return ValueError(
        f"document {index} is {reprlib.repr(value)}; it must be {expected}, empty if it is missing"
    )
