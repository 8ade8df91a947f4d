"""Evaluation of a saved model on a labelled file."""

from itertools import compress
from pathlib import Path
from typing import TypedDict

import numpy as np
from sklearn.metrics import accuracy_score, precision_recall_fscore_support

from clfast._tables.label_values import format_label, normalize_label
from clfast._text_classifier.estimator import TextClassifier
from clfast._utils.docstrings import expand_docstrings_with
from clfast._utils.labels import list_markers
from clfast._utils.string_arrays import compute_checksums
from clfast._utils.typing import Label, LabelArray, StrPath
from clfast._workflows.input_reader import InputReader
from clfast._workflows.models import load_text_model
from clfast._workflows.options import DOCSTRING_ENTRIES, FileOptions
from clfast._workflows.path_checks import check_outputs
from clfast._workflows.reporter import Reporter


class ClassMetrics(TypedDict):
    precision: float
    recall: float
    f1: float
    support: int


class Metrics(TypedDict):
    accuracy: float
    macro_f1: float
    rows: int
    per_class: dict[str, ClassMetrics]


@expand_docstrings_with(DOCSTRING_ENTRIES)
def evaluate_model(
    model_path: StrPath,
    path: StrPath,
    *,
    options: FileOptions | None = None,
    encoder: str | None = None,
    verbose: bool = False,
) -> Metrics:
    """Score a saved model on the labelled rows of a file.

    This is `clfast evaluate`. A label that is not among the model's classes counts as an error.

    Parameters
    ----------
    model_path : path
        A saved `TextClassifier` or `TextNetwork`.
    path : path
        A table file or a directory. "-" is standard input.
    %(options)s
    %(moved_encoder)s
    %(verbose)s

    Returns
    -------
    metrics : dict
        "accuracy", "macro_f1", the number of labelled "rows", and "per_class", which maps each
        class name to its "precision", "recall", "f1" and "support".
    """
    reporter = Reporter(verbose)
    model = load_text_model(Path(model_path), encoder, verbose=reporter.shows_progress)
    reader = InputReader(options or FileOptions(), reporter, model)
    source = reader.open_single_source(Path(path), "evaluate")
    check_outputs(None, reader.options, [source], [Path(model_path)], writes_rows=False)
    text_columns = reader.get_text_columns(source)
    label_column = reader.get_label_column(source)
    arguments = reader.get_label_options(label_column)
    table = reader.read_table(source, text_columns, label_column, **arguments)
    label_reader = reader.create_label_reader(list_markers(model.unlabelled))
    labels = label_reader.read_column(table, label_column)
    label_reader.check_markers(source.name, model.classes_)
    labelled_mask = [label is not None for label in labels]
    if not any(labelled_mask):
        raise ValueError(
            f"{source.name} has no labels in {label_column!r}, so there is nothing to score"
        )
    y_true = _match_classes(
        [label for label in labels if label is not None], model.classes_, label_reader.class_names
    )
    _check_labels(set(y_true), set(map(format_label, model.classes_)), reporter)
    texts = list(compress(table.get_texts(text_columns), labelled_mask))
    if isinstance(model, TextClassifier):
        _report_training_texts(model, texts, reporter)
    return _compute_metrics(y_true, list(map(format_label, model.predict(texts))))


def _match_classes(labels: list[Label], classes: LabelArray, code_names: list[str]) -> list[str]:
    """Return the name of each label's class. `code_names` are those of a Parquet `ClassLabel`."""
    class_by_key = {normalize_label(label): format_label(label) for label in classes}
    if class_by_key.keys().isdisjoint(map(normalize_label, code_names)):
        # The model was trained on the integer codes, as a CSV export has them.
        class_by_key |= {
            normalize_label(name): class_by_key.get(str(code), name)
            for code, name in enumerate(code_names)
        }
    names = {
        label: class_by_key.get(normalize_label(label), format_label(label))
        for label in set(labels)
    }
    return [names[label] for label in labels]


def _compute_metrics(y_true: list[str], y_pred: list[str]) -> Metrics:
    classes = sorted({*y_true, *y_pred})
    precisions, recalls, f1_scores, supports = precision_recall_fscore_support(
        y_true, y_pred, labels=classes, average=None, zero_division=0
    )
    rows = zip(
        classes, precisions.tolist(), recalls.tolist(), f1_scores.tolist(), supports, strict=True
    )
    return Metrics(
        accuracy=float(accuracy_score(y_true, y_pred)),
        macro_f1=float(f1_scores.mean()),
        rows=len(y_true),
        per_class={
            name: ClassMetrics(precision=precision, recall=recall, f1=f1, support=int(support))
            for name, precision, recall, f1, support in rows
        },
    )


def _report_training_texts(model: TextClassifier, texts: list[str], reporter: Reporter) -> None:
    n_matches = int(np.isin(compute_checksums(texts), model._training_checksums).sum())
    n_expected_collisions = len(texts) * len(model._training_checksums) / 2**32
    if n_matches > 10 * n_expected_collisions:
        reporter.log(
            f"{n_matches:,} of the {len(texts):,} texts were labelled training texts of this "
            "model, which raises the scores"
        )


def _check_labels(labels: set[str], classes: set[str], reporter: Reporter) -> None:
    """A label that differs from a class only in case would silently lower the scores."""
    unknown_labels = sorted(labels - classes)
    class_by_casefold = {name.casefold(): name for name in classes}
    for label in unknown_labels:
        if similar_class := class_by_casefold.get(label.casefold()):
            raise ValueError(
                f"the label {label!r} differs only in case from the model's class "
                f"{similar_class!r}; they must match"
            )
    examples = ", ".join(map(repr, unknown_labels[:5]))
    if len(unknown_labels) == len(labels):
        raise ValueError(
            f"the model has none of the file's labels, such as {examples}; its classes include "
            + ", ".join(map(repr, sorted(classes)[:5]))
        )
    if unknown_labels:
        reporter.log(
            f"{len(unknown_labels)} label(s) that are not in the model count as errors: {examples}"
        )
