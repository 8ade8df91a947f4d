"""Word alignment by the enumeration of every alignment, with dense tables."""

from itertools import product

import numpy as np

MAX_JUMP = 12
UNIFORM_WEIGHT = 0.05


def compute_jump_indices(n):
    """Return the weight index of each transition. The last row is for the start."""
    positions = np.arange(n)
    jumps = np.clip(positions - positions[:, None], -MAX_JUMP, MAX_JUMP) + MAX_JUMP
    return np.vstack([jumps, 2 * MAX_JUMP + 1 + positions.clip(max=MAX_JUMP)])


def compute_posteriors(model_type, emissions, null_emissions, weights, null_probability, tension):
    """`emissions` has a row for each word and a column for each source position.

    Return the link posteriors, the likelihood, and the count and exposure of each jump.
    """
    (m, n) = emissions.shape
    counts = np.zeros((2, len(weights)))
    if model_type != "hmm":
        distances = abs(np.arange(1, n + 1) / n - np.arange(1, m + 1)[:, None] / m)
        prior = np.exp(-tension * distances * (model_type == "diagonal"))
        null_probability = null_probability if model_type == "diagonal" else 1 / (n + 1)
        joint = (1 - null_probability) * prior / prior.sum(axis=1, keepdims=True) * emissions
        totals = joint.sum(axis=1) + null_probability * null_emissions
        return joint / totals[:, None], totals.prod(), counts
    indices = compute_jump_indices(n)
    sums = weights[indices].sum(axis=1)
    learned = (1 - UNIFORM_WEIGHT) * weights[indices] / sums[:, None]
    transitions = learned + UNIFORM_WEIGHT / n
    links = np.zeros((m, n))
    transition_counts = np.zeros((n + 1, n))
    total = 0
    for path in product(product(range(n), (False, True)), repeat=m):
        probability = 1
        jumps = []
        previous = n
        for word, (position, is_null) in enumerate(path):
            # A null link retains the position, except that the first word draws one.
            if word and is_null:
                probability *= position == previous
            else:
                probability *= transitions[previous, position]
                jumps.append((previous, position))
            probability = probability * (
                null_probability * null_emissions[word]
                if is_null
                else (1 - null_probability) * emissions[word, position]
            )
            previous = position
        total += probability
        links[range(m), [position for position, _ in path]] += [
            probability * (not is_null) for _, is_null in path
        ]
        np.add.at(transition_counts, tuple(zip(*jumps, strict=True)), probability)
    transition_counts *= learned / transitions / total
    np.add.at(counts[0], indices, transition_counts)
    np.add.at(counts[1], indices, (transition_counts.sum(axis=1) / sums)[:, None])
    return links / total, total, counts


def fit_aligner(model, corpora):
    """Return the log-likelihoods, and each pair's final posteriors in both directions."""
    words = [sorted({word for sentence in corpus for word in sentence}) for corpus in corpora]
    pairs = [
        [
            np.array([vocabulary.index(word) for word in sentence])
            for sentence, vocabulary in zip(pair, words, strict=True)
        ]
        for pair in zip(*corpora, strict=True)
    ]
    identical_words = model.twin_count * np.equal.outer(*words)
    translations = [
        np.full(array.shape, 1 / array.shape[1]) for array in (identical_words, identical_words.T)
    ]
    null_emissions = [array[0] for array in translations]
    weights = [np.ones(3 * MAX_JUMP + 2)] * 2
    history = []
    settings = (model.null_probability, model.tension)
    for model_type in ["ibm1"] * 3 * (model.model == "hmm") + [model.model] * (model.n_iter + 1):
        counts = [np.zeros_like(array) for array in translations]
        null_counts = [0 * array for array in null_emissions]
        jumps = np.zeros((2, 2, len(weights[0])))
        pair_links = []
        likelihoods = np.zeros(2)
        for pair in pairs:
            links = []
            for direction, (source_ids, target_ids) in enumerate([pair, pair[::-1]]):
                emissions = translations[direction][np.ix_(source_ids, target_ids)].T
                posteriors, total, jump_counts = compute_posteriors(
                    model_type,
                    emissions,
                    null_emissions[direction][target_ids],
                    weights[direction],
                    *settings,
                )
                links.append(posteriors)
                jumps[direction] += jump_counts
                likelihoods[direction] += np.log(total)
            pair_links.append((links[0].T, links[1]))
            if model.agreement:
                links = [links[0] * links[1].T, links[1] * links[0].T]
            for direction, (source_ids, target_ids) in enumerate([pair, pair[::-1]]):
                np.add.at(counts[direction], np.ix_(source_ids, target_ids), links[direction].T)
                np.add.at(null_counts[direction], target_ids, 1 - links[direction].sum(axis=1))
        history.append(likelihoods)
        smoothed = zip(
            (array + model.alpha for array in counts),
            (identical_words, identical_words.T),
            strict=True,
        )
        translations = [
            ((array + pseudo_counts) / array.sum(axis=1)[:, None]).clip(max=1)
            for array, pseudo_counts in smoothed
        ]
        null_emissions = [
            (array + model.alpha) / (array + model.alpha).sum() for array in null_counts
        ]
        if model_type == "hmm":
            weights = [(count + 1e-6) / (exposure + 1e-3) for count, exposure in jumps]
            weights = [array / array.max() for array in weights]
    return np.array(history[:-1]), pair_links


def symmetrize_grow_diag(forward, reverse, min_unlinked):
    links = forward & reverse

    def count_unlinked(link):
        return sum(link[axis] not in {existing[axis] for existing in links} for axis in (0, 1))

    for i, j in sorted(forward | reverse) * len(forward | reverse):
        if count_unlinked((i, j)) and any(max(abs(i - a), abs(j - b)) == 1 for a, b in links):
            links.add((i, j))
    for link in sorted(forward) + sorted(reverse):
        if count_unlinked(link) >= min_unlinked:
            links.add(link)
    return sorted(links)
