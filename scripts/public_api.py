"""Enumeration of the public API, for docstring validation and doctests."""

import inspect
from collections.abc import Iterator
from importlib import import_module

import clfast

PUBLIC_MODULES = ["clfast", *(f"clfast.{name}" for name in clfast._SUBPACKAGES)]


def iter_public_objects(module_name: str) -> Iterator[tuple[str, object]]:
    """Yield the path and value of each class, function and clfast-defined method in `__all__`."""
    module = import_module(module_name)
    for name in module.__all__:
        value = getattr(module, name)
        if callable(value):
            yield f"{module_name}.{name}", value
        if isinstance(value, type):
            for method_name, method in _iter_public_methods(value):
                yield f"{module_name}.{name}.{method_name}", method


def _iter_public_methods(cls: type) -> Iterator[tuple[str, object]]:
    for name in dir(cls):
        method = getattr(cls, name, None)
        is_method = inspect.isfunction(method) or inspect.ismethod(method)
        if is_method and not name.startswith("_") and method.__module__.startswith("clfast"):
            yield name, method
