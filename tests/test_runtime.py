"""Thread limits, SIMD level, allocation failure and import time."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
import threadpoolctl

import clfast
from clfast import _core
from clfast._runtime import resolve_max_threads
from clfast.linear_model import SGDClassifier


def run_python(code, **variables):
    environment = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=environment | variables, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("variables", "expected_line"),
    [
        ({"OMP_NUM_THREADS": "5"}, "threads: 5"),
        ({"OMP_NUM_THREADS": "5", "CLFAST_NUM_THREADS": "6"}, "threads: 6"),
        ({"CLFAST_SIMD": "scalar"}, "simd: scalar"),
    ],
)
def test_environment_sets_thread_count_and_simd_level(variables, expected_line):
    assert expected_line in run_python("import clfast; clfast.show_versions()", **variables).stdout


def test_unknown_simd_level_is_rejected():
    error = run_python("import clfast; clfast.show_versions()", CLFAST_SIMD="mmx").stderr
    assert 'CLFAST_SIMD is "mmx", but this processor runs only' in error


def test_n_jobs_only_lowers_thread_count():
    clfast.set_num_threads(4)
    assert [resolve_max_threads(n_jobs) for n_jobs in (2, 9, -1, -2, -9)] == [2, 4, 4, 3, 1]
    with pytest.raises(ValueError, match="n is 0"):
        clfast.set_num_threads(0)


def test_threadpoolctl_limits_thread_pool():
    with threadpoolctl.threadpool_limits(1):
        assert _core.num_threads() == 1
    assert _core.num_threads() == 3


def test_failed_allocation_raises_memory_error():
    X = sp.csr_array((np.ones(2), [0, 1], [0, 1, 2]), shape=(2, 2**55))
    with pytest.raises(MemoryError):
        SGDClassifier().fit(X, [0, 1])


def test_help_does_not_import_slow_modules():
    code = "import sys, clfast.cli; clfast.cli.main([]); print(*sys.modules, file=sys.stderr)"
    modules = run_python(code).stderr.split()
    assert "clfast.cli" in modules
    assert not {"numpy", "rich", "sklearn"}.intersection(modules)
