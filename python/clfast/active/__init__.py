"""Active learning: selection of the samples or pairs to label."""

from clfast.active._explore_consolidate import ExploreConsolidate
from clfast.active._learner import ActiveLearner
from clfast.active._oracle import SimulatedOracle
from clfast.active._strategies import (
    ActiveDECORATE,
    QueryByBagging,
    QueryByBoosting,
    QueryByCommittee,
    QueryGeneration,
    RandomSampling,
    Strategy,
    UncertaintySampling,
)
from clfast.active._text_selection import TextAdviser

__all__ = [
    "ActiveDECORATE",
    "ActiveLearner",
    "ExploreConsolidate",
    "QueryByBagging",
    "QueryByBoosting",
    "QueryByCommittee",
    "QueryGeneration",
    "RandomSampling",
    "SimulatedOracle",
    "Strategy",
    "TextAdviser",
    "UncertaintySampling",
]
