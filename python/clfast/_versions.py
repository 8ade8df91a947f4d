"""Version and platform information for bug reports."""

import platform
from importlib.metadata import version

from clfast import _core, _runtime  # noqa: F401 (`_runtime` applies CLFAST_SIMD)

_DEPENDENCIES = "numpy scipy scikit-learn pyarrow safetensors rich threadpoolctl".split()


def show_versions() -> None:
    """Print the versions of clfast and its dependencies, the thread count and the SIMD level.

    Examples
    --------
    >>> import clfast
    >>> clfast.show_versions()
           clfast: ...
           python: ...
    """
    system_info = {
        "clfast": _core.VERSION,
        "python": platform.python_version(),
        "platform": platform.platform(),
        "threads": _core.num_threads(),
        "simd": f"{_core.simd_level()} (of {', '.join(_core.simd_levels())})",
        **{name: version(name) for name in _DEPENDENCIES},
    }
    for name, value in system_info.items():
        print(f"{name:>13}: {value}")
