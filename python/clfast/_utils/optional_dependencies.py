"""Availability checks for optional dependencies."""

from importlib.util import find_spec

#: For each extra, the module to import and the requirement to install.
_EXTRAS = {
    "dask": ("distributed", "'dask[array,dataframe,distributed]'"),
    "encoder": ("sentence_transformers", "sentence-transformers"),
    "pandas": ("pandas", "pandas"),
    "plot": ("matplotlib", "matplotlib"),
}


class MissingExtraError(ImportError):
    """An optional dependency is not installed. The command line reports it as a usage error."""


def require_extra(extra: str, feature: str) -> None:
    """Raise `MissingExtraError` unless `extra`, which `feature` needs, is installed."""
    module, requirement = _EXTRAS[extra]
    if find_spec(module) is None:
        raise MissingExtraError(f"{feature} needs the {extra} extra: pip install {requirement}")
