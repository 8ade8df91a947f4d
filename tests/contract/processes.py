"""Helpers for the tests that interrupt or fork the test process."""

import multiprocessing
import signal
import sys
import threading
import time

import pytest

FORK_TIMEOUT_SECONDS = 60
#: One second on each of two threads. Unlike wall time, CPU time does not depend on system load.
MAX_INTERRUPT_CPU_SECONDS = 2


class InterruptTimer(threading.Timer):
    """Raises SIGINT after `delay_seconds`. Its thread runs only when the GIL is released."""

    def __init__(self, delay_seconds):
        super().__init__(delay_seconds, self._raise_sigint)
        self._signal_cpu_time = None

    def _raise_sigint(self):
        self._signal_cpu_time = time.process_time()
        signal.raise_signal(signal.SIGINT)

    @property
    def has_fired(self):
        return self._signal_cpu_time is not None

    @property
    def cpu_seconds_since_signal(self):
        return time.process_time() - self._signal_cpu_time


def requires_fork(test):
    """Run `test` only on Linux, and allow it to fork a multithreaded process."""
    linux_only = pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux")
    ignore_warning = pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
    return linux_only(ignore_warning(test))


def assert_succeeds_after_fork(function):
    child = multiprocessing.get_context("fork").Process(target=function, daemon=True)
    child.start()
    child.join(FORK_TIMEOUT_SECONDS)
    child.kill()
    assert child.exitcode == 0
