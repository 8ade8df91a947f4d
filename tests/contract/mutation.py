"""Scenarios that modify an estimator's input during a call. Any result or exception is allowed.

`test_input_mutation.py` runs each in a subprocess, since a failure is a crash or a hang.
"""

import faulthandler
import sys
import threading
import warnings
from contextlib import contextmanager, suppress
from itertools import cycle
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from sklearn.base import BaseEstimator

import clfast
from clfast import _core
from clfast.cluster import AgglomerativeClustering, FuzzyART
from clfast.tree import RuleListClassifier
from tests.contract.estimators import ENTRIES

TIMEOUT_SECONDS = 120
OUT_OF_RANGE = 2_000_000_000


@contextmanager
def mutate_after_validation(mutate, validation_count=1):
    """Call `mutate` once, when `validation_count` matrices have been validated."""
    remaining_validations = validation_count

    def on_event(frame, event, function):
        nonlocal remaining_validations
        if event == "c_return" and function in (_core.csr_matrix, _core.dense_matrix):
            remaining_validations -= 1
            if remaining_validations == 0:
                mutate()

    sys.setprofile(on_event)
    try:
        with suppress(Exception):
            yield
    finally:
        sys.setprofile(None)


@contextmanager
def mutate_concurrently(mutate):
    """Call `mutate` repeatedly on another thread."""
    stop_requested = threading.Event()

    def mutate_until_stopped():
        while not stop_requested.wait(1e-4):
            mutate()

    thread = threading.Thread(target=mutate_until_stopped)
    thread.start()
    try:
        with suppress(Exception):
            yield
    finally:
        stop_requested.set()
        thread.join()


class EstimatorCase(NamedTuple):
    model: BaseEstimator
    output_method: str
    X: object
    y: object


def start_watchdog(model):
    """Print the class of `model`, and exit the process after `TIMEOUT_SECONDS`."""
    # The last line of output identifies the estimator that crashed.
    print(type(model).__name__, flush=True)
    faulthandler.dump_traceback_later(TIMEOUT_SECONDS, exit=True)


def iter_cases(*, takes_text, n_samples):
    """Yield a case for each estimator, and restart the watchdog before each."""
    cases = [
        EstimatorCase(entry.create_estimator(), entry.output_method, *entry.make_data(n_samples))
        for entry in ENTRIES
        if entry.takes_text == takes_text
    ]
    if not takes_text:
        X = np.random.default_rng(0).random((n_samples, 8))
        cases += [
            EstimatorCase(cls(), "fit_predict", X.copy(), None)
            for cls in (AgglomerativeClustering, FuzzyART)
        ]
    for case in cases:
        start_watchdog(case.model)
        yield case


def run_case(case, create_input):
    """Fit, apply and refit the model. `create_input` returns `X` and a context that modifies it."""
    apply_model = getattr(case.model, case.output_method)
    X, mutation = create_input()
    with mutation:
        case.model.fit(X, case.y)
    # A model may keep a reference to the modified training data.
    with suppress(Exception):
        apply_model(create_input()[0])
    case.model.fit(create_input()[0], case.y)
    X, mutation = create_input()
    with mutation:
        apply_model(X)


def overwrite_pattern():
    """Put out-of-range values in `indices` or `indptr` once they have been validated."""
    for case in iter_cases(takes_text=False, n_samples=60):
        for name, validation_count in [("indices", 1), ("indptr", 1), ("indices", 2)]:

            def create_input(X_dense=case.X, name=name, validation_count=validation_count):
                X = sp.csr_array(X_dense)
                array = getattr(X, name)[1:-1]
                return X, mutate_after_validation(
                    lambda: array.fill(OUT_OF_RANGE), validation_count
                )

            run_case(case, create_input)


def toggle_pattern():
    """Alternate between valid and out-of-range indices on another thread."""
    for case in iter_cases(takes_text=False, n_samples=300):

        def create_input(X_dense=case.X):
            X = sp.csr_array(X_dense)
            states = cycle([OUT_OF_RANGE, X.indices.copy(), X.indices.copy()])
            return X, mutate_concurrently(lambda: np.copyto(X.indices, next(states)))

        run_case(case, create_input)


def rescale_values():
    """Keep rescaling the values on another thread, so that no two reads agree."""
    for case in iter_cases(takes_text=False, n_samples=300):
        for convert in (np.array, sp.csr_array):

            def create_input(X_dense=case.X, convert=convert):
                X = convert(X_dense)
                values = X.data if sp.issparse(X) else X
                original_values = values.copy()
                factors = cycle([1e-3, 7.0, 1e3, 0.1, 1.0])

                def rescale_input():
                    np.multiply(original_values, next(factors), out=values)

                return X, mutate_concurrently(rescale_input)

            run_case(case, create_input)


def invalidate_values():
    """Make the values NaN, infinite or negative once they have been validated."""
    for case in iter_cases(takes_text=False, n_samples=60):
        for convert, value in [(np.array, np.nan), (sp.csr_array, np.nan), (np.array, -np.inf)]:

            def create_input(X_dense=case.X, convert=convert, value=value):
                X = convert(X_dense)
                values = X.data if sp.issparse(X) else X.reshape(-1)
                return X, mutate_after_validation(lambda: values[::7].fill(value))

            run_case(case, create_input)


def rescale_during_rule_growth():
    """Shrink `X` after the rule learner has sorted it, so that no condition excludes a row."""
    rng = np.random.default_rng(0)
    X = rng.random((5000, 10))
    y = X[:, 0] + rng.normal(0, 0.2, 5000) < 0.3

    def rescale_input():
        np.multiply(X, 0.9, out=X)

    model = RuleListClassifier(random_state=0)
    start_watchdog(model)
    with mutate_concurrently(rescale_input):
        model.fit(X, y)


def toggle_text_bytes():
    """Alternate between valid and invalid UTF-8 in the buffer of an Arrow array."""
    for case in iter_cases(takes_text=True, n_samples=60):

        def create_input(texts=case.X):
            source = pa.array([text + " Éé" * 200 for text in texts])
            _, offsets, data = source.buffers()
            utf8 = np.frombuffer(data, np.uint8).copy()
            states = cycle([0xF7, utf8.copy(), utf8.copy()])
            X = pa.Array.from_buffers(source.type, len(source), [None, offsets, pa.py_buffer(utf8)])
            return X, mutate_concurrently(lambda: np.copyto(utf8, next(states)))

        run_case(case, create_input)


SCENARIOS = {
    scenario.__name__: scenario
    for scenario in (
        overwrite_pattern,
        toggle_pattern,
        rescale_values,
        invalidate_values,
        rescale_during_rule_growth,
        toggle_text_bytes,
    )
}

if __name__ == "__main__":
    faulthandler.enable()
    warnings.simplefilter("ignore")
    clfast.set_num_threads(2)
    sys.setswitchinterval(1e-4)
    SCENARIOS[sys.argv[1]]()
