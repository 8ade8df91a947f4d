"""Model files: safetensors with a versioned manifest and a checksum. See docs/model-files.md."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from clfast import _core
from clfast._serialization.codec import Arrays, ModelEncoder, decode_model
from clfast._tables.formats import get_extension, is_dataset_path
from clfast._utils.atomic_write import check_output_path, write_atomically
from clfast._utils.typing import StrPath
from clfast.io._sentence_formats import get_sentence_format

FORMAT_VERSION = 2
_MANIFEST_KEY = "clfast"
_CHECKSUM_KEY = "sha256"
#: Extensions of data files other than tables, lines of text and treebanks.
_OTHER_DATA_EXTENSIONS = frozenset([".arff", ".vec"])


def save(model: object, path: StrPath) -> None:
    """Write an estimator to a model file, atomically.

    Parameters
    ----------
    model : estimator
        A clfast estimator, fitted or not, or a `Pipeline` of them.
    path : str or path-like
        The file to write. It is unchanged if saving fails.

    Raises
    ------
    TypeError
        If `model` contains another library's estimator, or a callable.
    """
    encoder = ModelEncoder()
    root = encoder.encode_model(model, "the model")
    manifest = json.dumps({"format": FORMAT_VERSION, "written_by": _core.VERSION, "model": root})
    arrays = encoder.arrays | {_CHECKSUM_KEY: compute_checksum(manifest, encoder.arrays)}
    with write_atomically(Path(path)) as file:
        file.write(safetensors.numpy.save(arrays, {_MANIFEST_KEY: manifest}))


def load(path: StrPath) -> Any:
    """Read an estimator from a model file. No code from the file is executed.

    Parameters
    ----------
    path : str or path-like
        A file that `save` wrote, in this or any earlier release.

    Returns
    -------
    model : estimator
        The stored estimator or `Pipeline`.

    Raises
    ------
    ValueError
        If the file is not a valid model file.
    """
    return read_model(path, decode_model)


def is_model_file(path: Path) -> bool:
    """Return whether `path` begins with the 64-bit length of a JSON header."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(9)[4:] == b"\0\0\0\0{"


def check_model_output(path: Path) -> None:
    """Reject an output path at which a model would replace data, or be mistaken for data."""
    check_output_path(path)
    extension = get_extension(path)
    if is_dataset_path(path) or get_sentence_format(path) or extension in _OTHER_DATA_EXTENSIONS:
        raise ValueError(
            f"cannot write a model to {path}: {extension} is the extension of a data file; use a "
            "name such as model.clfast"
        )
    if path.exists() and path.stat().st_size and not _has_manifest(path):
        raise ValueError(
            f"cannot write a model to {path}: the file exists and is not a clfast model; choose "
            "another name, or delete it"
        )


def check_data_output(path: Path) -> None:
    """Reject an output path at which data would replace a model."""
    if is_model_file(path):
        raise ValueError(
            f"cannot write data to {path}: it is a model file; choose another name, or delete it"
        )


def _has_manifest(path: Path) -> bool:
    # `is_model_file` also accepts the safetensors files of other libraries.
    try:
        with safetensors.safe_open(path, "np") as file:
            return _MANIFEST_KEY in (file.metadata() or {})
    except safetensors.SafetensorError:
        return False


def read_model(path: StrPath, build: Callable[[Any, Arrays], Any]) -> Any:
    """Return the result of `build` for the file's root node and arrays."""
    # Opened here so that a missing or unreadable file gets the usual error.
    with Path(path).open("rb"):
        try:
            return build(*_read_contents(path))
        except ValueError as error:
            raise ValueError(f"cannot load {path}: {error}") from None
        except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError) as error:
            raise ValueError(f"cannot load {path}: it is not a valid model ({error!r})") from None


def _read_contents(path: StrPath) -> tuple[Any, Arrays]:
    try:
        with safetensors.safe_open(path, "np") as file:
            text = (file.metadata() or {}).get(_MANIFEST_KEY)
            if text is None:
                raise ValueError("it is not a clfast model file")
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 (no dict)
    except safetensors.SafetensorError:
        raise ValueError("it is truncated or corrupted, or it is not a clfast model file") from None
    try:
        manifest = json.loads(text)
    except json.JSONDecodeError:
        raise ValueError("it was corrupted or altered after it was saved") from None
    # A later format may be checked in another way, so its version is read first.
    if manifest["format"] > FORMAT_VERSION:
        raise ValueError(
            f"it has format version {manifest['format']}, from a newer clfast; this one reads up "
            f"to version {FORMAT_VERSION}, so upgrade clfast"
        )
    if not np.array_equal(arrays.pop(_CHECKSUM_KEY, ()), compute_checksum(text, arrays)):
        raise ValueError("it was corrupted or altered after it was saved (the checksum differs)")
    return manifest["model"], arrays


def compute_checksum(manifest: str, arrays: Arrays) -> NDArray[np.uint8]:
    digest = hashlib.sha256(manifest.encode())
    for key, array in sorted(arrays.items()):
        digest.update(json.dumps([key, array.dtype.name, array.shape]).encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return np.frombuffer(digest.digest(), np.uint8)
