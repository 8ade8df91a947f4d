"""A small synthetic language with its trees, and a translation whose links are known."""

import random

from clfast.grammar import Tree

STEMS = [a + b + c for a in "bdkmst" for b in "aeiou" for c in "lnr"]
SUFFIXES = {"NOUN": "um", "VERB": "ed", "ADJ": "ic"}
TRANSLITERATION = str.maketrans("bdkmstaeioulnrchyw", "βδκμσταειουλνρξηυω")


def generate_tree(generator):
    def generate_word(tag, *vocabulary):
        return Tree(tag, (generator.choice(vocabulary or STEMS) + SUFFIXES.get(tag, ""),))

    def generate_noun_phrase():
        adjectives = [generate_word("ADJ") for _ in range(generator.choice([0, 0, 1, 2]))]
        modifiers = (
            [Tree("PP", (generate_word("ADP", "on", "by"), generate_noun_phrase()))]
            if generator.random() < 0.2
            else []
        )
        return Tree(
            "NP", (generate_word("DET", "the", "a"), *adjectives, generate_word("NOUN"), *modifiers)
        )

    predicate = Tree(
        "VP", (generate_word("VERB"), *[generate_noun_phrase()] * (generator.random() < 0.7))
    )
    return Tree(
        "ROOT", (Tree("S", (generate_noun_phrase(), predicate, generate_word("PUNCT", "."))),)
    )


def make_trees(count, seed=0):
    generator = random.Random(seed)
    return [generate_tree(generator) for _ in range(count)]


def make_tagged_sentences(count, seed=0):
    pairs = [sentence.tagged() for sentence in make_trees(count, seed)]
    return (
        [[word for word, _ in sentence] for sentence in pairs],
        [[tag for _, tag in sentence] for sentence in pairs],
    )


def make_parallel_corpus(count, seed=0):
    """Return the source, its tags, the target, its tags and the links.

    In the target, a noun precedes its adjective.
    """
    source, tags = make_tagged_sentences(count, seed)
    target = []
    target_tags = []
    links = []
    for words, sentence_tags in zip(source, tags, strict=True):
        order = list(range(len(words)))
        for index in range(len(words) - 1):
            if sentence_tags[index : index + 2] == ["ADJ", "NOUN"]:
                order[index : index + 2] = index + 1, index
        target.append([words[index].translate(TRANSLITERATION) for index in order])
        target_tags.append([sentence_tags[index] for index in order])
        links.append(sorted((i, j) for j, i in enumerate(order)))
    return source, tags, target, target_tags, links


def make_labelled_sentences(count, seed=0):
    """Return sentences, and whether each has an adjective."""
    words, tags = make_tagged_sentences(count, seed)
    return words, ["yes" if "ADJ" in sentence_tags else "no" for sentence_tags in tags]
