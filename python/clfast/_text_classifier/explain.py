"""Word attributions for a TextClassifier's predictions."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from clfast._text_classifier.linear_model import LinearTextModel
from clfast._utils.typing import (
    FloatArray,
)

#: Limits on the words of a long text that are ablated, and on the characters that are scored.
MAX_ABLATED_WORDS = 200
MAX_SCORED_CHARACTERS = 2**26

type LogitFunction = Callable[[list[str]], NDArray[np.float64]]


def explain_text(
    model: LinearTextModel, compute_logits: LogitFunction, text: str, code: int, n_words: int
) -> list[tuple[str, float]]:
    """Return the words whose removal lowers the log odds of class `code` most."""
    analysis = replace(model.parts[0].feature_set.analysis, unit="word", ngram_range=(1, 1))
    if not (tokens := analysis.extract_terms(text)):
        return []
    words = list(dict.fromkeys(tokens))
    max_words = max(min(MAX_ABLATED_WORDS, MAX_SCORED_CHARACTERS // len(text)), n_words)
    if len(words) > max_words:
        order = np.argsort(-_compute_log_odds(compute_logits(words), code))
        words = [words[index] for index in order[:max_words]]
    # "l'eau" contains the token "eau", and would reintroduce it after ablation.
    ablated = [
        " ".join(token for token in tokens if token != word and not token.endswith(f"'{word}"))
        for word in words
    ]
    log_odds = _compute_log_odds(compute_logits([" ".join(tokens), *ablated]), code)
    return _select_top_words(words, log_odds[0] - log_odds[1:], n_words)


def explain_class(
    model: LinearTextModel, compute_logits: LogitFunction, code: int, n_words: int
) -> list[tuple[str, float]]:
    """Return the frequent words that by themselves raise the log odds of class `code` most."""
    words, frequencies = model.get_frequent_words()
    log_odds = _compute_log_odds(compute_logits(["", *words]), code)
    # Squaring the gain suppresses frequent words that are only slightly informative.
    weights = np.maximum(log_odds[1:] - log_odds[0], 0) ** 2 * frequencies**0.5
    return _select_top_words(words, weights, n_words)


def _compute_log_odds(logits: NDArray[np.float64], code: int) -> NDArray[np.float64]:
    return logits[:, code] - np.logaddexp.reduce(np.delete(logits, code, axis=1), axis=1)


def _select_top_words(
    words: list[str], weights: FloatArray, n_words: int
) -> list[tuple[str, float]]:
    top_indices = np.argsort(-weights, kind="stable")[:n_words]
    return [(words[index], float(weights[index])) for index in top_indices if weights[index] > 0]
