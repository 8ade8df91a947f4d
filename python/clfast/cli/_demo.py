"""`clfast demo`."""

import shlex
from argparse import Namespace
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path

from clfast._demo_data import SUBPACKAGES, split_docstrings
from clfast._tables.table import Table
from clfast._tables.write import write_table
from clfast._text_classifier.estimator import TextClassifier
from clfast._workflows.evaluate import evaluate_model
from clfast.cli import _evaluate, _predict, _train
from clfast.cli._arguments import build_parser
from clfast.cli._terminal import print_result


def run(arguments: Namespace) -> None:
    train, test = split_docstrings(seed=0)
    labelled = [row for row in train if row[1]]

    directory = _create_output_directory(arguments.output_directory)
    _write_csv(directory / "train.csv", ["text", "label"], train)
    _write_csv(directory / "test.csv", ["text", "label"], test)
    _write_csv(directory / "new.csv", ["text"], [[text] for text, _ in test])
    print_result(
        f"The task: tell which of {len(SUBPACKAGES)} parts of SciPy a docstring comes from."
    )
    print_result(
        f"{directory / 'train.csv'} has {len(train):,} docstrings; "
        f"only {len(labelled)} have a label."
    )

    model = directory / "model.clfast"
    _train.run(_echo_and_parse("train", directory / "train.csv", "-o", model))
    evaluation = _echo_and_parse("evaluate", model, directory / "test.csv")
    _evaluate.run(evaluation)
    _predict.run(
        _echo_and_parse("predict", model, directory / "new.csv", "-o", directory / "predicted.csv")
    )

    accuracy = evaluate_model(model, directory / "test.csv")["accuracy"]
    supervised_model = TextClassifier(random_state=0).fit(*zip(*labelled, strict=True))
    supervised_accuracy = supervised_model.score(*zip(*test, strict=True))
    print_result("")
    print_result(f"Accuracy without the unlabelled rows: {supervised_accuracy:.1%}")
    print_result(f"Accuracy with the unlabelled rows:    {accuracy:.1%}")


def _create_output_directory(requested: Path | None) -> Path:
    """Return a new or empty directory, since the user may have edited existing files."""
    if requested is not None:
        requested.mkdir(parents=True, exist_ok=True)
        if any(requested.iterdir()):
            raise ValueError(f"{requested} is not empty; name a new directory")
        return requested
    numbers = count(2)
    directory = Path("clfast-demo")
    while True:
        with suppress(FileExistsError):
            directory.mkdir()
            return directory
        directory = Path(f"clfast-demo-{next(numbers)}")


def _write_csv(path: Path, header: list[str], rows: Iterable[Iterable[str]]) -> None:
    write_table(Table(path, header, list(map(list, zip(*rows, strict=True)))), path)


def _echo_and_parse(*words: str | Path) -> Namespace:
    command = list(map(str, words))
    print_result("")
    print_result(f"$ clfast {shlex.join(command)}")
    return build_parser().parse_args(command)
