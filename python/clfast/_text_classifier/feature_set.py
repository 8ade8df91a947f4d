"""One TF-IDF n-gram feature set."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clfast import _core
from clfast._utils.param_validation import IntegerRange, OneOf
from clfast._utils.state_reader import StateReader
from clfast._utils.typing import (
    StateDict,
)
from clfast._utils.vocabulary import SUPPORTED_TOKENIZER_VERSION, Terms
from clfast.text._analysis import Analysis


class FeatureType(NamedTuple):
    """One value of the parameter `features`."""

    unit: str
    ngram_length: int
    #: The norm of these features, relative to the others, in the SVM's input.
    norm: float


FEATURE_TYPES = {
    "words": FeatureType("word", 1, 1.0),
    "bigrams": FeatureType("word", 2, 0.7),
    "chars": FeatureType("char_wb", 4, 1.0),
}
WEIGHTING = _core.Weighting(sublinear=True, norm="l2")


def build_analysis(feature_type: str, strip_accents: str | None) -> Analysis:
    """Return the analysis for a key of `FEATURE_TYPES`."""
    unit, length, _ = FEATURE_TYPES[feature_type]
    return Analysis(unit, (length, length), strip_accents=strip_accents)


@dataclass(frozen=True)
class FeatureSet:
    """Sublinear TF-IDF with unit norm, over n-grams of one length."""

    analysis: Analysis
    terms: Terms
    idf: NDArray[np.float64]

    def get_scorer_input(
        self, weights: NDArray[np.float32], context: _core.CallContext
    ) -> _core.WeightedFeatures:
        """Return this feature set in the input format of `_core.score_texts`."""
        return {
            "analyzer": self.analysis.text_analyzer,
            "vocabulary": self.terms.get_hash_table(context),
            "weighting": WEIGHTING,
            "idf": self.idf,
            "weights": weights,
        }

    def get_state(self) -> StateDict:
        return self.terms.to_state() | {
            "unit": self.analysis.unit,
            "n": self.analysis.ngram_range[0],
            "strip_accents": self.analysis.strip_accents,
            # A revised model also has the feature sets of its source, which may be older.
            "tokenizer": self.analysis.tokenizer_version,
            "idf": self.idf,
        }

    @classmethod
    def from_state(cls, state: StateReader, context: _core.CallContext) -> FeatureSet:
        length = state.read_value("n", IntegerRange(1, 16))
        analysis = Analysis(
            state.read_value("unit", OneOf("word", "char_wb")),
            (length, length),
            strip_accents=state.read_value("strip_accents", OneOf("unicode", "ascii", None)),
            tokenizer_version=state.read_value("tokenizer", SUPPORTED_TOKENIZER_VERSION)
            if "tokenizer" in state
            else 1,
        )
        terms = Terms.from_state(state, context)
        return cls(analysis, terms, state.read_array("idf", (len(terms),), np.float64))
