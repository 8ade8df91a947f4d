"""`clfast curve`."""

import re
import reprlib
import warnings
from argparse import Namespace
from collections import Counter
from pathlib import Path
from typing import Any

from clfast._tables.formats import (
    get_extension,
    infer_output_format,
    is_dataset_path,
    strip_codec_extension,
)
from clfast._tables.input_source import STANDARD_INPUT
from clfast._tables.read import read_table
from clfast._tables.table import MissingColumnError, find_column, normalize_column_name
from clfast._tables.to_dataframe import to_dataframe
from clfast._utils.atomic_write import check_output_path
from clfast._utils.labels import encode_labels, expand_markers
from clfast._utils.param_validation import IntegerRange
from clfast._utils.plotting import check_figure_path
from clfast._workflows.labelled_input import read_labelled_rows
from clfast._workflows.options import SEED, to_string_list
from clfast.cli._file_options import create_reader
from clfast.cli._terminal import REPORTER, print_message, print_result
from clfast.io._arff import read_arff

_DECIMAL = re.compile(r"-?\d*\.?\d+")


def run(arguments: Namespace) -> None:
    path = arguments.file
    IntegerRange(2).check("--folds", arguments.folds)
    IntegerRange(1, 1000).check("--repeats", arguments.repeats)
    SEED.check("--seed", arguments.seed)
    output = arguments.output or Path(f"{path.name.partition('.')[0]}-curve.csv")
    plot = arguments.plot or strip_codec_extension(output).with_suffix(".pdf")
    check_output_path(output, [path, *arguments.labels])
    infer_output_format(output)
    check_figure_path(plot, [path, *arguments.labels])
    X, y = _read_dataset(arguments)
    from sklearn.exceptions import ConvergenceWarning

    from clfast._workflows.estimator_presets import DEFAULT_METHODS, build_method
    from clfast.evaluation import learning_curves

    markers = expand_markers(arguments.unlabelled)
    labels = encode_labels(y, None, markers)
    classes = labels.classes.tolist()
    n_labelled = labels.labelled_mask.sum()
    is_continuous = len(classes) > 10 and all(_DECIMAL.fullmatch(str(label)) for label in classes)
    if (
        len(classes) < 2
        or len(classes) > max(20, n_labelled / 2)
        or (is_continuous and "." in str(classes))
    ):
        raise ValueError(
            f"{path} has {len(classes)} different label(s) in {n_labelled} rows; a curve needs two "
            "or more classes with several rows each. Is --label the right column?"
        )
    class_names = reprlib.repr(classes)
    print_message(
        f"{n_labelled:,} of {len(y):,} rows have one of {len(classes)} labels: {class_names}"
    )
    names = arguments.methods or DEFAULT_METHODS[isinstance(X, list)]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        curves = learning_curves(
            {name: build_method(name, X) for name in names},
            X,
            y,
            sizes=arguments.sizes,
            n_folds=arguments.folds,
            n_repeats=arguments.repeats,
            metric=arguments.metric,
            unlabelled=markers,
            random_state=arguments.seed,
            verbose=REPORTER.shows_progress,
        )
    curves.to_csv(output)
    curves.plot(plot)
    for line in repr(curves).splitlines():
        print_result(line)
    print_message(f"Wrote {output} and {plot}")


def _read_dataset(arguments: Namespace) -> tuple[Any, Any]:
    """Return a list of texts or a data frame, and the labels."""
    path = arguments.file
    reader = create_reader(arguments)
    if arguments.labels:
        rows = read_labelled_rows(
            reader, [reader.open_single_source(path, "curve")], arguments.labels, needs_labels=False
        )
        if any(rows.chosen_by):
            print_message(
                "Suggested rows are not a random sample, so all the curves may be too high."
            )
        return rows.texts, rows.labels
    if get_extension(path) == ".arff":
        return _read_arff(arguments)
    has_format_options = arguments.format or arguments.delimiter or arguments.no_header
    if not (has_format_options or is_dataset_path(path) or path == STANDARD_INPUT):
        raise ValueError(
            f"cannot infer the format of {path} from its name; it must end in .arff, .csv, .tsv, "
            ".json, .jsonl, .parquet, .xlsx or .txt, or be given with --format"
        )
    source = reader.open_single_source(path, "curve")
    table = None
    label = "label" if reader.options.label is None else reader.options.label
    texts = to_string_list(reader.options.text)
    if not texts and source.has_named_columns:
        try:
            table = read_table(source, [label], has_text=False, label=label)
        except MissingColumnError as error:
            error.add_note(reader.describe_column_flags(error.path, "--label"))
            raise
        # A column without a name is the index that pandas and R write.
        names = _select_columns(
            path, table.names, [label, *arguments.ignore, *{""} & {*table.names}]
        )
        if "text" not in map(normalize_column_name, names):
            labels = reader.read_labels(table, label)
            return _prepare_frame(to_dataframe(table, names)), labels
    if table is None or not source.is_pipe:
        options = reader.get_label_options(label)
        table = reader.read_table(source, texts or ["text"], label, **options)
    print_message(f"Learning from the text in {', '.join(map(repr, texts or ['text']))} alone.")
    return table.get_texts(texts or ["text"]), reader.read_labels(table, label)


def _read_arff(arguments: Namespace) -> tuple[Any, Any]:
    path = arguments.file
    X, y, weights = read_arff(
        path, label=arguments.label, encoding=arguments.encoding, return_weights=True
    )
    if (weights != 1).any():
        raise ValueError(f"the rows of {path} have weights, but a curve counts each label once")
    X = X[_select_columns(path, list(X), arguments.ignore)]
    strings = [name for name in X if X[name].dtype.kind == "O" and X[name].dtype != "category"]
    if not (texts := arguments.text or strings):
        return _prepare_frame(X), y
    if (
        not arguments.text
        and len(strings) < X.shape[1]
        and "text" not in map(normalize_column_name, strings)
    ):
        raise ValueError(
            f"{path} has strings in {strings[0]!r} beside other attributes; to learn from the "
            "strings add --text, and to leave them out add --ignore"
        )
    columns = [X.iloc[:, find_column(path, list(X), name)].tolist() for name in texts]
    print_message(f"Learning from the text in {', '.join(map(repr, texts))} alone.")
    rows = zip(*columns, strict=True)
    return ["\n".join(value for value in row if isinstance(value, str)) for row in rows], y


def _select_columns(path: Path, names: list[str], dropped_names: list[str]) -> list[str]:
    dropped_indices = {find_column(path, names, name) for name in dropped_names}
    if not (selected := [name for index, name in enumerate(names) if index not in dropped_indices]):
        raise ValueError(f"{path} has no column to learn from")
    return selected


def _prepare_frame(X: Any) -> Any:
    """Convert dates to numbers, which every method accepts, and report the column types."""
    for name in X.select_dtypes("datetime"):
        X = X.assign(**{name: (X[name] - X[name].min()).dt.total_seconds()})
    type_counts = Counter("nominal" if dtype == "category" else "numeric" for dtype in X.dtypes)
    summary = " and ".join(f"{count:,} {name}" for name, count in type_counts.items())
    print_message(f"Learning from {summary} column(s).")
    for name, column in X.items():
        if column.dtype == "category":
            is_identifier = column.nunique() > max(20, len(X) / 2)
        else:
            is_identifier = len(X) > 20 and column.dtype == float and (column.diff()[1:] == 1).all()
        if is_identifier:
            print_message(
                f"{name!r} differs in most rows. For an id, add --ignore; for a text, add --text."
            )
    return X
