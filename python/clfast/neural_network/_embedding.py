"""The vocabulary of an embedding layer, and the encoding of tokens as its input."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from clfast import _core
from clfast._nlp.emission_model import SUPPORTED_FEATURES_VERSION
from clfast._nlp.sentences import UNKNOWN_WORD_ID, Sentences, as_corpus, lookup_word_ids
from clfast._utils.param_validation import BOOLEAN
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import Float32Array, FloatDType, StateDict, StrPath
from clfast._utils.vocabulary import restore_words, words_to_state
from clfast.io._word_vectors import select_vectors

#: Vectors retained from the start of a file, in addition to those of the training words.
_MAX_LEADING_VECTORS = 100_000
#: The signatures of a word: its shape, and its shape with a suffix of 1, 2 or 3 characters.
_N_SIGNATURES = 4


@dataclass(frozen=True)
class EmbeddingVocabulary:
    """The rows of an embedding matrix: one for each orthographic signature, then one for each word.

    A token's embedding is the sum of the rows of its word and signatures, where these are present.
    """

    #: The hashes of the orthographic signatures, in ascending order.
    signature_keys: NDArray[np.uint64]
    words: list[str]
    lowercase: bool

    @classmethod
    def from_sentences(
        cls, sentences: Sentences, min_count: int, *, lowercase: bool, use_signatures: bool
    ) -> EmbeddingVocabulary:
        context = _core.CallContext(1)
        normalized = sentences.normalize(context, lowercase=lowercase)
        word_counts = np.bincount(normalized.ids, minlength=len(normalized.words)).tolist()
        words = [
            word
            for word, count in zip(normalized.words, word_counts, strict=True)
            if count >= min_count
        ]
        cased_words = sentences.normalize(context, lowercase=False).words if use_signatures else []
        keys, key_counts = np.unique(_compute_signature_keys(cased_words), return_counts=True)
        # A signature of only one word would be redundant with that word's row.
        return cls(keys[(key_counts > 1) & (keys > 0)], words, lowercase)

    def __len__(self) -> int:
        return len(self.signature_keys) + len(self.words)

    @cached_property
    def word_to_row(self) -> dict[str, int]:
        return {word: row for row, word in enumerate(self.words, len(self.signature_keys))}

    def normalize_words(self, words: list[str]) -> list[str]:
        return _core.normalize_words(_core.CallContext(1), as_corpus(words), self.lowercase)

    def read_pretrained_vectors(
        self, path: StrPath, sentences: Sentences
    ) -> dict[str, Float32Array]:
        """Return vectors by normalized word. If words are equal once normalized, use the first."""
        training_words = set(self.normalize_words(sentences.words))
        words, vectors = select_vectors(
            path,
            _MAX_LEADING_VECTORS,
            lambda words: [word in training_words for word in self.normalize_words(words)],
        )
        word_to_vector: dict[str, Float32Array] = {}
        for word, vector in zip(self.normalize_words(words), vectors, strict=True):
            word_to_vector.setdefault(word, vector)
        if not training_words & word_to_vector.keys():
            raise ValueError(
                f"{path} has a vector for none of the {len(training_words)} training words; "
                "vectors must cover at least 1"
            )
        return word_to_vector

    def encode_tokens(
        self, context: _core.CallContext, sentences: Sentences, dtype: FloatDType
    ) -> tuple[_core.Matrix, NDArray[np.uintp]]:
        """Return a multi-hot matrix with a row for each token, and the offsets of the sentences.

        An empty sentence is encoded as one unknown token, whose row is zero.
        """
        word_matrix = self._encode_words(sentences.words, dtype)
        empty_sentence_offsets = sentences.offsets[:-1][sentences.lengths == 0].astype(int)
        zero_row_index = len(sentences.words)
        token_matrix = word_matrix[np.insert(sentences.ids, empty_sentence_offsets, zero_row_index)]
        pattern = token_matrix.indices, token_matrix.indptr
        matrix = _core.csr_matrix(context, token_matrix.data, pattern, token_matrix.shape)
        assert matrix is not None
        return matrix, np.append(0, np.cumsum(sentences.lengths.clip(1))).astype(np.uintp)

    def _encode_words(self, words: list[str], dtype: FloatDType) -> sp.csr_array:
        """Return a multi-hot matrix with a row for each word, followed by a row of zeros."""
        columns = lookup_word_ids(self.word_to_row, self.normalize_words(words))[:, None]
        if len(self.signature_keys):
            keys = _compute_signature_keys(words)
            indices = np.searchsorted(self.signature_keys, keys).clip(
                max=len(self.signature_keys) - 1
            )
            signature_columns = np.where(
                self.signature_keys[indices] == keys, indices, UNKNOWN_WORD_ID
            )
            columns = np.sort(np.c_[signature_columns, columns])
        is_in_vocabulary = columns != UNKNOWN_WORD_ID
        indptr = np.cumsum([0, *is_in_vocabulary.sum(axis=1), 0])
        return sp.csr_array(
            (np.ones(indptr[-1], dtype), columns[is_in_vocabulary].astype(np.int64), indptr),
            (len(words) + 1, len(self)),
        )

    def to_state(self) -> StateDict:
        return words_to_state(self.words) | {
            "keys": self.signature_keys,
            "lowercase": self.lowercase,
            "features": _core.FEATURES_VERSION,
        }

    @classmethod
    def from_state(cls, state: StateReader) -> EmbeddingVocabulary:
        state.read_value("features", SUPPORTED_FEATURES_VERSION)
        signature_keys = state.read_array("keys", (None,), np.uint64)
        return cls(
            signature_keys, restore_words(state), bool(state.read_value("lowercase", BOOLEAN))
        )


def _compute_signature_keys(words: list[str]) -> NDArray[np.uint64]:
    keys = _core.compute_word_signatures(_core.CallContext(1), as_corpus(words))
    return keys[:, :_N_SIGNATURES]
