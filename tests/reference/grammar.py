"""Grammars by the enumeration of every tree."""

from itertools import product

import numpy as np


def enumerate_derivations(rules, n_symbols, emissions, symbol, start, end):
    """Return each derivation's probability, rules and tags. Unary rules must have no cycle."""
    if symbol < emissions.shape[1]:
        return [(emissions[start, symbol], [], [symbol])] if end == start + 1 else []
    results = []
    for rule_index, ((parent, left, right), probability) in enumerate(rules):
        if parent == symbol and right == n_symbols:
            subtrees = enumerate_derivations(rules, n_symbols, emissions, left, start, end)
            results += [
                (probability * child_probability, [rule_index, *rule_indices], tags)
                for child_probability, rule_indices, tags in subtrees
            ]
        for split in range(start + 1, end) if parent == symbol and right < n_symbols else []:
            left_subtrees = enumerate_derivations(rules, n_symbols, emissions, left, start, split)
            right_subtrees = enumerate_derivations(rules, n_symbols, emissions, right, split, end)
            results += [
                (probability * a[0] * b[0], [rule_index, *a[1], *b[1]], a[2] + b[2])
                for a, b in product(left_subtrees, right_subtrees)
            ]
    return results


def enumerate_projective_trees(n):
    """Yield each single-rooted tree as the 1-based head of each word."""
    for heads in product(range(n + 1), repeat=n):
        arcs = [sorted(arc) for arc in enumerate(heads, 1)]
        ancestors = list(range(n + 1))
        for _ in range(n):
            ancestors = [ancestor and heads[ancestor - 1] for ancestor in ancestors]
        is_crossed = any(a < c < b < d for (a, b), (c, d) in product(arcs, arcs))
        if heads.count(0) == 1 and not any(ancestors) and not is_crossed:
            yield heads


def list_dmv_events(tags, heads):
    """Return the parameter array and index of each event in a tree, and its arc lengths."""
    events = [(0, (tags[heads.index(0)],))]
    lengths = []
    for head, tag in enumerate(tags):
        for direction, positions in enumerate(
            [range(head - 1, -1, -1), range(head + 1, len(tags))]
        ):
            dependents = [position for position in positions if heads[position] == head + 1]
            for rank, position in enumerate(dependents):
                events += [
                    (2, (tag, direction, int(rank > 0), 1)),
                    (1, (tag, direction, tags[position])),
                ]
                lengths.append(abs(position - head))
            events.append((2, (tag, direction, int(bool(dependents)), 0)))
    return events, lengths


def compute_dmv_probability(model, tags, heads, is_harmonic=False):
    events, lengths = list_dmv_events(tags, heads)
    return (
        np.prod([model[array_index][index] for array_index, index in events])
        / np.prod(lengths) ** is_harmonic
    )


def compute_dmv_counts(model, sentences, is_harmonic):
    counts = [np.zeros_like(array) for array in model]
    likelihoods = []
    for tags in sentences:
        trees = {
            heads: compute_dmv_probability(model, tags, heads, is_harmonic)
            for heads in enumerate_projective_trees(len(tags))
        }
        total = sum(trees.values())
        likelihoods.append(np.log(total))
        for heads, probability in trees.items():
            for array_index, index in list_dmv_events(tags, heads)[0]:
                counts[array_index][index] += probability / total
    return counts, likelihoods
