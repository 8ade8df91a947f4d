"""Tokenized sentences, encoded as a vocabulary and an array of word ids."""

import reprlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass
from itertools import batched, chain, count, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clfast import _core
from clfast._nlp.parse_tree import unescape_brackets
from clfast._utils.typing import BoolArray, Float64Array, IndexArray, SentencesLike

#: The id of an out-of-vocabulary word.
UNKNOWN_WORD_ID = 2**32 - 1
#: Sentences are encoded in batches, so that an iterator is not materialized and Ctrl-C is handled.
_BATCH_SIZE = 4096


@dataclass(frozen=True, eq=False)
class Sentences:
    """Sentence `i` consists of the word ids `ids[offsets[i]:offsets[i + 1]]`."""

    #: The distinct words, in order of first occurrence.
    words: list[Any]
    ids: NDArray[np.uint32]
    offsets: NDArray[np.uintp]

    @classmethod
    def from_iterable(cls, sentences: SentencesLike, name: str = "sentences") -> Sentences:
        """Encode sequences of strings. `name` is the parameter name for error messages."""
        if isinstance(sentences, cls):
            return sentences
        encoded = cls.from_hashables(sentences, name)
        if not all(issubclass(word_type, str) for word_type in set(map(type, encoded.words))):
            word_id = [isinstance(word, str) for word in encoded.words].index(False)
            raise TypeError(f"{encoded.describe_word(word_id, name)}; each word must be a str")
        return encoded

    @classmethod
    def from_hashables(cls, sentences: Iterable[object], name: str) -> Sentences:
        """Encode sequences of any hashable tokens."""
        word_to_id: dict[object, int] = defaultdict(count().__next__)
        id_batches = [np.empty(0, np.uint32)]
        lengths = [0]
        for batch in batched(as_ordered_iterable(sentences, name), _BATCH_SIZE, strict=False):
            if set(map(type, batch)) - {list, tuple}:
                batch = tuple(
                    list(as_ordered_iterable(sentence, f"{name}[{index}]"))
                    for index, sentence in enumerate(batch, len(lengths) - 1)
                )
            lengths += map(len, batch)
            try:
                word_ids = np.fromiter(map(word_to_id.__getitem__, chain(*batch)), np.uint32)
            except TypeError as error:
                raise TypeError(f"{name} must contain lists of strings ({error})") from None
            id_batches.append(word_ids)
        return cls(list(word_to_id), np.concatenate(id_batches), np.cumsum(lengths, dtype=np.uintp))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[list[Any]]:
        return iter(self.decode(self.words, self.ids))

    @property
    def lengths(self) -> NDArray[np.intp]:
        return np.diff(self.offsets).astype(np.intp)

    @property
    def kernel_arrays(self) -> tuple[NDArray[np.uint32], NDArray[np.uintp], int]:
        """`ids`, `offsets` and the vocabulary size, as the kernels accept them."""
        return self.ids, self.offsets, len(self.words)

    def describe_word(self, word_id: int, name: str) -> str:
        """Describe the first occurrence of a word, for an error message."""
        sentence_index = np.searchsorted(self.offsets, np.argmax(self.ids == word_id), "right") - 1
        return f"{name}[{sentence_index}] contains {reprlib.repr(self.words[word_id])}"

    def split_by_sentence[Item](self, token_values: list[Item]) -> list[list[Item]]:
        return [token_values[start:end] for start, end in pairwise(self.offsets.tolist())]

    def decode[Item](self, vocabulary: list[Item], codes: IndexArray) -> list[list[Item]]:
        """Look up each token's code in `vocabulary`, and split the result by sentence."""
        items = np.fromiter(vocabulary, object, len(vocabulary))
        return self.split_by_sentence(items[codes].tolist())

    def sum_by_sentence(self, token_values: NDArray[Any]) -> Float64Array:
        sentence_indices = np.repeat(np.arange(len(self)), self.lengths)
        return np.bincount(sentence_indices, token_values, len(self)).astype(np.float64)

    def replace_words(self, new_words: list[str]) -> Sentences:
        """Replace `words[i]` by `new_words[i]`, and merge the words that become equal."""
        merged = Sentences.from_hashables([new_words], "words")
        return Sentences(merged.words, merged.ids[self.ids], self.offsets)

    def unescape_brackets(self) -> Sentences:
        """Return these sentences with `(` for `-LRB-`, and likewise for the other brackets."""
        words = list(map(unescape_brackets, self.words))
        return self if words == self.words else self.replace_words(words)

    def normalize(self, context: _core.CallContext, *, lowercase: bool) -> Sentences:
        return self.replace_words(_core.normalize_words(context, as_corpus(self.words), lowercase))

    def select(self, mask: BoolArray) -> Sentences:
        """Return the sentences in `mask`, with a vocabulary of only their words."""
        if mask.all():
            return self
        old_ids, ids = np.unique(self.ids[np.repeat(mask, self.lengths)], return_inverse=True)
        offsets = np.cumsum([0, *self.lengths[mask].tolist()], dtype=np.uintp)
        words = [self.words[word_id] for word_id in old_ids.tolist()]
        return Sentences(words, ids.astype(np.uint32), offsets)


def as_ordered_iterable(items: object, name: str) -> Iterable[Any]:
    """Reject strings, sets, mappings and data frames, whose iteration yields the wrong items."""
    if isinstance(items, str | bytes):
        raise TypeError(f"{name} is the string {reprlib.repr(items)}; split it into a list")
    is_unordered = isinstance(items, set | frozenset | Mapping) or hasattr(items, "columns")
    if is_unordered or not isinstance(items, Iterable):
        raise TypeError(f"{name} has type {type(items).__name__}; it must be a list")
    return items.to_pylist() if hasattr(items, "to_pylist") else items


def as_corpus(words: list[str]) -> _core.Corpus:
    corpus = _core.Corpus.from_strings(words)
    assert corpus is not None
    return corpus


def lookup_word_ids(vocabulary: Mapping[str, int], words: list[str]) -> NDArray[np.uint32]:
    return np.array([vocabulary.get(word, UNKNOWN_WORD_ID) for word in words], np.uint32)


def check_sentence_counts(**collections: Sized) -> None:
    """Check that two collections, passed by parameter name, have the same number of sentences."""
    left_name, right_name = collections
    left, right = collections.values()
    if len(left) != len(right):
        raise ValueError(
            f"{left_name} has {len(left):,} sentence(s) and {right_name} has {len(right):,}; "
            "they must match"
        )


def check_sentence_lengths(**collections: Sentences) -> None:
    """Check that the sentences of two collections, passed by parameter name, have equal lengths."""
    check_sentence_counts(**collections)
    left_name, right_name = collections
    left, right = collections.values()
    mismatch_indices = np.flatnonzero(left.lengths != right.lengths)
    if len(mismatch_indices):
        index = mismatch_indices[0]
        raise ValueError(
            f"{left_name}[{index}] has {left.lengths[index]} item(s) and {right_name}[{index}] has "
            f"{right.lengths[index]}; they must match"
        )
