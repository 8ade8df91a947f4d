"""Conversion between the parsed arguments and `FileOptions`."""

import shlex
from argparse import Namespace
from dataclasses import fields
from pathlib import Path

from clfast._workflows.input_reader import InputReader
from clfast._workflows.options import FileOptions, to_string_list
from clfast.cli._terminal import REPORTER


def get_file_options(arguments: Namespace) -> FileOptions:
    """Return the options that the command has, and defaults for the others."""
    names = (field.name for field in fields(FileOptions) if hasattr(arguments, field.name))
    return FileOptions(**{name: getattr(arguments, name) for name in names})


def create_reader(arguments: Namespace) -> InputReader:
    """Return the reader of a command that has no --bad-rows."""
    return InputReader(get_file_options(arguments), REPORTER, supports_bad_rows=False)


def format_train_command(
    arguments: Namespace, options: FileOptions, label_files: list[Path]
) -> str:
    """Return a `clfast train` command that reads `arguments.file` with `options`."""
    flags = [
        *(("--text", name) for name in to_string_list(options.text)),
        *(("--unlabelled", marker) for marker in to_string_list(options.unlabelled)),
        ("--label", options.label),
        ("--id", options.id),
        ("--encoder", arguments.encoder),
        ("--format", options.format),
        ("--delimiter", options.delimiter),
        ("--sheet", options.sheet),
        ("--encoding", None if options.encoding == "utf-8" else options.encoding),
        *(("--labels", str(path)) for path in label_files),
        ("-o", "model.clfast"),
    ]
    words = ["clfast", "train", str(arguments.file), *["--no-header"] * options.no_header]
    for flag, value in flags:
        if value is not None:
            words += [flag, value]
    return shlex.join(words)
