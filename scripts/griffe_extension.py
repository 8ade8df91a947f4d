"""Griffe extension that shows shared docstring entries in the API reference."""

import inspect

import griffe


class ExpandedDocstrings(griffe.Extension):
    """Replaces each statically parsed docstring with placeholders by its run-time value."""

    def on_object(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring and (obj.is_class or obj.is_function) and "%(" in obj.docstring.value:
            obj.docstring.value = inspect.getdoc(griffe.dynamic_import(obj.path))
