"""Estimators work with Python threads, signals, progress bars, fork and joblib."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
from numpy.testing import assert_array_equal

import clfast
from tests.contract.estimators import parametrize_estimators
from tests.contract.processes import (
    MAX_INTERRUPT_CPU_SECONDS,
    InterruptTimer,
    assert_succeeds_after_fork,
    requires_fork,
)

pytestmark = pytest.mark.slow

#: CPU time after SIGINT at which a test stops refitting and fails.
REFIT_TIMEOUT_SECONDS = 5


def is_kernel(function):
    module_name = function.__module__ or type(function.__self__).__module__
    return module_name.startswith("clfast._core")


@parametrize_estimators
def test_kernel_releases_gil(entry):
    X, y = entry.make_data(20_000)
    is_in_kernel = False
    gil_released = threading.Event()
    stop_requested = threading.Event()

    def track_kernel_calls(frame, event, function):
        nonlocal is_in_kernel
        is_in_kernel = event == "c_call" and is_kernel(function)

    def poll_kernel_flag():
        while not stop_requested.wait(1e-4):
            if is_in_kernel:
                gil_released.set()

    polling_thread = threading.Thread(target=poll_kernel_flag)
    original_interval = sys.getswitchinterval()
    # With a 100 s switch interval, `polling_thread` runs only if the GIL is explicitly released.
    sys.setswitchinterval(100)
    polling_thread.start()
    sys.setprofile(track_kernel_calls)
    try:
        for _ in range(50):
            if not gil_released.is_set():
                entry.fit_and_apply(X, y, n_jobs=1)
    finally:
        sys.setprofile(None)
        stop_requested.set()
        polling_thread.join()
        sys.setswitchinterval(original_interval)
    assert gil_released.is_set()


@parametrize_estimators
def test_sigint_interrupts_fit_within_one_second(entry):
    clfast.set_num_threads(2)
    X, y = entry.make_data(3000)
    if entry.takes_text:
        # Repeated references to three strings: 20 GB of text in 3 MB of memory.
        X = [text * 20_000 for text in X[:3]] * 7000
        y = y[:21] * 1000
    timer = InterruptTimer(0.2)

    def fit_until_interrupted():
        timer.start()
        while not timer.has_fired or timer.cpu_seconds_since_signal < REFIT_TIMEOUT_SECONDS:
            entry.fit_and_apply(X, y, **entry.slow_parameters)

    with pytest.raises(KeyboardInterrupt):
        fit_until_interrupted()
    assert timer.cpu_seconds_since_signal < MAX_INTERRUPT_CPU_SECONDS


@parametrize_estimators
def test_progress_bar_is_shown_only_if_verbose(entry, capsys):
    X, y = entry.make_data()
    expected = entry.fit_and_apply(X, y)
    assert capsys.readouterr() == ("", "")
    assert_array_equal(entry.fit_and_apply(X, y, verbose=1), expected)
    stdout, stderr = capsys.readouterr()
    assert stdout == ""
    assert "100%" in stderr


@parametrize_estimators
@requires_fork
def test_forked_process_gives_same_output(entry):
    X, y = entry.make_data(9000)
    expected = entry.fit_and_apply(X, y)
    assert_succeeds_after_fork(lambda: assert_array_equal(entry.fit_and_apply(X, y), expected))


@parametrize_estimators
def test_threads_can_fit_concurrently_and_share_model(entry):
    X, y = entry.make_data(5000)
    model = entry.create_estimator().fit(X, y)
    expected = entry.fit_and_apply(X, y)
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(entry.compute_output, model, X) for _ in range(4)]
        futures += [pool.submit(entry.fit_and_apply, X, y) for _ in range(4)]
    for future in futures:
        assert_array_equal(future.result(), expected)


@parametrize_estimators
def test_fit_in_joblib_worker_gives_same_output(entry):
    X, y = entry.make_data(5000)
    tasks = (joblib.delayed(entry.create_estimator().fit)(X, y) for _ in range(2))
    for model in joblib.Parallel(2)(tasks):
        assert_array_equal(entry.compute_output(model, X), entry.fit_and_apply(X, y))
