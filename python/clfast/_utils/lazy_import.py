"""Lazy import of a package's public names, which keeps command startup fast."""

from collections.abc import Callable, Collection
from importlib import import_module


def create_lazy_loader(
    package: str, subpackages: Collection[str] = (), /, **modules_by_name: str
) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """Return the `__getattr__` and `__dir__` functions of `package`.

    Each keyword maps a name to the module that defines it, relative to `package`, or to
    "module:attribute" if the attribute has a different name there.
    """

    def import_attribute(name: str) -> object:
        if name in subpackages:
            return import_module(f"{package}.{name}")
        if name not in modules_by_name:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module, _, attribute = modules_by_name[name].partition(":")
        return getattr(import_module(f"{package}.{module}"), attribute or name)

    def list_attributes() -> list[str]:
        return [*modules_by_name, *subpackages]

    return import_attribute, list_attributes
