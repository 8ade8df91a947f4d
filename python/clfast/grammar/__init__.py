"""Constituency grammars from treebanks or raw text, and dependency grammars from tags."""

from clfast._nlp.parse_tree import Tree
from clfast.grammar._dmv import DMV
from clfast.grammar._metrics import attachment_scores, bracket_scores
from clfast.grammar._pcfg import PCFG

__all__ = ["DMV", "PCFG", "Tree", "attachment_scores", "bracket_scores"]
