"""Loaders of the public treebanks and parallel corpora. See docs/performance.md for sources."""

import re
import tarfile
from pathlib import Path
from typing import NamedTuple

from benches.datasets import SAMPLE_STRIDE, get_data_path
from clfast.grammar import Tree
from clfast.io import read_conllu, read_parallel
from clfast.io._lines import TextFile
from clfast.io._penn_treebank import parse_trees

#: The words or tags of each sentence.
type TokenLists = list[list[str]]
#: The (source index, target index) links of each sentence pair.
type LinkSets = list[set[tuple[int, int]]]

TREEBANKS = {"en_ewt": "English EWT", "fr_sequoia": "French Sequoia", "wo_wtb": "Wolof WTB"}


class TaggedCorpus(NamedTuple):
    sentences: TokenLists
    tags: TokenLists


class Hansards(NamedTuple):
    """English (source) and French (target) sentences. The manually aligned pairs come first."""

    source: TokenLists
    target: TokenLists
    sure_links: LinkSets
    possible_links: LinkSets


def load_tagged_corpus(treebank: str, split: str) -> TaggedCorpus:
    """Return the words and universal tags of the "train", "dev" or "test" split of a treebank."""
    sentences = read_conllu(get_data_path(f"ud/{treebank}-ud-{split}.conllu.gz"))[::SAMPLE_STRIDE]
    return TaggedCorpus(
        [sentence.words for sentence in sentences],
        [sentence.column("upos") for sentence in sentences],
    )


def load_hansards(n_train_pairs: int | None, gold_split: str = "test") -> Hansards:
    """Return the "test" or "trial" pairs, followed by the first `n_train_pairs` training pairs."""

    def read_pairs(name_template: str) -> tuple[TokenLists, TokenLists]:
        english_path = get_data_path(f"hansards/{name_template.format('e')}")
        french_path = get_data_path(f"hansards/{name_template.format('f')}")
        return read_parallel(english_path, french_path, "latin-1")

    # Each line has the form `<s snum=0001> words </s>`.
    gold_pairs = read_pairs(gold_split + ".{}")
    index_by_id = {int(words[1].strip("snum=>")): i for i, words in enumerate(gold_pairs[0])}
    sure_links: LinkSets = [set() for _ in index_by_id]
    possible_links: LinkSets = [set() for _ in index_by_id]
    links_name = "test.wa.nonullalign" if gold_split == "test" else "trial.wa"
    for line in get_data_path(f"hansards/{links_name}").read_text("utf-8").splitlines():
        pair_id, source_position, target_position, link_type = line.split()[:4]
        # Positions start at 1, and 0 is the null word.
        if int(source_position) and int(target_position):
            link = int(source_position) - 1, int(target_position) - 1
            link_sets = sure_links if link_type == "S" else possible_links
            link_sets[index_by_id[int(pair_id)]].add(link)
    train_pairs = read_pairs("train.{}.gz")
    source, target = (
        [words[2:-1] for words in gold_sentences] + train_sentences[:n_train_pairs:SAMPLE_STRIDE]
        for gold_sentences, train_sentences in zip(gold_pairs, train_pairs, strict=True)
    )
    return Hansards(source, target, sure_links, possible_links)


def load_gum(split: str) -> dict[str, list[Tree]]:
    """Return the trees of GUM's "train", "dev" or "test" split by genre.

    The Reddit genre is excluded, because its trees are distributed without words.
    """
    sections = get_data_path("gum/splits.md").read_text("utf-8").split("## ")
    split_section = next(section for section in sections if section.split()[:1] == [split])
    document_names = set(re.findall(r"GUM_\w+", split_section))
    trees_by_genre: dict[str, list[Tree]] = {}
    with tarfile.open(get_data_path("gum/const.tar.gz")) as archive:
        for member in sorted(archive, key=lambda member: member.name):
            path = Path(member.name)
            file = archive.extractfile(member)
            if not file or path.stem not in document_names:
                continue
            genre = path.stem.split("_")[1]
            if genre != "reddit":
                lines = TextFile(path, file.read().decode().split("\n"))
                trees_by_genre.setdefault(genre, []).extend(parse_trees(lines))
    return trees_by_genre
