"""Readers and writers of corpora, alignment links, word vectors and ARFF files."""

from typing import TYPE_CHECKING

from clfast._utils.lazy_import import create_lazy_loader

if TYPE_CHECKING:
    from clfast.io._arff import read_arff
    from clfast.io._conllu import ConlluSentence, read_conllu, write_conllu
    from clfast.io._parallel_corpus import read_links, read_parallel, write_links, write_parallel
    from clfast.io._penn_treebank import read_trees, write_trees
    from clfast.io._word_vectors import read_vectors
else:
    __getattr__, __dir__ = create_lazy_loader(
        __name__,
        read_arff="_arff",
        read_vectors="_word_vectors",
        **dict.fromkeys(["read_trees", "write_trees"], "_penn_treebank"),
        **dict.fromkeys(["ConlluSentence", "read_conllu", "write_conllu"], "_conllu"),
        **dict.fromkeys(
            ["read_links", "read_parallel", "write_links", "write_parallel"], "_parallel_corpus"
        ),
    )

__all__ = [
    "ConlluSentence",
    "read_arff",
    "read_conllu",
    "read_links",
    "read_parallel",
    "read_trees",
    "read_vectors",
    "write_conllu",
    "write_links",
    "write_parallel",
    "write_trees",
]
