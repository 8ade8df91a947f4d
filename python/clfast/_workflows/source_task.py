"""The source model of transfer learning, and the mapping of target labels to its classes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from clfast._annotation.class_index import ClassIndex
from clfast._tables.label_values import format_label, normalize_label
from clfast._tables.read import read_table
from clfast._tables.table import MissingColumnError
from clfast._text_classifier.estimator import TextClassifier
from clfast._utils.typing import Label
from clfast._workflows.input_reader import InputReader
from clfast._workflows.reporter import Reporter


def train_source_model(
    reader: InputReader, path: Path, target_name: Path, params: dict[str, Any]
) -> TextClassifier:
    reader = replace(reader, model=None)
    source = reader.open_path(path, None)
    texts = reader.get_text_columns(source)
    label = reader.get_label_column(source)
    try:
        table = read_table(source, [*texts, label], **reader.get_label_options(label))
    except MissingColumnError as error:
        raise ValueError(f"{error}. A source needs the same columns as {target_name}") from None
    labels = reader.read_labels(table, label)
    if (n_classes := len(set(labels) - {None})) < 2:
        raise ValueError(
            f"{path} needs labels of at least two classes in {label!r} to be a source, but has "
            f"{n_classes}"
        )
    return TextClassifier(**params).fit(table.get_texts(texts), labels)


def align_labels(
    source_model: TextClassifier,
    source_name: Path,
    labels: list[Label | None],
    target_name: Path,
    reporter: Reporter,
) -> list[Label | None]:
    """Return `labels` as the source's classes, since one format's 1 is another's "1".

    If the types differ, the labels and the classes of `source_model` all become strings.
    """
    source_classes = source_model.classes_.tolist()
    class_index = ClassIndex(source_classes, str(source_name))
    mapping = {
        label: class_index.resolve_label(label, str(target_name))
        for label in dict.fromkeys(labels)
        if label is not None
    }
    if len({type(label) for label in [*source_classes, *mapping.values()]}) > 1:
        source_model._rename_classes(list(map(format_label, source_classes)))
        mapping = {label: format_label(name) for label, name in mapping.items()}
    if source_only := sorted(
        set(map(normalize_label, source_classes)) - set(map(normalize_label, mapping))
    ):
        names = ", ".join(map(repr, source_only[:5])) + ", ..." * (len(source_only) > 5)
        reporter.log(
            f"Only {source_name} has {len(source_only):,} of the classes, which are kept: {names}"
        )
    return [None if label is None else mapping[label] for label in labels]
