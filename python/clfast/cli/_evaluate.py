"""`clfast evaluate`."""

import json
from argparse import Namespace

from clfast._workflows.evaluate import evaluate_model
from clfast.cli._file_options import get_file_options
from clfast.cli._terminal import print_class_metrics, print_result


def run(arguments: Namespace) -> None:
    metrics = evaluate_model(
        arguments.model,
        arguments.file,
        options=get_file_options(arguments),
        encoder=arguments.encoder,
        verbose=True,
    )
    if arguments.json:
        print(json.dumps(metrics))
        return
    print_result(f"accuracy  {metrics['accuracy']:.1%} on {metrics['rows']:,} labelled rows")
    print_result(f"macro F1  {metrics['macro_f1']:.1%}")
    print_class_metrics(metrics["per_class"], "rows", "class")
