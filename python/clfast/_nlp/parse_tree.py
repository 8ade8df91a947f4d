"""Constituency parse trees. Traversal is iterative, so the depth is not limited."""

import re
from collections.abc import Callable
from typing import NamedTuple

_WHITESPACE = re.compile(r"[ \t\n\r\f\v]")
#: The Penn Treebank's escapes for round, square and curly brackets.
BRACKET_ESCAPES = {
    "-LRB-": "(",
    "-RRB-": ")",
    "-LSB-": "[",
    "-RSB-": "]",
    "-LCB-": "{",
    "-RCB-": "}",
}
# Lower-cased corpora have lower-cased escapes.
_BRACKET_ESCAPE = re.compile("|".join(BRACKET_ESCAPES), re.IGNORECASE | re.ASCII)
_UNVISITED = -1


class Tree(NamedTuple):
    """Constituency parse tree.

    `str(tree)` is its Penn Treebank bracket notation on one line.

    Parameters
    ----------
    label : str
        Phrase label, or the part-of-speech tag of a preterminal.
    children : tuple of Tree or tuple of str, default=()
        Subtrees of a phrase, or the single word of a preterminal.

    Examples
    --------
    >>> from clfast.grammar import Tree
    >>> tree = Tree("NP", (Tree("DT", ("the",)), Tree("NN", ("cat",))))
    >>> print(tree)
    (NP (DT the) (NN cat))
    >>> tree.tagged()
    [('the', 'DT'), ('cat', 'NN')]
    """

    label: str
    children: tuple[Tree, ...] | tuple[str] = ()

    def tagged(self) -> list[tuple[str, str]]:
        """Return the words with their tags.

        Returns
        -------
        tagged_words : list of (str, str)
            `(word, tag)` pairs in sentence order, without the empty elements tagged -NONE-.
        """
        tagged_words: list[tuple[str, str]] = []
        self.fold(lambda tag, word: tagged_words.append((word, tag)), lambda *_: None)
        return [(word, tag) for word, tag in tagged_words if tag != "-NONE-"]

    def words(self) -> list[str]:
        """Return the words of the sentence.

        Returns
        -------
        words : list of str
            The leaves in sentence order, without the empty elements tagged -NONE-.
        """
        return [word for word, _ in self.tagged()]

    def fold[Value](
        self, tag: Callable[[str, str], Value], phrase: Callable[[str, list[Value]], Value]
    ) -> Value:
        """Reduce the tree to one value by a post-order traversal.

        Parameters
        ----------
        tag : callable
            `tag(label, word)` returns the value of a preterminal.
        phrase : callable
            `phrase(label, values)` returns the value of a phrase from those of its children.

        Returns
        -------
        value : object
            The value of the root.
        """
        values: list[Value] = []
        # Each node is paired with the index in `values` of its first child's value.
        stack: list[tuple[Tree | str, int]] = [(self, _UNVISITED)]
        while stack:
            node, start = stack.pop()
            if not isinstance(node, Tree):
                raise TypeError(
                    f"children contains {node!r}; it must contain only Tree objects, or one str"
                )
            if start != _UNVISITED:
                values[start:] = [phrase(node.label, values[start:])]
            elif len(node.children) == 1 and isinstance(node.children[0], str):
                values.append(tag(node.label, node.children[0]))
            else:
                stack.append((node, len(values)))
                stack += [(child, _UNVISITED) for child in node.children[::-1]]
        return values[0]

    def __str__(self) -> str:
        return self.fold(
            lambda tag, word: f"({escape_token(tag) or '_'} {escape_token(word) or '_'})",
            lambda label, children: f"({' '.join([escape_token(label), *children])})",
        )


def escape_token(token: str) -> str:
    """Escape whitespace and round brackets in a word or label for Penn Treebank notation."""
    return _WHITESPACE.sub("_", token).replace("(", "-LRB-").replace(")", "-RRB-")


def unescape_brackets(word: str) -> str:
    """Replace each of `BRACKET_ESCAPES` in `word` by its bracket."""
    if "-" not in word:
        return word
    return _BRACKET_ESCAPE.sub(lambda match: BRACKET_ESCAPES[match[0].upper()], word)
