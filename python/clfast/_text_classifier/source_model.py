"""An earlier TextClassifier that a fit is shrunk towards."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from clfast import _core
from clfast._text_classifier.feature_union import count_documents, transform_texts
from clfast._text_classifier.linear_model import LinearTextModel
from clfast._utils.labels import Labels
from clfast._utils.softmax import softmax
from clfast.text._validation import to_corpus

N_REPLAY_TEXTS = 400
MAX_REPLAY_WORDS = 300
#: The source model's logits are much larger for synthetic texts than for real ones.
REPLAY_LOGIT_SCALE = 0.4


@dataclass(frozen=True, eq=False)
class ReplaySamples:
    """Synthetic texts of the classes that have no new label, with their codes and logits.

    Without them, the new labels would associate every frequent word with their classes.
    """

    texts: list[str]
    codes: NDArray[np.int64]
    logits: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class SourceModel:
    """The model, expanded to the classes of the new fit, and its logits for the pool."""

    model: LinearTextModel
    logits: NDArray[np.float64]
    #: The inverse of the penalty on the distance from `model`.
    C: float
    replay: ReplaySamples | None


def generate_replay_samples(
    model: LinearTextModel, texts: list[str], labels: Labels, seed: int, context: _core.CallContext
) -> ReplaySamples | None:
    """Draw each word in proportion to its frequency times its probability of the class."""
    missing_codes = np.setdiff1d(np.arange(len(labels.classes)), labels.labelled_codes)
    if not len(missing_codes):
        return None
    words, frequencies = model.get_frequent_words()
    posteriors = softmax(model.compute_logits(to_corpus(words), None, context))[:, missing_codes]
    # The source may have assigned unlabelled texts of a new class to its classes, and their words.
    new_frequencies = _compute_document_frequencies(
        model, words, [*compress(texts, labels.labelled_mask)], context
    )
    frequencies = frequencies * (frequencies / np.maximum(new_frequencies, frequencies)) ** 2
    word_weights = posteriors * frequencies[:, None] + 1e-300
    random = np.random.default_rng(seed)
    n_per_class = -(-N_REPLAY_TEXTS // len(missing_codes))
    # Estimate the word count as the character count / 5, since some scripts have no spaces.
    n_words = int(np.clip(np.median([len(text) for text in texts]) / 5, 3, MAX_REPLAY_WORDS))
    replay_texts = [
        " ".join(words[index] for index in indices)
        for weights in word_weights.T
        for indices in random.choice(len(words), (n_per_class, n_words), p=weights / weights.sum())
    ]
    logits = REPLAY_LOGIT_SCALE * model.compute_logits(to_corpus(replay_texts), None, context)
    return ReplaySamples(replay_texts, missing_codes.repeat(n_per_class), logits)


def _compute_document_frequencies(
    model: LinearTextModel, words: list[str], texts: list[str], context: _core.CallContext
) -> NDArray[np.float64]:
    """Return the fraction of `texts` that has each of `words`."""
    feature_set = model.parts[0].feature_set
    counts = count_documents(transform_texts(feature_set, to_corpus(texts), context))
    count_by_word = dict(
        zip(map(str.strip, feature_set.terms.to_list()), counts.tolist(), strict=True)
    )
    return np.array([count_by_word.get(word, 0) for word in words]) / len(texts)
