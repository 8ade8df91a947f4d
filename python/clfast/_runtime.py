"""Process-wide settings: the thread count and the SIMD level."""

import os
from numbers import Integral

import threadpoolctl

from clfast import _core


def set_num_threads(n: int) -> None:
    """Set the maximum number of threads for all clfast calls in this process.

    Parameters
    ----------
    n : int
        Thread count, at least 1. An estimator's `n_jobs` can only lower it.
    """
    if isinstance(n, bool) or not isinstance(n, Integral) or n < 1:
        raise ValueError(f"n is {n!r}; it must be an integer of at least 1")
    _core.set_num_threads(int(n))


def resolve_max_threads(n_jobs: int | None) -> int | None:
    """Convert `n_jobs` to a thread limit. As in joblib, -1 is all threads and -2 is all but one."""
    if n_jobs is None:
        return None
    n_threads = _core.num_threads()
    return min(int(n_jobs), n_threads) if n_jobs > 0 else max(1, n_threads + 1 + int(n_jobs))


class _ThreadPoolController(threadpoolctl.LibController):
    """Exposes clfast's thread pool to `threadpoolctl.threadpool_limits`."""

    user_api = "clfast"
    internal_api = "clfast"
    filename_prefixes = ("_core",)
    check_symbols = ("clfast_num_threads",)

    def get_num_threads(self) -> int:
        return _core.num_threads()

    def set_num_threads(self, num_threads: int) -> None:
        _core.set_num_threads(num_threads)

    def get_version(self) -> str:
        return _core.VERSION


threadpoolctl.register(_ThreadPoolController)
if _simd_level := os.environ.get("CLFAST_SIMD"):
    _core.force_simd_level(_simd_level)
