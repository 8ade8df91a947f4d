"""Projection of tags across word alignments, and the constraints derived from them.

Follows Yarowsky and Ngai (2001), with the type and token constraints of Täckström et al. (2013).
"""

import numpy as np
from numpy.typing import NDArray

from clfast._nlp.sentences import Sentences
from clfast._utils.typing import BoolArray, Float64Array
from clfast.alignment._links import Links
from clfast.tagging._tags import AllowedTags

#: The factor on the weight of a link that is not one-to-one.
_AMBIGUOUS_LINK_FACTOR = 0.05
#: The minimum link weight for a token constraint. Below it, the context predicts the tag better,
#: since a free translation can change the part of speech.
_MIN_TOKEN_CONSTRAINT_WEIGHT = 0.99
#: Excludes the tags with count zero from the tag dictionary.
_MIN_TAG_COUNT = 1e-9
#: Keeps the weight of a sentence without links positive.
_SUPPORT_OFFSET = 1e-3


def project_tags(
    links: Links, source: Sentences, source_tags: AllowedTags, target: Sentences
) -> tuple[NDArray[np.intp], Float64Array]:
    """Return the class code and weight of each target token's highest-weighted link.

    A token with no link to a tagged source token has the code -1 and the weight 0.
    """
    source_indices, target_indices = links.compute_token_indices(source, target)
    is_one_to_one = (np.bincount(source_indices)[source_indices] == 1) & (
        np.bincount(target_indices)[target_indices] == 1
    )
    link_factors = np.where(is_one_to_one, 1, _AMBIGUOUS_LINK_FACTOR)
    link_weights = links.probabilities.astype(np.float64) * link_factors
    link_codes = source_tags.codes[source_indices]
    is_tagged = link_codes >= 0
    target_indices = target_indices[is_tagged]
    link_weights = link_weights[is_tagged]
    link_codes = link_codes[is_tagged]

    max_weights = np.zeros(len(target.ids))
    np.maximum.at(max_weights, target_indices, link_weights)
    is_best = link_weights == max_weights[target_indices]
    codes = np.full(len(target.ids), -1)
    np.maximum.at(codes, target_indices[is_best], link_codes[is_best])
    return codes, max_weights


def build_constraints(
    links: Links, source: Sentences, source_tags: AllowedTags, target: Sentences, min_share: float
) -> tuple[AllowedTags, Float64Array]:
    """Return the allowed tags of each target token, and the weight of each sentence."""
    codes, weights = project_tags(links, source, source_tags, target)
    n_tags = len(source_tags.classes)
    is_linked = codes >= 0
    counts = np.zeros((len(target.words), n_tags))
    np.add.at(counts, (target.ids[is_linked], codes[is_linked]), weights[is_linked])
    dictionary = _build_tag_dictionary(counts, min_share)
    type_sets, type_set_indices = np.unique(dictionary, axis=0, return_inverse=True)
    support = np.where(dictionary[target.ids, codes], weights, 0)
    # The first `n_tags` sets are the singletons, for token constraints.
    tag_sets = np.vstack([np.eye(n_tags, dtype=bool), type_sets])
    set_indices = np.where(
        support >= _MIN_TOKEN_CONSTRAINT_WEIGHT,
        codes,
        n_tags + type_set_indices.ravel()[target.ids],
    )
    allowed_tags = AllowedTags(source_tags.classes, set_indices.astype(np.uint32), tag_sets)
    if not allowed_tags.labelled_mask.any():
        raise ValueError(
            "no word in target is linked to a tagged word in source; projection needs at least 1"
        )
    # A sentence's weight increases with the fraction of its links that agree with the dictionary.
    mean_support = target.sum_by_sentence(support) / np.maximum(target.lengths, 1)
    return allowed_tags, (mean_support + _SUPPORT_OFFSET) ** 2


def _build_tag_dictionary(counts: Float64Array, min_share: float) -> BoolArray:
    """Return the allowed tags of each word type, of shape (n_words, n_tags).

    These are the most frequent tag, and the second if its fraction of the word's count is at least
    `min_share`. A word without links may have any tag.
    """
    second_counts, max_counts = np.sort(counts, axis=1)[:, -2:].T
    thresholds = np.clip(
        min_share * counts.sum(axis=1), np.maximum(second_counts, _MIN_TAG_COUNT), max_counts
    )
    return counts >= thresholds[:, None]
