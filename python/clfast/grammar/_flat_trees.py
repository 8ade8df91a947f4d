"""The sentence length limit of the parsers, and the warning for sentences without a parse."""

import warnings

from clfast import _core
from clfast._utils.param_validation import IntegerRange
from clfast._utils.typing import BoolArray, IndexArray

MAX_LENGTH = IntegerRange(1, _core.MAX_PARSE_LENGTH)


class FlatTreeWarning(UserWarning):
    """Warning that some sentences exceed `max_length` or have no parse."""


def warn_about_flat_trees(lengths: IndexArray, is_flat: BoolArray, max_length: int) -> None:
    """Issue a `FlatTreeWarning` at the call of `predict` if any non-empty sentence `is_flat`."""
    n_flat = (is_flat & (lengths > 0)).sum()
    if not n_flat:
        return
    n_too_long = (is_flat & (lengths > max_length)).sum()
    message = (
        f"{n_flat:,} of {len(lengths):,} sentence(s) got a flat tree: {n_too_long:,} with more "
        f"than {max_length} words, and {n_flat - n_too_long:,} with no parse"
    )
    warnings.warn(message, FlatTreeWarning, stacklevel=3)
