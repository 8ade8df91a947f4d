"""`clfast predict`."""

import sys
from argparse import Namespace

from clfast._tables.input_source import STANDARD_INPUT
from clfast._workflows.predict import predict_files
from clfast.cli._file_options import get_file_options


def run(arguments: Namespace) -> None:
    if not arguments.files and (sys.stdin is None or sys.stdin.isatty()):
        raise ValueError("name the files to label, or pipe rows to standard input")
    predict_files(
        arguments.model,
        arguments.files or STANDARD_INPUT,
        arguments.output,
        options=get_file_options(arguments),
        encoder=arguments.encoder,
        resume=arguments.resume,
        scheduler=arguments.scheduler,
        verbose=True,
    )
