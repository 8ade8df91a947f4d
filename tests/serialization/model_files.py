"""The location of stored model files, and raw access to their manifests and arrays."""

from pathlib import Path

import safetensors
import safetensors.numpy

from clfast._serialization.model_file import compute_checksum

FIXTURE_DIRECTORY = Path(__file__).with_name("fixtures")


def read_manifest(path):
    """Return the manifest as JSON text."""
    with safetensors.safe_open(path, "np") as file:
        return file.metadata()["clfast"]


def read_model_file(path):
    """Return the manifest and the arrays, without the checksum."""
    arrays = safetensors.numpy.load(path.read_bytes())
    return read_manifest(path), {key: array for key, array in arrays.items() if key != "sha256"}


def write_model_file(path, manifest, arrays):
    """Write a file with a correct checksum, so that only content validation can reject it."""
    arrays_with_checksum = arrays | {"sha256": compute_checksum(manifest, arrays)}
    path.write_bytes(safetensors.numpy.save(arrays_with_checksum, {"clfast": manifest}))
