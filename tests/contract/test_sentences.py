"""The estimator contract, for the estimators that take sentences."""

import pickle
import sys
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks

import clfast
from clfast import _core
from tests.contract.estimators import parametrize_entries
from tests.contract.fitted_state import to_comparable
from tests.contract.processes import (
    MAX_INTERRUPT_CPU_SECONDS,
    InterruptTimer,
    assert_succeeds_after_fork,
    requires_fork,
)
from tests.contract.sentences import SENTENCE_ENTRIES
from tests.serialization.model_files import FIXTURE_DIRECTORY

pytestmark = parametrize_entries(SENTENCE_ENTRIES)
MODEL_DIRECTORY = FIXTURE_DIRECTORY / "format-1-sentences"


def compute_state_and_output(entry, arguments, **parameters):
    model = entry.create_estimator(**parameters).fit(*arguments)
    return to_comparable(model), entry.compute_output(model, arguments)


@pytest.mark.slow
def test_model_is_independent_of_thread_count(entry, simd_level):
    clfast.set_num_threads(7)
    arguments = entry.make_data(1500)
    expected_state, expected_output = compute_state_and_output(entry, arguments, n_jobs=1)
    for n_jobs in (2, 7):
        actual_state, actual_output = compute_state_and_output(entry, arguments, n_jobs=n_jobs)
        assert actual_output == expected_output
        assert_equal(actual_state, expected_state)


def test_simd_output_matches_scalar_output(entry, simd_level):
    arguments = entry.make_data(200)
    simd_output = entry.fit_and_apply(arguments)
    _core.force_simd_level("scalar")
    pairs = zip(simd_output, entry.fit_and_apply(arguments), strict=True)
    assert np.mean([actual == expected for actual, expected in pairs]) > 0.97


def test_save_and_pickle_round_trips_preserve_refitted_model(entry, tmp_path):
    arguments = entry.make_data(60)
    model = entry.create_estimator().fit(*entry.make_data(20)).fit(*arguments)
    expected = entry.compute_output(model, arguments)
    assert expected == entry.fit_and_apply(arguments)
    clfast.save(model, tmp_path / "model")
    for restored in (clfast.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert restored.get_params() == model.get_params()
        assert entry.compute_output(restored, arguments) == expected
        assert_equal(to_comparable(restored), to_comparable(model))


def test_stored_model_gives_recorded_output(entry):
    class_name = type(entry.prototype).__name__
    model = clfast.load(MODEL_DIRECTORY / f"{class_name}.clfast")
    actual = entry.compute_output(model, entry.make_data(12))
    expected_lines = (MODEL_DIRECTORY / "expected.txt").read_text("utf-8").splitlines()
    assert f"{class_name} {actual[-3:]}" in expected_lines


def test_sentence_output_is_independent_of_batch(entry):
    model = entry.create_estimator().fit(*entry.make_data(40))
    arguments = entry.make_data(80)
    batch_output = entry.compute_output(model, arguments)
    for index in range(0, 80, 7):
        actual = entry.compute_output(model, [[corpus[index]] for corpus in arguments])
        assert actual == [batch_output[index]]
    assert entry.compute_output(model, [[] for _ in arguments]) == []
    assert len(entry.compute_output(model, [[[]] for _ in arguments])) == 1


@pytest.mark.parametrize(
    "convert", [tuple, iter, pd.Series, lambda corpus: np.fromiter(corpus, object)]
)
def test_output_is_independent_of_container_type(entry, convert):
    arguments = entry.make_data(30)
    model = entry.create_estimator().fit(*map(convert, arguments))
    assert entry.compute_output(model, arguments) == entry.fit_and_apply(arguments)


def add_accents(node, normal_form):
    """Return a copy of the nested `node` with accented strings in a Unicode `normal_form`."""
    if isinstance(node, str):
        return unicodedata.normalize(normal_form, node.replace("a", "á").replace("α", "ά"))
    if node is None:
        return None
    children = [add_accents(child, normal_form) for child in node]
    return type(node)(*children) if hasattr(node, "label") else type(node)(children)


def test_nfc_and_nfd_text_give_same_model(entry):
    arguments = entry.make_data(40)
    nfc_state, _ = compute_state_and_output(entry, add_accents(arguments, "NFC"))
    nfd_state, _ = compute_state_and_output(entry, add_accents(arguments, "NFD"))
    assert_equal(nfd_state, nfc_state)


def test_invalid_input_is_rejected_without_changing_model(entry):
    arguments = entry.make_data(20)
    with pytest.raises(NotFittedError):
        entry.compute_output(entry.create_estimator(), arguments)
    model = entry.create_estimator().fit(*arguments)
    expected = entry.compute_output(model, arguments)
    for invalid_sentences, message in [
        ("one text", "is the string 'one text'; split it"),
        (["not split"] * 20, r"\[0\] is the string 'not split'"),
        ([["a"], ["b", 3]] * 10, r"\[1\] contains 3; each word must be a str"),
        ([[["a"]]] * 20, "must contain lists of strings"),
        ([None] * 20, "NoneType"),
        (None, "NoneType"),
    ]:
        with pytest.raises(TypeError, match=message):
            model.fit(invalid_sentences, *arguments[1:])
    with pytest.raises(ValueError, match=r"\bno\b"):
        model.fit(*[[] for _ in arguments])
    for name in model.get_params(deep=False):
        with pytest.raises(ValueError, match=f"{name} is b'wrong'"):
            entry.create_estimator(**{name: b"wrong"}).fit(*arguments)
    assert entry.compute_output(model, arguments) == expected


def test_estimator_passes_sklearn_api_checks(entry):
    for check in [
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_set_params,
        estimator_checks.check_valid_tag_types,
    ]:
        check(type(entry.prototype).__name__, entry.create_estimator())


@pytest.mark.slow
def test_sigint_interrupts_fit_within_one_second(entry):
    clfast.set_num_threads(2)
    arguments = entry.make_data(3000)
    timer = InterruptTimer(0.5)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        entry.create_estimator(**entry.slow_parameters).fit(*arguments)
    assert timer.cpu_seconds_since_signal < MAX_INTERRUPT_CPU_SECONDS


def test_progress_bar_is_shown_only_if_verbose(entry, capsys):
    arguments = entry.make_data(20)
    entry.create_estimator().fit(*arguments)
    assert capsys.readouterr() == ("", "")
    entry.create_estimator(verbose=1).fit(*arguments)
    assert "100%" in capsys.readouterr().err


@requires_fork
@pytest.mark.slow
def test_threads_and_forked_process_give_same_output(entry):
    arguments = entry.make_data(600)
    expected = entry.fit_and_apply(arguments)
    with ThreadPoolExecutor(3) as pool:
        assert all(actual == expected for actual in pool.map(entry.fit_and_apply, [arguments] * 3))
    assert_succeeds_after_fork(lambda: sys.exit(entry.fit_and_apply(arguments) != expected))
