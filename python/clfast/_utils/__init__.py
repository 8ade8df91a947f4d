"""Validation, conversion and file helpers. Of clfast, they import only `clfast._core`."""
