"""Near-duplicate groups by comparing all pairs. No text may have boilerplate."""

from itertools import pairwise

import numpy as np
from scipy.sparse.csgraph import connected_components

from tests.reference import text


def compute_similarities(texts):
    tokens = [
        text.extract_terms(document, "word", (1, 1), strip_accents="unicode") for document in texts
    ]
    sets = [set(pairwise([None, *terms, None])) for terms in tokens]
    return np.array([[len(a & b) / len(a | b) for b in sets] for a in sets])


def find_groups(texts):
    _, components = connected_components(compute_similarities(texts) >= 0.7)
    _, first_indices, inverse = np.unique(components, return_index=True, return_inverse=True)
    return first_indices[inverse]
