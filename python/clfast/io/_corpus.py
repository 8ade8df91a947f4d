"""A corpus file in any supported format."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from clfast._nlp.parse_tree import unescape_brackets
from clfast._tables.formats import has_table_extension
from clfast.io._conllu import ConlluSentence, parse_conllu
from clfast.io._lines import TextFile, split_words
from clfast.io._penn_treebank import parse_trees
from clfast.io._sentence_formats import get_sentence_format

type Tokenizer = Callable[[str], list[str]]

_FORMAT_NAMES = {"conllu": "CoNLL-U", "brackets": "Penn brackets", "text": "plain text"}


@dataclass
class Corpus:
    """`sentences` are `ConlluSentence` objects, trees or lines, depending on `format`."""

    name: Path
    format: str
    sentences: list[Any]

    @classmethod
    def from_path(cls, path: Path, encoding: str | None, file_format: str | None = None) -> Self:
        if file_format is None and has_table_extension(path):
            raise ValueError(
                f"{path} has the extension of a table; expected CoNLL-U, Penn brackets or one "
                "sentence per line. To override the extension, add --format"
            )
        file = TextFile.from_path(path, encoding)
        file_format = file_format or get_sentence_format(path) or file.detect_format()
        match file_format:
            case "columns":
                raise ValueError(
                    f"{file.name} has columns, but not CoNLL-U's ten; if each line is one "
                    "sentence, add --format text"
                )
            case "conllu":
                return cls(file.name, file_format, parse_conllu(file))
            case "brackets":
                return cls(file.name, file_format, parse_trees(file))
        return cls(file.name, file_format, file.lines)

    def get_words(self, tokenize: Tokenizer = split_words) -> list[list[str]]:
        """Return the words of each sentence. `tokenize` applies only to plain text."""
        if self.format == "conllu":
            return [sentence.words for sentence in self.sentences]
        if self.format == "brackets":
            return [tree.words() for tree in self.sentences]
        return list(map(tokenize, self.sentences))

    def get_tags(self, column: str) -> list[Any]:
        """Return a list of tags for each sentence, or None for each line of plain text."""
        if self.format == "conllu":
            return [sentence.column(column) for sentence in self.sentences]
        if self.format == "brackets":
            return [[tag for _, tag in tree.tagged()] for tree in self.sentences]
        return [None] * len(self.sentences)

    def to_conllu(self, tokenize: Tokenizer, *, unescapes_brackets: bool) -> list[ConlluSentence]:
        """Convert the non-empty sentences. With `unescapes_brackets`, a tree's -LRB- becomes (."""
        if self.format == "conllu":
            return self.sentences
        word_lists = self.get_words(tokenize)
        if self.format == "brackets" and unescapes_brackets:
            word_lists = [list(map(unescape_brackets, words)) for words in word_lists]
        return [
            _build_sentence(words, " ".join(sentence.split() if self.format == "text" else words))
            for sentence, words in zip(self.sentences, word_lists, strict=True)
            if words
        ]

    def require_format(self, *formats: str) -> Self:
        if self.format not in formats:
            expected = " or ".join(_FORMAT_NAMES[name] for name in formats)
            raise ValueError(
                f"{self.name} is read as {_FORMAT_NAMES[self.format]}, but {expected} is needed"
            )
        return self


def _build_sentence(words: list[str], text: str) -> ConlluSentence:
    """Build a sentence whose MISC column records which words have no following space in `text`."""
    misc = []
    end = 0
    for word in words:
        end = text.find(word, end) + len(word)
        misc.append("SpaceAfter=No" if text[end : end + 1].strip() else None)
    return ConlluSentence.from_words(words, [f"text = {text}"]).replace(misc=misc)
