"""`clfast suggest`."""

from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from clfast._annotation.label_file import LABEL_COLUMN
from clfast._tables.formats import infer_output_format
from clfast._tables.read import read_table
from clfast._utils.atomic_write import check_output_path
from clfast._utils.param_validation import IntegerRange
from clfast._workflows.labelled_input import read_labelled_rows
from clfast._workflows.options import SEED, resolve_encoder_name
from clfast.active._text_selection import TextAdviser
from clfast.cli._file_options import create_reader, format_train_command
from clfast.cli._terminal import REPORTER, print_message


def run(arguments: Namespace) -> None:
    IntegerRange(1, 100_000).check("-n", arguments.n)
    SEED.check("--seed", arguments.seed)
    output = arguments.output
    check_output_path(output, [arguments.file, *arguments.labels])
    if output.suffix.lower() != ".xlsx":
        infer_output_format(output)
    reader = create_reader(arguments)
    source = reader.open_single_source(arguments.file, "suggest")
    _check_no_labels(output, reader.get_label_column(source))
    rows = read_labelled_rows(
        reader, [source], arguments.labels, needs_labels=False, all_columns=True
    )
    adviser = TextAdviser(
        rows.texts,
        unlabelled=None,
        encoder=resolve_encoder_name(arguments.encoder),
        random_state=arguments.seed,
        verbose=REPORTER.shows_progress,
    )
    suggestions = adviser.suggest(rows.labels, arguments.n, exclude=rows.listed_rows)
    if not suggestions.rows:
        raise ValueError(f"{arguments.file} has no text left to label")
    rows.write_label_file(
        suggestions.rows, suggestions.chosen_by, output, escape_formulas=arguments.escape_formulas
    )
    exhausted_suffix = "" if len(suggestions.rows) == arguments.n else ", all that were left,"
    print_message(
        f"Wrote {len(suggestions.rows):,} rows{exhausted_suffix} to {output}. "
        f"Fill in its column {LABEL_COLUMN!r}, then run"
    )
    print_message(
        f"  {format_train_command(arguments, reader.options, [*arguments.labels, output])}"
    )


def _check_no_labels(output: Path, label_column: str) -> None:
    """Running the same command again must not overwrite labels that the user has entered."""
    if not output.exists() or not output.stat().st_size:
        return
    is_blank = False
    with suppress(ValueError):
        table = read_table(output, [LABEL_COLUMN], has_text=False)
        names = [
            name
            for name in table.names
            if name.casefold() in (LABEL_COLUMN, label_column.casefold())
        ]
        is_blank = not "".join(table.get_texts(names)).strip()
    if not is_blank:
        raise ValueError(
            f"{output} exists, and may contain labels; pass it with --labels and choose another "
            "name for -o, or delete it"
        )
