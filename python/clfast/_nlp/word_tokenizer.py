"""Word tokenization of raw sentences for taggers and parsers.

Text is split at whitespace, and leading and trailing punctuation is separated. The training
vocabulary defines the exceptions: a token in it is not split ("Mr."), and a clitic in it is
separated from its host word ("n't", "l'").
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from itertools import groupby

import numpy as np

from clfast import _core
from clfast._nlp.parse_tree import BRACKET_ESCAPES
from clfast._nlp.sentences import Sentences, as_corpus

_MAX_CLITIC_LENGTH = 12
#: Limits on a token that is looked up in the vocabulary, in character runs and in characters.
_MAX_LOOKUP_RUNS = 12
_MAX_LOOKUP_LENGTH = 120
#: Em dashes and zero-width spaces are token boundaries, like whitespace.
_CHUNK_PATTERN = re.compile(r"—+|[^\s\u200b—]+")


def _is_punctuation(character: str) -> bool:
    return unicodedata.category(character)[0] == "P" or character in "$£€¥<>`"


def _normalize_words(words: list[str]) -> list[str]:
    return _core.normalize_words(_core.CallContext(1), as_corpus(words), True)


def select_punctuated_words(words: Iterable[str]) -> set[str]:
    """Return the normalized words that contain punctuation. `WordTokenizer` needs only those."""
    candidates = _normalize_words([word for word in words if not word.isalnum()])
    return {word for word in candidates if any(map(_is_punctuation, word))}


def retokenize(sentences: Sentences, vocabulary: Iterable[str] = ()) -> Sentences:
    """Tokenize whitespace-split sentences if most trailing punctuation is attached to words."""
    counts = np.bincount(sentences.ids, minlength=len(sentences.words)).tolist()
    attached_minus_separate = sum(
        count if any(map(str.isalnum, word)) else -count
        for word, count in zip(sentences.words, counts, strict=True)
        if _is_punctuation(word[-1]) and word[-1] not in "'’-"
    )
    if attached_minus_separate <= 0:
        return sentences
    return Sentences.from_iterable(map(WordTokenizer(vocabulary), map(" ".join, sentences)))


class WordTokenizer:
    """Callable that splits a sentence into words."""

    def __init__(self, vocabulary: Iterable[str] = ()) -> None:
        self._vocabulary = select_punctuated_words([*vocabulary, *BRACKET_ESCAPES])
        self._split_chunk_cached = cache(self._split_chunk)

    def __call__(self, sentence: str) -> list[str]:
        chunks = _CHUNK_PATTERN.findall(sentence)
        return [word for chunk in chunks for word in self._split_chunk_cached(chunk)]

    def _is_in_vocabulary(self, token: str) -> bool:
        return len(token) <= _MAX_LOOKUP_LENGTH and _normalize_words([token])[0] in self._vocabulary

    def _split_chunk(self, chunk: str) -> list[str]:
        if chunk.isalnum():
            return [chunk]
        # A run of one punctuation character, such as "...", is one token.
        groups = groupby(chunk, lambda character: _is_punctuation(character) and character)
        runs = ["".join(run) for _, run in groups]
        start = 0
        end = len(runs)
        while end - start > 1 and not (
            end - start <= _MAX_LOOKUP_RUNS and self._is_in_vocabulary("".join(runs[start:end]))
        ):
            if _is_punctuation(runs[start][0]) and runs[start] not in "#@":
                start += 1
            elif _is_punctuation(runs[end - 1][0]):
                end -= 1
            else:
                break
        return [*runs[:start], *self._split_clitic("".join(runs[start:end])), *runs[end:]]

    def _split_clitic(self, word: str) -> list[str]:
        if self._is_in_vocabulary(word):
            return [word]
        for length in range(min(len(word) - 1, _MAX_CLITIC_LENGTH), 1, -1):
            prefix = word[:length]
            if prefix[-1] in "'’" and self._is_in_vocabulary(prefix):
                return [prefix, word[length:]]
            suffix = word[-length:]
            if {*suffix[:2]} & {*"'’-"} and suffix[1] != "-" and self._is_in_vocabulary(suffix):
                return [word[:-length], suffix]
        return [word]
