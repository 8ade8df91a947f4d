import os
import signal

import pytest
from hypothesis import HealthCheck, settings

import clfast
from benches.datasets import get_data_path
from clfast import _core

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("CLFAST_EXAMPLES", "40")),
    # No fixture carries state from one example to the next.
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.register_profile(
    "randomized",
    parent=settings.get_profile("seeded"),
    derandomize=False,
    max_examples=int(os.environ.get("CLFAST_EXAMPLES", "400")),
    # There is no example database, so a failure prints a `@reproduce_failure` decorator.
    print_blob=True,
)
# `--hypothesis-profile=randomized` is applied after this module is imported, and overrides it.
settings.load_profile("seeded")

# A shell's background jobs ignore SIGINT, which would make the tests that raise it hang.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=_core.simd_levels())
def simd_level(request):
    """Run the test at every SIMD level that the CPU supports."""
    _core.force_simd_level(request.param)
    return request.param


@pytest.fixture(autouse=True)
def _process_settings():
    """Use three threads regardless of the CPU count, and restore the SIMD level after the test."""
    original_level = _core.simd_level()
    clfast.set_num_threads(3)
    yield
    _core.force_simd_level(original_level)


@pytest.fixture(scope="session")
def public_data():
    """Return a function that locates a file in CLFAST_DATA. A missing file fails the test."""
    if not os.environ.get("CLFAST_DATA"):
        pytest.skip("CLFAST_DATA is not set; see docs/performance.md")
    return get_data_path
