"""Packed string arrays, their conversion to and from Arrow, and text normalization."""

import unicodedata
import zlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from clfast import _core
from clfast._utils.typing import ArrowStrings

#: `(utf8, offsets)`, where string `i` is `utf8[offsets[i]:offsets[i + 1]]`.
type PackedStrings = tuple[NDArray[np.uint8], NDArray[np.int64]]
#: Documents in a form that the kernels read without copying the text.
type DocumentBatch = _core.Corpus | PackedStrings


def pack_strings(strings: Iterable[bytes]) -> PackedStrings:
    encoded = list(strings)
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    return np.frombuffer(b"".join(encoded), np.uint8), offsets


def from_packed(packed: PackedStrings) -> ArrowStrings:
    """Convert packed strings to an Arrow array."""
    import pyarrow as pa

    utf8, offsets = packed
    is_large = len(utf8) >= 2**31
    arrow_type = pa.large_string() if is_large else pa.string()
    arrow_offsets = offsets.astype(np.int64 if is_large else np.int32, copy=False)
    buffers = [None, pa.py_buffer(arrow_offsets), pa.py_buffer(utf8)]
    return pa.Array.from_buffers(arrow_type, len(offsets) - 1, buffers)


def to_packed(strings: ArrowStrings) -> PackedStrings:
    """Return the buffers of Arrow strings. A null becomes an empty string."""
    import pyarrow as pa

    if strings.type != pa.string() or isinstance(strings, pa.ChunkedArray):
        strings = strings.cast(pa.large_string())
    strings = strings.fill_null("") if strings.null_count else strings
    strings = strings.combine_chunks() if isinstance(strings, pa.ChunkedArray) else strings
    if not len(strings):
        return pack_strings([])
    _, offset_buffer, utf8 = strings.buffers()
    dtype = np.dtype(np.int32 if strings.type == pa.string() else np.int64)
    offsets = np.frombuffer(offset_buffer, dtype, len(strings) + 1, dtype.itemsize * strings.offset)
    return np.frombuffer(utf8 or b"", np.uint8), offsets.astype(np.int64)


def normalize_text(text: str) -> str:
    """Collapse whitespace and apply Unicode normalization form NFC."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def compute_checksums(texts: Iterable[str]) -> NDArray[np.uint32]:
    return np.array([zlib.crc32(text.encode(errors="surrogatepass")) for text in texts], np.uint32)
