"""Training from files, in memory or streaming.

The estimators are imported after the input is read, so that invalid input is rejected before the
slow import of scikit-learn.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clfast._annotation.labelled_rows import LabelledRows
from clfast._serialization.model_file import check_model_output, is_model_file, save
from clfast._tables.formats import is_dataset_path
from clfast._tables.input_source import InputSource
from clfast._tables.label_values import normalize_label
from clfast._tables.table import MissingColumnError
from clfast._utils.docstrings import expand_docstrings_with
from clfast._utils.param_validation import OneOf
from clfast._utils.typing import Label, StrPath
from clfast._workflows.input_reader import InputReader, get_input_name
from clfast._workflows.label_report import report_class_counts, report_missing_markers
from clfast._workflows.labelled_input import read_labelled_rows
from clfast._workflows.models import load_text_classifier
from clfast._workflows.options import (
    DOCSTRING_ENTRIES,
    SEED,
    FileOptions,
    PathsLike,
    resolve_encoder_name,
    to_optional_path,
    to_path_list,
    to_string_list,
)
from clfast._workflows.path_checks import check_outputs
from clfast._workflows.reporter import Reporter

if TYPE_CHECKING:
    from clfast._batch.streaming_dataset import StreamingDataset
    from clfast._text_classifier.estimator import TextClassifier
    from clfast.neural_network import TextNetwork


@dataclass(frozen=True)
class _TrainingRows:
    """The rows in memory, and the number of rows that the model learns from."""

    rows: LabelledRows | StreamingDataset
    class_counts: Counter[Label]
    n_labelled: int
    n_unlabelled: int
    #: Set if `rows` has only a sample in memory, and the fit makes passes over the remainder.
    stream: StreamingDataset | None = None
    #: Set if the model learns from a sample alone.
    n_total_rows: int | None = None


@expand_docstrings_with(DOCSTRING_ENTRIES)
def train_model(
    paths: PathsLike,
    output: StrPath | None = None,
    *,
    options: FileOptions | None = None,
    label_files: PathsLike = (),
    stream: bool = False,
    model: str = "linear",
    features: str | Sequence[str] | None = None,
    class_shares: Mapping[Any, float] | None = None,
    encoder: str | None = None,
    source: StrPath | None = None,
    vectors: StrPath | None = None,
    seed: int = 0,
    verbose: bool = False,
) -> TextClassifier | TextNetwork:
    """Train a text classifier on partially labelled files.

    This is `clfast train`. The model stores the names of its columns, which `predict_files` and
    `evaluate_model` then use.

    Parameters
    ----------
    %(paths)s
    output : path or None, default=None
        The model file to write. With None, the model is only returned.
    %(options)s
    label_files : path or list of paths, default=()
        Label files from `clfast suggest` or `clfast annotate`.
    stream : bool, default=False
        Whether to train in bounded memory. The rows are copied to temporary files in the directory
        of `output`, or without it in the system's temporary directory.
    model : {"linear", "cnn", "lstm", "mlp"}, default="linear"
        "linear" is a `TextClassifier`. The others are a `TextNetwork`, which ignores unlabelled
        rows and supports none of `stream`, `features`, `class_shares`, `encoder` and `source`.
    features : str, list of str or None, default=None
        Any of "words", "bigrams" and "chars". None uses all three.
    class_shares : dict or None, default=None
        The prior of each class, in any unit. None estimates the priors.
    encoder : str or None, default=None
        The name or directory of a sentence-transformers model.
    source : path or None, default=None
        A labelled file or a saved `TextClassifier` of a related task, for transfer learning.
    vectors : path or None, default=None
        Word vectors in word2vec or GloVe text format, for "cnn" and "lstm".
    %(seed)s
    %(verbose)s

    Returns
    -------
    model : TextClassifier or TextNetwork
        The fitted model.
    """
    SEED.check("--seed", seed)
    OneOf("linear", "cnn", "lstm", "mlp").check("model", model)
    output_path = to_optional_path(output)
    source_path = to_optional_path(source)
    vectors_path = to_optional_path(vectors)
    label_paths = to_path_list(label_files)
    reporter = Reporter(verbose)
    source_model = None
    if source_path and (is_model_file(source_path) or not is_dataset_path(source_path)):
        source_model = load_text_classifier(source_path, verbose=reporter.shows_progress)
    reader = InputReader(options or FileOptions(), reporter, source_model)
    sources = reader.open_sources(to_path_list(paths))
    other_inputs = [*label_paths, *filter(None, [source_path, vectors_path])]
    check_outputs(output_path, reader.options, sources, other_inputs, writes_rows=False)
    if output_path:
        check_model_output(output_path)
    _check_model_type(
        model,
        vectors_path,
        source=source,
        share=class_shares,
        features=features,
        encoder=encoder,
        stream=stream,
    )
    input_name = get_input_name(sources)
    # The reader has already converted the markers to None.
    params: dict[str, Any] = {
        "unlabelled": None,
        "random_state": seed,
        "verbose": reporter.shows_progress,
    }
    if features:
        params["features"] = tuple(to_string_list(features))
    if encoder is not None:
        params["encoder"] = resolve_encoder_name(encoder)

    with ExitStack() as stack:
        if stream:
            from clfast._workflows.stream_input import spool_labelled_rows

            # The system's temporary directory may be in memory.
            directory = output_path.resolve().parent if output_path else None
            rows = spool_labelled_rows(reader, sources, label_paths, seed, directory, stack)
            data = _count_streamed_rows(rows, uses_sample_only=source_path is not None)
        else:
            data = _count_rows(_read_rows(reader, sources, label_paths))
        columns = reader.get_columns_to_store(
            next((source for source in sources if source.has_named_columns), sources[0])
        )
        _check_classes(data, input_name, columns[1], label_paths, 1 if source_path else 2)
        if not data.stream:
            report_class_counts(data.class_counts, reporter)
        if reader.options.unlabelled is None:
            report_missing_markers(data.class_counts, reporter)
        estimator: TextClassifier | TextNetwork
        if model != "linear":
            estimator = _fit_network(data, model, vectors_path, params)
        elif source_path:
            estimator = _fit_with_source(
                data, reader, source_model, source_path, input_name, class_shares, params
            )
        else:
            estimator = _fit_classifier(data, class_shares, params)

    estimator.text_columns_, estimator.label_column_ = columns
    # `evaluate_model` takes the markers from the model.
    estimator.set_params(verbose=0, unlabelled=to_string_list(reader.options.unlabelled) or "auto")
    if output_path:
        save(estimator, output_path)
    _report_result(estimator, data, source_path, output_path, reporter)
    return estimator


def _check_model_type(model: str, vectors: Path | None, **linear_options: object) -> None:
    if vectors and model not in ("cnn", "lstm"):
        raise ValueError(f"--vectors needs --model cnn or --model lstm, not {model}")
    for name, value in linear_options.items():
        if model != "linear" and value:
            raise ValueError(f"--{name} needs --model linear, not {model}")


def _read_rows(
    reader: InputReader, sources: list[InputSource], label_paths: list[Path]
) -> LabelledRows:
    try:
        return read_labelled_rows(reader, sources, label_paths, needs_labels=not label_paths)
    except MissingColumnError as error:
        if not label_paths and reader.options.label is None:
            error.add_note("Labels from suggest or annotate are given with --labels FILE")
        raise


def _count_rows(
    rows: LabelledRows | StreamingDataset, n_total_rows: int | None = None
) -> _TrainingRows:
    class_counts = Counter(label for label in rows.labels if label is not None)
    n_labelled = class_counts.total()
    n_unlabelled = len(rows.labels) - n_labelled
    return _TrainingRows(rows, class_counts, n_labelled, n_unlabelled, n_total_rows=n_total_rows)


def _count_streamed_rows(rows: StreamingDataset, *, uses_sample_only: bool) -> _TrainingRows:
    if uses_sample_only and rows.is_subsampled:
        return _count_rows(rows, rows.n_rows)
    return _TrainingRows(
        rows,
        _count_rows(rows).class_counts,
        n_labelled=rows.n_labelled_rows,
        n_unlabelled=rows.n_rows - rows.n_labelled_rows,
        stream=rows if rows.is_subsampled else None,
    )


def _check_classes(
    data: _TrainingRows,
    input_name: Path,
    label_column: str,
    label_paths: list[Path],
    min_classes: int,
) -> None:
    if not data.n_labelled + data.n_unlabelled:
        raise ValueError(f"{input_name} has a header but no rows")
    if len(classes := list(data.class_counts)) < min_classes:
        description = f"only one class, {classes[0]!r}," if classes else "no labels"
        locations = " or in ".join([repr(label_column), *map(str, label_paths)])
        raise ValueError(
            f"{input_name} has {description} in {locations}; label rows of at least two classes"
        )


def _fit_network(
    data: _TrainingRows, model: str, vectors: Path | None, params: dict[str, Any]
) -> TextNetwork:
    from clfast.neural_network import CNNClassifier, RNNClassifier, TextNetwork

    network_class = CNNClassifier if model == "cnn" else RNNClassifier
    estimator = TextNetwork(network_class(vectors=vectors) if vectors else model, **params)
    estimator.fit(data.rows.texts, data.rows.labels)
    estimator.network_.set_params(verbose=0)
    return estimator


def _fit_classifier(
    data: _TrainingRows, class_shares: Mapping[Any, float] | None, params: dict[str, Any]
) -> TextClassifier:
    from clfast._text_classifier.estimator import TextClassifier

    priors = _match_class_shares(class_shares, list(data.class_counts))
    estimator = TextClassifier(class_shares=priors, **params)
    texts, labels = estimator._read_inputs(data.rows.texts, data.rows.labels)
    return estimator._fit(texts, labels, data.rows.chosen_by, stream=data.stream)


def _fit_with_source(
    data: _TrainingRows,
    reader: InputReader,
    source_model: TextClassifier | None,
    source_path: Path,
    input_name: Path,
    class_shares: Mapping[Any, float] | None,
    params: dict[str, Any],
) -> TextClassifier:
    """Adapt a source model even if its rows are available: mixed in, they swamp the target's."""
    from clfast._workflows.source_task import align_labels, train_source_model
    from clfast.transfer import SourcePrior

    source_model = source_model or train_source_model(reader, source_path, input_name, params)
    source_model.set_params(calibrate=True, **params)
    labels = align_labels(source_model, source_path, data.rows.labels, input_name, reader.reporter)
    classes = [*source_model.classes_.tolist(), *{label for label in labels if label is not None}]
    priors = _match_class_shares(class_shares, classes)
    transfer = SourcePrior(source_model, class_shares=priors, verbose=params["verbose"])
    return transfer.fit(data.rows.texts, labels, data.rows.chosen_by).estimator_


def _match_class_shares(
    class_shares: Mapping[Any, float] | None, classes: list[Label]
) -> dict[Label, float] | None:
    """Return `class_shares` keyed by `classes`, which may be numbers where its keys are strings."""
    if not class_shares:
        return None
    class_by_key = {normalize_label(label): label for label in classes}
    prior_by_key = {normalize_label(name): prior for name, prior in class_shares.items()}
    if unknown_keys := prior_by_key.keys() - class_by_key.keys():
        raise ValueError(
            f"--share names {min(unknown_keys)!r}, which is not a class; they include "
            f"{[*class_by_key][:10]}"
        )
    if missing_keys := class_by_key.keys() - prior_by_key.keys():
        raise ValueError(f"--share is missing for {min(missing_keys)!r}; give one for each class")
    return {class_by_key[key]: prior for key, prior in prior_by_key.items()}


def _report_result(
    estimator: TextClassifier | TextNetwork,
    data: _TrainingRows,
    source_path: Path | None,
    output_path: Path | None,
    reporter: Reporter,
) -> None:
    from clfast._text_classifier.estimator import TextClassifier
    from clfast._workflows.training_report import report_estimates

    summary = f"Learned {len(estimator.classes_):,} classes from {data.n_labelled:,} labelled"
    message_suffix = f". Wrote {output_path}" if output_path else ""
    if not isinstance(estimator, TextClassifier):
        reporter.log(f"{summary} rows{message_suffix}")
        if data.n_unlabelled:
            reporter.log(
                f"Only --model linear would also learn from the {data.n_unlabelled:,} "
                "unlabelled rows"
            )
        return
    summary += f" and {data.n_unlabelled:,} unlabelled rows"
    if data.n_total_rows:
        summary += f" (a sample of {data.n_total_rows:,})"
    if source_path:
        summary += f", and from {source_path}"
    reporter.log(summary + message_suffix)
    report_estimates(estimator, reporter)
