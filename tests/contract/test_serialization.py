"""Each public estimator is registered, and is unchanged by saving or pickling."""

import inspect
import pickle

from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal, assert_equal

import clfast
from clfast._base import Estimator
from clfast._serialization.registry import CLASSES
from clfast.cluster import AgglomerativeClustering, FuzzyART
from clfast.neural_network import TextNetwork
from clfast.reinforcement import QLearning
from tests.contract.estimators import ENTRIES, allow_duplicate_samples, parametrize_estimators
from tests.contract.fitted_state import to_comparable
from tests.contract.sentences import SENTENCE_ENTRIES

#: These have no numeric output vector for a new sample, or only wrap other estimators.
SEPARATELY_TESTED_CLASSES = {AgglomerativeClustering, FuzzyART, QLearning, TextNetwork}


def test_every_public_estimator_has_entry_and_is_serializable():
    members = [getattr(clfast, name) for name in dir(clfast)]
    for module in list(filter(inspect.ismodule, members)):
        members += [getattr(module, name) for name in getattr(module, "__all__", [])]
    public_classes = {cls for cls in filter(inspect.isclass, members) if issubclass(cls, Estimator)}
    entry_classes = {type(entry.prototype) for entry in ENTRIES + SENTENCE_ENTRIES}
    assert public_classes == entry_classes | SEPARATELY_TESTED_CLASSES == set(CLASSES.values())


@parametrize_estimators
@allow_duplicate_samples
@given(data=st.data())
def test_save_and_pickle_round_trips_preserve_model(entry, tmp_path, data):
    X, y, fit_params = data.draw(entry.data_strategy)
    model = entry.create_estimator(**data.draw(entry.parameter_strategy)).fit(X, y, **fit_params)
    clfast.save(model, tmp_path / "model")
    for restored in (clfast.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert type(restored) is type(model)
        assert restored.get_params() == model.get_params()
        assert_array_equal(
            entry.compute_output(restored, X), entry.compute_output(model, X), strict=True
        )
        for name in dir(model):
            if name.endswith("_") and not name.startswith("_") and hasattr(model, name):
                actual = to_comparable(getattr(restored, name))
                assert_equal(actual, to_comparable(getattr(model, name)), name)
