"""Trees in the bracket notation of the Penn Treebank."""

import re
from collections.abc import Iterable
from typing import Any

from clfast._nlp.parse_tree import Tree
from clfast._utils.docstrings import expand_docstrings_with
from clfast._utils.typing import StrPath
from clfast.io._docstrings import IO_DOCSTRING_ENTRIES
from clfast.io._lines import TextFile, is_penn_header, write_lines

#: Python compares and frees nested tuples recursively, so a deeper tree could overflow the stack.
MAX_DEPTH = 900

_TOKEN = re.compile(r"[()]|[^() \t\r\f\v]+")
#: The SPMRL treebanks append morphological features to a tag, as in NC##lem=chat|n=s##.
_FEATURES = re.compile(r"(?<=.)##.*##\Z")


@expand_docstrings_with(IO_DOCSTRING_ENTRIES)
def read_trees(path: StrPath, encoding: str = "utf-8") -> list[Tree]:
    """Read trees in Penn Treebank notation. A tree may span any number of lines.

    Parameters
    ----------
    %(input_path)s
    %(encoding)s

    Returns
    -------
    trees : list of Tree
        The trees, in file order.

    Raises
    ------
    ValueError
        If the file is malformed. The message contains the line number.
    """
    return parse_trees(TextFile.from_path(path, encoding))


def parse_trees(file: TextFile) -> list[Tree]:
    trees: list[Tree] = []
    # For each open node, its label, once that has been read, followed by its children.
    stack: list[list[Any]] = []
    start_index = 0
    for index, line in enumerate(file.lines):
        if not stack and is_penn_header(line):
            continue
        for token in _TOKEN.findall(line):
            if token == "(":
                if len(stack) == MAX_DEPTH:
                    raise file.create_error(
                        start_index,
                        f"the tree exceeds the maximum depth of {MAX_DEPTH}; a ) may be missing",
                    )
                if not stack:
                    start_index = index
                elif not stack[-1]:
                    stack[-1].append("")
                stack.append([])
            elif not stack:
                raise file.create_error(index, f"{token[:20]!r} is outside a tree; expected (")
            elif token != ")":
                stack[-1].append(token)
            else:
                label, *children = stack.pop() or [""]
                if "##" in label:
                    label = _FEATURES.sub("", label)
                if len(children) > 1 and any(isinstance(child, str) for child in children):
                    raise file.create_error(
                        index, f"each word under {label[:20]!r} needs a separate tag, as (TAG word)"
                    )
                if stack and not children:
                    raise file.create_error(index, f"({label[:20]}) needs both a tag and a word")
                (stack[-1] if stack else trees).append(Tree(label, tuple(children)))
    if stack:
        raise file.create_error(
            start_index,
            f"the tree that starts on this line is missing {len(stack)} closing bracket(s)",
        )
    return trees


@expand_docstrings_with(IO_DOCSTRING_ENTRIES)
def write_trees(trees: Iterable[Tree], path: StrPath) -> None:
    """Write trees in Penn Treebank notation, one on each line.

    In a word, ( is written as -LRB-, ) as -RRB- and a space as _.

    Parameters
    ----------
    trees : iterable of Tree
        Trees to write.
    %(output_path)s
    """
    write_lines((_format_tree(tree, index) for index, tree in enumerate(trees)), path)


def _format_tree(tree: Tree, index: int) -> str:
    if not isinstance(tree, Tree):
        raise TypeError(f"trees[{index}] has type {type(tree).__name__}; it must be a Tree")
    if tree.children and _has_empty_node(tree):
        raise ValueError(
            f"trees[{index}] is {str(tree)[:60]}, which has a node without children; bracket "
            "notation cannot represent it"
        )
    return str(tree)


def _has_empty_node(tree: Tree) -> bool:
    return tree.fold(lambda *_: False, lambda _, child_flags: not child_flags or any(child_flags))
