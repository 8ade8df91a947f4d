"""Batch prediction with a TextClassifier, without the slow import of scikit-learn."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clfast import _core
from clfast._text_classifier.encoder import check_fingerprint, encode
from clfast._text_classifier.linear_model import LinearTextModel
from clfast._utils.labels import restore_classes
from clfast._utils.param_validation import NONE, STRING, STRINGS, RealRange
from clfast._utils.softmax import smooth_probabilities
from clfast._utils.state_reader import StateReader
from clfast._utils.string_arrays import to_packed
from clfast._utils.typing import (
    ArrowStrings,
    LabelArray,
)
from clfast._utils.vocabulary import SUPPORTED_TOKENIZER_VERSION

#: The limit on texts times classes in one batch.
MAX_BATCH_SCORES = 1 << 19


@dataclass(frozen=True)
class Predictor:
    """The fields are those of `TextClassifier`."""

    classes_: LabelArray
    model: LinearTextModel
    smoothing: float
    encoder: Any
    fingerprint: NDArray[np.float32] | None
    text_columns_: list[str] | None
    label_column_: str | None

    @classmethod
    def from_state(cls, state: StateReader, encoder: Any, context: _core.CallContext) -> Predictor:
        state.read_value("tokenizer", SUPPORTED_TOKENIZER_VERSION)
        classes = restore_classes(state)
        model = LinearTextModel.from_state(state, len(classes), context)
        fingerprint = None
        if model.encoder_weights is not None:
            fingerprint = state.read_array(
                "fingerprint", model.encoder_weights.shape[:1], np.float32
            )
        text_columns = state.read_value("text_columns", NONE | STRINGS)
        label_column = state.read_value("label_column", NONE | STRING)
        smoothing = state.read_value("smoothing", NONE | RealRange(0, 1)) or 0.0
        return cls(classes, model, smoothing, encoder, fingerprint, text_columns, label_column)

    def most_probable(
        self, texts: ArrowStrings, n_threads: int | None = None
    ) -> tuple[NDArray[np.uint32], NDArray[np.float64]]:
        """Return the index in `classes_` and the probability for each of the Arrow strings."""
        batch_size = -(-MAX_BATCH_SCORES // len(self.classes_))
        context = _core.CallContext(n_threads)
        indices = [np.zeros(0, np.uint32)]
        probabilities = [np.zeros(0)]
        for start in range(0, len(texts), batch_size):
            batch = texts[start : start + batch_size]
            vectors = None
            if self.fingerprint is not None:
                check_fingerprint(self.encoder, self.fingerprint)
                vectors = encode(self.encoder, batch.to_pylist())
            logits = self.model.compute_logits(to_packed(batch), vectors, context)
            top_classes = _core.find_top_classes(context, logits)
            indices.append(top_classes.indices)
            probabilities.append(top_classes.probabilities)
        smoothed = smooth_probabilities(
            np.concatenate(probabilities), self.smoothing, len(self.classes_)
        )
        return np.concatenate(indices), smoothed
