"""Compressed streams. A codec is the name of a module in the standard package `compression`."""

from collections.abc import Buffer
from importlib import import_module
from typing import IO

_COMPRESS_OPTIONS: dict[str, dict[str, int]] = {"gzip": {"compresslevel": 6, "mtime": 0}}
#: The window size of `zstd --long=31`. The default limit is 27.
_MAX_ZSTD_WINDOW_LOG = 31


class DecompressionError(Exception):
    """The compressed data is corrupt or truncated."""


class Decompressor:
    """Reads a compressed file, and raises the same exception types for every codec."""

    def __init__(self, file: IO[bytes], codec: str) -> None:
        module = import_module(f"compression.{codec}")
        self._error_types: tuple[type[Exception], ...] = (EOFError, OSError)
        arguments = {}
        match codec:
            case "zstd":
                window_parameter = module.DecompressionParameter.window_log_max
                arguments["options"] = {window_parameter: _MAX_ZSTD_WINDOW_LOG}
                self._error_types += (module.ZstdError,)
            case "lzma":
                self._error_types += (module.LZMAError,)
            case "gzip":
                self._error_types += (import_module("compression.zlib").error,)
        self._file: IO[bytes] = module.open(file, **arguments)

    def read(self, size: int = -1) -> bytes:
        try:
            return self._file.read(size)
        except self._error_types as error:
            # `ZstdError` has no error code, so only its message identifies a failed allocation.
            if "Allocation error" in str(error):
                raise MemoryError from None
            raise DecompressionError(str(error)) from None


def compress(data: Buffer, codec: str | None) -> Buffer:
    """Return one complete frame. Frames can be concatenated."""
    if codec is None:
        return data
    return import_module(f"compression.{codec}").compress(data, **_COMPRESS_OPTIONS.get(codec, {}))
