"""Reproducible output of Matplotlib figures."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from clfast._utils.atomic_write import check_output_path, write_atomically
from clfast._utils.optional_dependencies import require_extra

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: Omitting these fields, with a fixed `svg.hashsalt`, makes the output deterministic.
_METADATA_BY_FORMAT: dict[str, dict[str, None]] = {
    "png": {},
    "svg": {"Date": None, "Creator": None},
    "pdf": {"CreationDate": None},
}
#: Font type 42 is TrueType, which publishers require.
_RC_PARAMS = {"pdf.fonttype": 42, "svg.hashsalt": "clfast"}


def check_figure_path(path: Path, input_paths: Iterable[Path] = ()) -> None:
    check_output_path(path, input_paths)
    if path.suffix[1:].lower() not in _METADATA_BY_FORMAT:
        raise ValueError(f"cannot infer the format of {path}; it must end in .png, .svg or .pdf")
    require_extra("plot", "a plot")


def save_figure(figure: Figure, path: Path) -> None:
    from matplotlib import rc_context

    file_format = path.suffix[1:].lower()
    with write_atomically(path) as file, rc_context(_RC_PARAMS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Matplotlib currently does not support")
        figure.savefig(file, format=file_format, metadata=_METADATA_BY_FORMAT[file_format])
