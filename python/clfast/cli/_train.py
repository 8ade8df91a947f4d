"""`clfast train`."""

from argparse import Namespace

from clfast._workflows.train import train_model
from clfast.cli._file_options import get_file_options


def run(arguments: Namespace) -> None:
    train_model(
        arguments.files,
        arguments.output,
        options=get_file_options(arguments),
        label_files=arguments.labels,
        stream=arguments.stream,
        model=arguments.model,
        features=arguments.features,
        class_shares=dict(arguments.share),
        encoder=arguments.encoder,
        source=arguments.source,
        vectors=arguments.vectors,
        seed=arguments.seed,
        verbose=True,
    )
