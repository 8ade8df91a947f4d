"""Vocabularies stored in one buffer, which avoids creating a Python string for each term."""

import reprlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from itertools import pairwise
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from clfast import _core
from clfast._utils.param_validation import IntegerRange
from clfast._utils.state_reader import StateReader
from clfast._utils.string_arrays import PackedStrings, pack_strings
from clfast._utils.typing import BoolArray, StateDict

#: A model file with a later version was trained on terms that this tokenizer does not produce.
SUPPORTED_TOKENIZER_VERSION = IntegerRange(1, _core.TOKENIZER_VERSION)


class Terms:
    """The terms of a vocabulary, in the order of their feature indices."""

    def __init__(
        self,
        utf8: NDArray[np.uint8],
        offsets: NDArray[np.int64],
        normalized: PackedStrings | None = None,
    ) -> None:
        self._utf8 = utf8
        self._offsets = offsets
        #: The terms as the analyzer produces them, if that differs from the user's vocabulary.
        self._normalized = normalized
        self._hash_table: _core.Vocabulary | None = None

    @classmethod
    def from_vocabulary(
        cls,
        vocabulary: Mapping[str, int] | Iterable[str],
        normalize_terms: Callable[[list[str]], list[str]] = list,
    ) -> Terms:
        """Validate a user's vocabulary. `normalize_terms` is the analyzer's normalization."""
        terms = _check_vocabulary(vocabulary)
        normalized_terms = []
        used_terms = set(terms)
        for term, normalized_term in zip(terms, normalize_terms(terms), strict=True):
            normalized_terms.append(term if normalized_term in used_terms else normalized_term)
            used_terms.add(normalized_term)
        return cls(
            *pack_strings(map(str.encode, terms)),
            pack_strings(map(str.encode, normalized_terms)) if normalized_terms != terms else None,
        )

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def to_list(self) -> list[str]:
        utf8 = self._utf8.tobytes()
        return [utf8[start:end].decode() for start, end in pairwise(self._offsets.tolist())]

    def select(self, mask: BoolArray) -> Terms:
        """Return the terms in `mask`. They must have been learned, not provided by a user."""
        lengths = np.diff(self._offsets)
        return Terms(self._utf8[mask.repeat(lengths)], np.append(0, lengths[mask].cumsum()))

    @cached_property
    def term_to_index(self) -> dict[str, int]:
        return {term: index for index, term in enumerate(self.to_list())}

    def get_hash_table(self, context: _core.CallContext) -> _core.Vocabulary:
        """Return the kernels' hash table of the terms, building it on first use."""
        if self._hash_table is None:
            packed = self._normalized or (self._utf8, self._offsets)
            self._hash_table = _core.Vocabulary(context, packed)
        return self._hash_table

    def __reduce__(self) -> tuple[object, ...]:
        return Terms, (self._utf8, self._offsets, self._normalized)

    def to_state(self) -> StateDict:
        normalized_utf8, normalized_offsets = self._normalized or (None, None)
        return {
            "terms": self._utf8,
            "term_offsets": self._offsets,
            "spellings": normalized_utf8,
            "spelling_offsets": normalized_offsets,
        }

    @classmethod
    def from_state(cls, state: StateReader, context: _core.CallContext) -> Terms:
        utf8, offsets = _read_packed(state, "terms", "term_offsets")
        normalized = None
        if "spellings" in state:
            normalized = _read_packed(state, "spellings", "spelling_offsets", len(offsets))
        terms = cls(utf8, offsets, normalized)
        terms.get_hash_table(context)
        return terms


def _check_vocabulary(vocabulary: Mapping[str, int] | Iterable[str]) -> list[str]:
    """Validate `vocabulary`, and return its terms in the order of their feature indices."""
    terms = list(vocabulary)
    if not terms:
        raise ValueError("vocabulary is empty; pass at least one term, or None to learn the terms")
    for term in terms:
        if not isinstance(term, str):
            raise TypeError(f"vocabulary contains {term!r}; every term must be a str")
    if isinstance(vocabulary, Mapping):
        indices = [index for index in vocabulary.values() if isinstance(index, Integral)]
        if sorted(indices) != list(range(len(terms))):
            raise ValueError(f"vocabulary must contain each index from 0 to {len(terms) - 1} once")
        return sorted(terms, key=vocabulary.__getitem__)
    if len(set(terms)) < len(terms):
        raise ValueError(f"Duplicate term in vocabulary: {Counter(terms).most_common(1)[0][0]!r}")
    return sorted(terms) if isinstance(vocabulary, set | frozenset) else terms


def words_to_state(words: list[str]) -> StateDict:
    utf8, offsets = pack_strings(map(str.encode, words))
    return {"terms": utf8, "term_offsets": offsets}


def restore_words(state: StateReader) -> list[str]:
    return Terms(*_read_packed(state, "terms", "term_offsets")).to_list()


def _read_packed(
    state: StateReader, utf8_key: str, offsets_key: str, n_offsets: int | None = None
) -> PackedStrings:
    utf8 = state.read_array(utf8_key, (None,), np.uint8)
    offsets = state.read_array(offsets_key, (n_offsets,), np.int64)
    covers_buffer = len(offsets) > 1 and offsets[0] == 0 and offsets[-1] == len(utf8)
    if not covers_buffer or (offsets[1:] < offsets[:-1]).any():
        raise ValueError(
            f"{offsets_key} must be non-decreasing from 0 to {len(utf8)}, the length of "
            f"{utf8_key}, but is {reprlib.repr(offsets.tolist())}"
        )
    # Raises `UnicodeDecodeError`, a `ValueError`, for invalid UTF-8.
    utf8.tobytes().decode()
    is_continuation_byte = utf8[offsets[offsets < len(utf8)]] & 0xC0 == 0x80
    if is_continuation_byte.any():
        raise ValueError(
            f"{offsets_key} contains an offset inside a UTF-8 character of {utf8_key}: "
            f"{offsets[is_continuation_byte.argmax()]}"
        )
    return utf8, offsets
