"""Normalization of treebank trees, and extraction of grammar rules from them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from clfast._nlp.parse_tree import Tree
from clfast._utils.typing import Float64Array

_FUNCTION_TAGS = re.compile(r"(?<=[^-=])[-=].*", re.DOTALL)

#: Symbol types, in the order in which the kernels number them. Binarization adds the intermediate
#: symbols.
TAG, START, PHRASE, INTERMEDIATE = range(4)


def check_trees(trees: Iterable[object], name: str, error_type: type[Exception]) -> None:
    for index, tree in enumerate(trees):
        if not isinstance(tree, Tree):
            raise error_type(f"{name}[{index}] has type {type(tree).__name__}; it must be a Tree")


def strip_function_tags(label: str) -> str:
    """Return the category of a phrase label, such as NP for NP-SBJ-1."""
    return label if label.startswith("-") else _FUNCTION_TAGS.sub("", label)


def normalize_tree(tree: Tree) -> Tree | None:
    """Remove function tags and empty elements. Return None if no word remains."""

    def build_preterminal(tag: str, word: str) -> Tree | None:
        return None if tag == "-NONE-" else Tree(tag, (word,))

    def build_phrase(label: str, children: list[Tree | None]) -> Tree | None:
        non_empty = tuple(filter(None, children))
        return Tree(strip_function_tags(label), non_empty) if non_empty else None

    return tree.fold(build_preterminal, build_phrase)


class Symbol(NamedTuple):
    symbol_type: int
    label: str
    #: The labels of the nearest ancestors, for vertical Markovization.
    ancestors: tuple[str, ...] = ()
    #: The labels of the children before an intermediate symbol, for horizontal Markovization.
    siblings: tuple[str, ...] = ()

    def __str__(self) -> str:
        name = "^".join([self.label, *self.ancestors])
        return f"@{name}[{' '.join(self.siblings)}]" if self.symbol_type == INTERMEDIATE else name


_START_SYMBOL = Symbol(START, "@start")


@dataclass
class GrammarCounts:
    symbols: list[Symbol]
    #: The parent and two children of each rule. The second child of a unary rule is `len(symbols)`.
    rules: NDArray[np.uint32]
    rule_counts: Float64Array
    #: The count of each (word, tag index) pair.
    emission_counts: dict[tuple[str, int], float]


def count_rules(
    weighted_trees: Iterable[tuple[Tree, float]], vertical: int, horizontal: int | None
) -> GrammarCounts:
    """Count the rules of the trees after parent annotation and binarization."""
    rule_counts: dict[tuple[Symbol, ...], float] = defaultdict(int)
    emission_counts: dict[tuple[str, Symbol], float] = defaultdict(int)

    for original_tree, weight in weighted_trees:
        if not weight or (tree := normalize_tree(original_tree)) is None:
            continue
        root_symbol = _create_symbol(tree, ())
        rule_counts[_START_SYMBOL, root_symbol] += weight
        stack = [(tree, root_symbol)]
        while stack:
            node, parent = stack.pop()
            if parent.symbol_type == TAG:
                emission_counts[cast(str, node.children[0]), parent] += weight
                continue
            subtrees = cast("tuple[Tree, ...]", node.children)
            ancestors = (node.label, *parent.ancestors)[: vertical - 1]
            children = [_create_symbol(subtree, ancestors) for subtree in subtrees]
            stack += zip(subtrees, children, strict=True)
            for child in children[:-2]:
                siblings = (*parent.siblings, child.label)
                if horizontal is not None:
                    siblings = siblings[max(len(siblings) - horizontal, 0) :]
                intermediate = Symbol(INTERMEDIATE, parent.label, parent.ancestors, siblings)
                rule_counts[parent, child, intermediate] += weight
                parent = intermediate
            rule_counts[parent, *children[-2:]] += weight
    symbols = sorted({symbol for rule in rule_counts for symbol in rule})
    symbol_to_index = {symbol: index for index, symbol in enumerate(symbols)}
    rules = [[*map(symbol_to_index.__getitem__, rule), len(symbols)][:3] for rule in rule_counts]
    return GrammarCounts(
        symbols,
        np.array(rules, np.uint32).reshape(-1, 3),
        np.array(list(rule_counts.values()), np.float64),
        {(word, symbol_to_index[tag]): count for (word, tag), count in emission_counts.items()},
    )


def _create_symbol(node: Tree, ancestors: tuple[str, ...]) -> Symbol:
    is_preterminal = isinstance(node.children[0], str)
    return Symbol(TAG, node.label) if is_preterminal else Symbol(PHRASE, node.label, ancestors)


def enumerate_rules(n_tags: int, n_phrases: int) -> GrammarCounts:
    """Return all start rules and binary rules over anonymous symbols, with counts of zero."""
    symbols = [Symbol(TAG, f"T{index}") for index in range(n_tags)]
    symbols += [_START_SYMBOL, *(Symbol(PHRASE, f"X{index}") for index in range(n_phrases))]
    start_index = n_tags
    children = np.delete(np.arange(len(symbols)), start_index)
    binary_rules = np.stack(np.meshgrid(children[n_tags:], children, children, indexing="ij"), -1)
    start_rules = np.array([[start_index, child, len(symbols)] for child in children])
    rules = np.vstack([start_rules, binary_rules.reshape(-1, 3)]).astype(np.uint32)
    return GrammarCounts(symbols, rules, np.zeros(len(rules)), {})
