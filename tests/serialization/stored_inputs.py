"""The inputs of the models in fixtures/format-1-optional. Their expected outputs depend on them."""

import numpy as np
import pandas as pd
import scipy.sparse as sp

_SAMPLES = (np.arange(1, 73).reshape(24, 3) ** 3 % 101 // 10).astype(float)
_SAMPLES[np.arange(24), np.arange(24) % 3] += 4
_SAMPLES += np.arange(24)[:, None] / 64 * (_SAMPLES > 0)

INPUTS = {
    "dense": _SAMPLES,
    "sparse": sp.csr_array(_SAMPLES),
    "frame": pd.DataFrame(_SAMPLES, columns=["x", "y", "z"]),
    "texts": [
        "the rain and the wind",
        "a goal in the match",
        "tax on the market",
        "wind before a storm",
        "the match of the league",
        "a market for the bonds",
    ],
}
INPUTS["sentences"] = [text.split()[:4] for text in INPUTS["texts"]]


class LetterEncoder:
    """A sentence encoder that counts vowels, so that no test has to download a model."""

    def encode(self, texts, **_):
        return [[text.count(vowel) + 1 for vowel in "aeiou"] for text in texts]


def to_array(output):
    return output.toarray() if sp.issparse(output) else np.asarray(output)
