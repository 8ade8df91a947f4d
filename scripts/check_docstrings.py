"""Validate the public docstrings with numpydoc.

Usage: python -m scripts.check_docstrings [MODULE ...], for example `clfast.cluster`.
"""

import inspect
import sys
from collections.abc import Iterator

from numpydoc.validate import validate
from sklearn.base import BaseEstimator

from scripts.public_api import PUBLIC_MODULES, iter_public_objects

_CHECKS = {
    # Sections are valid and ordered, and the docstring has a summary.
    *"GL06 GL07 GL08 SS01".split(),
    # Parameters match the signature, and have types and descriptions.
    *"PR01 PR02 PR03 PR04 PR07 PR10".split(),
    # Return values are documented.
    *"RT01 RT03 YD01".split(),
}
_ESTIMATOR_CHECKS = _CHECKS | {"EX01"}


def iter_errors(path: str, value: object) -> Iterator[str]:
    if "%(" in (inspect.getdoc(value) or ""):
        yield "A placeholder is not expanded; use `expand_docstrings`"
    is_estimator = isinstance(value, type) and issubclass(value, BaseEstimator)
    checks = _ESTIMATOR_CHECKS if is_estimator else _CHECKS
    for code, message in validate(path)["errors"]:
        if code in checks:
            yield f"{code} {message}"


def main() -> int:
    errors = [
        f"{path}: {error}"
        for module_name in sys.argv[1:] or PUBLIC_MODULES
        for path, value in iter_public_objects(module_name)
        for error in iter_errors(path, value)
    ]
    print(*errors, f"{len(errors)} docstring error(s)", sep="\n")
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())
