"""Taggers by the enumeration of every path, and the features as a model file defines them."""

import unicodedata
from itertools import groupby, product

import numpy as np

MASK = 2**64 - 1


def hash_fnv(text):
    value = 0xCBF29CE484222325
    for byte in text.encode():
        value = (value ^ byte) * 0x100000001B3 & MASK
    return value


def combine_hashes(first, second):
    multiplied = first * 0x9E3779B97F4A7C15 & MASK
    mixed = ((multiplied << 31 | multiplied >> 33) & MASK ^ second) * 0xBF58476D1CE4E5B9 & MASK
    return second and mixed ^ mixed >> 32 | 1 << 63


def classify_character(c):
    if c != c.lower():
        return "X"
    if "CJK" in unicodedata.name(c, ""):
        return "h"
    if not c.isalnum():
        return c if c in "-.'@/:" else "!"
    return "d" if c.isnumeric() else "x" if c.islower() else "o"


def compute_word_keys(word):
    cased = unicodedata.normalize("NFC", word)
    lower = cased.lower()
    n = len(cased)
    character_classes = [classify_character(c) for c in cased if unicodedata.category(c)[0] != "M"]
    word_hash = hash_fnv(lower)
    shape = hash_fnv("".join(key for key, _ in groupby(character_classes))[:5])
    suffixes = [hash_fnv(lower[-size:]) * (size <= n) for size in range(1, 6)]
    prefixes = [hash_fnv(lower[:size]) * (size <= n) for size in range(1, 5)]
    stems = [hash_fnv(lower[:-size]) * (size < n) for size in (1, 2)]
    parts = [
        word_hash,
        shape,
        hash_fnv(cased) * (cased != lower),
        1 + min(n, 10),
        *suffixes,
        *prefixes,
        *stems,
    ]
    parts += [
        combine_hashes(shape, suffixes[1]),
        *[word_hash, shape, suffixes[1], suffixes[2]] * 2,
        word_hash,
        word_hash,
    ]
    return [combine_hashes(template, part) for template, part in enumerate(parts, 1)]


def compute_token_keys(words):
    padding = [[combine_hashes(template, 1) for template in range(1, 27)]] * 2
    keys = [*padding, *map(compute_word_keys, words), *padding]
    for position in range(len(words)):
        second_previous, previous, current, following, second_following = keys[
            position : position + 5
        ]
        joint = (
            combine_hashes(previous[0], current[0]),
            combine_hashes(current[0], following[0]),
            combine_hashes(combine_hashes(previous[1], current[1]), following[1]),
        )
        context_keys = [
            *previous[16:20],
            *following[20:24],
            second_previous[24],
            second_following[25],
        ]
        yield [*current[:16], *context_keys, *map(combine_hashes, (27, 28, 29), joint, strict=True)]


def enumerate_crf_paths(model, words):
    """Return all paths and their scores."""
    rows = dict(zip(model.feature_keys_.tolist(), model.coef_.astype(float), strict=True))
    zero = np.zeros(len(model.classes_))
    scores = np.array(
        [sum(rows.get(key, zero) for key in keys) for keys in compute_token_keys(words)]
    )
    paths = np.array(list(product(range(len(zero)), repeat=len(words))))
    steps = model.transitions_[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    return paths, scores[np.arange(len(words)), paths].sum(axis=1) + steps


def enumerate_hmm_paths(emissions, transitions):
    """Return all paths, with boundary tags, and their probabilities. A row is a token."""
    n, n_tags = emissions.shape
    paths = np.array([(n_tags, *path, n_tags) for path in product(range(n_tags), repeat=n)])
    steps = transitions[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    return paths, steps * emissions[np.arange(n), paths[:, 1:-1]].prod(axis=1)


def compute_hmm_counts(sentences, allowed, weights, emissions, transitions):
    emission_counts = np.zeros_like(emissions)
    transition_counts = np.zeros_like(transitions)
    likelihood = 0
    for ids, allowed_mask, weight in zip(sentences, allowed, weights, strict=True):
        paths, probabilities = enumerate_hmm_paths(emissions[ids] * allowed_mask, transitions)
        likelihood += weight * np.log(probabilities.sum())
        probabilities = weight * probabilities[:, None] / probabilities.sum()
        np.add.at(emission_counts, (np.array(ids), paths[:, 1:-1]), probabilities)
        np.add.at(transition_counts, (paths[:, :-1], paths[:, 1:]), probabilities)
    return emission_counts, transition_counts, likelihood
