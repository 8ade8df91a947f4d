"""`clfast annotate`."""

import shutil
import textwrap
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from clfast._annotation.answer_log import AnswerLog
from clfast._annotation.labelled_rows import LabelledRows
from clfast._tables.formats import strip_codec_extension
from clfast._tables.label_values import format_label, normalize_label
from clfast._text_classifier.calibration import Estimate
from clfast._utils.atomic_write import check_output_path
from clfast._utils.file_lock import lock_output
from clfast._workflows.labelled_input import read_labelled_rows
from clfast._workflows.options import SEED, resolve_encoder_name
from clfast.active._text_selection import TextAdviser
from clfast.cli._file_options import create_reader, format_train_command
from clfast.cli._keyboard import open_keyboard, read_line
from clfast.cli._terminal import print_message

#: The number of rows that are selected at a time.
BATCH_SIZE = 20
#: The number of answers after which the class rankings and the estimate are updated.
REFRESH_INTERVAL = 5
_DIGITS = "123456789"
_MAX_CHARACTERS = 100_000


def run(arguments: Namespace) -> None:
    SEED.check("--seed", arguments.seed)
    path = arguments.file
    label_files = list(arguments.labels)
    if arguments.output or not label_files or not _is_appendable(label_files[-1]):
        name = strip_codec_extension(path).stem
        label_files.append(arguments.output or path.with_name(f"{name}-labels.csv"))
    output = label_files[-1]
    check_output_path(output, [path])
    if not _is_appendable(output):
        raise ValueError(f"cannot add answers to {output}; its name must end in .csv or .tsv")
    # The lock comes before reading, so that no other run's answers can be missed.
    with lock_output(output):
        _annotate(arguments, list(dict.fromkeys(label_files)), output)


def _annotate(arguments: Namespace, label_files: list[Path], output: Path) -> None:
    reader = create_reader(arguments)
    rows = read_labelled_rows(
        reader,
        [reader.open_single_source(arguments.file, "annotate")],
        [path for path in label_files if path != output or path.exists()],
        needs_labels=False,
    )
    adviser = TextAdviser(
        rows.texts,
        unlabelled=None,
        encoder=resolve_encoder_name(arguments.encoder),
        random_state=arguments.seed,
    )
    answers = AnswerLog(output, rows, arguments.encoding, escape_formulas=arguments.escape_formulas)
    with open_keyboard() as keys, ThreadPoolExecutor(1) as executor:
        print_message(f"Each answer is saved at once in {output}")
        _AnnotationSession(rows, adviser, answers, executor).ask_all(keys)
    if output.exists():
        print_message("")
        print_message("The same command resumes from here. To make a model, run")
        print_message(f"  {format_train_command(arguments, reader.options, label_files)}")


def _is_appendable(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv", ".tab")


class _AnnotationSession:
    def __init__(
        self,
        rows: LabelledRows,
        adviser: TextAdviser,
        answers: AnswerLog,
        executor: ThreadPoolExecutor,
    ) -> None:
        self.rows = rows
        self.adviser = adviser
        self.answers = answers
        self.executor = executor
        self.labels = [None if label is None else format_label(label) for label in rows.labels]
        self.classes = list(map(format_label, rows.classes))
        #: The rows to ask about, and those that were answered, each with the rule that chose it.
        self.queue: list[tuple[int, str]] = []
        self.answered: list[tuple[int, str]] = []
        self.rankings: dict[int, list[str]] = {}
        #: The lines of the current text that are not displayed yet.
        self.remaining_lines: list[str] = []
        self.estimate: Estimate | None = None
        self.estimate_future: Future[Estimate | None] | None = None

    def ask_all(self, keys: Iterator[str]) -> None:
        while self._prepare_next_row() and self._ask_label(keys):
            pass

    def _prepare_next_row(self) -> bool:
        if not self.queue:
            suggestions = self.adviser.suggest(
                self.labels, BATCH_SIZE, exclude=self.rows.listed_rows
            )
            self.queue = list(zip(suggestions.rows, suggestions.chosen_by, strict=True))
        if not self.queue:
            print_message("")
            n_empty = sum(self.labels[row] is None for row in self.rows.listed_rows)
            print_message("No text is left to label.")
            if n_empty:
                print_message(
                    f"{n_empty:,} have an empty label in a label file; delete a line to be asked."
                )
            return False
        if self.estimate_future and self.estimate_future.done():
            self.estimate = self.estimate_future.result()
            self.estimate_future = None
        if self.queue[0][0] not in self.rankings:
            rows = [row for row, _ in self.queue[:REFRESH_INTERVAL]]
            rankings = [list(map(str, labels)) for labels in self.adviser.guess(self.labels, rows)]
            self.rankings = dict(zip(rows, rankings, strict=True))
            # Cross-validation is too slow to run between two prompts.
            self.estimate_future = self.estimate_future or self.executor.submit(
                self.adviser.estimate, [*self.labels], [*self.rows.chosen_by]
            )
        return True

    def _ask_label(self, keys: Iterator[str]) -> bool:
        """Return False if the user quits."""
        row = self.queue[0][0]
        page = 0
        self._print_text(row)
        choices = self._print_choices(row, page)
        for key in map(str.lower, keys):
            if key in choices or key == "s":
                self._record_label(choices.get(key))
            elif key == "n" and (typed_label := format_label(read_line(keys, "Label: "))):
                class_by_key = {normalize_label(name).casefold(): name for name in self.classes}
                self._record_label(
                    class_by_key.get(normalize_label(typed_label).casefold(), typed_label)
                )
            elif key == "u" and self.answered:
                self._undo_label()
            elif key == "q":
                break
            else:
                if key == "r" and self.remaining_lines:
                    self._print_next_page()
                    self._print_choices(row, page)
                elif key in ("m", "n"):
                    page = (page + (key == "m")) % max(-(-len(self.classes) // len(_DIGITS)), 1)
                    choices = self._print_choices(row, page)
                continue
            return True
        return False

    def _record_label(self, label: str | None) -> None:
        row, chosen_by = self.queue[0]
        self.answers.append_answer(row, label, chosen_by)
        self.answered.append(self.queue.pop(0))
        self.labels[row] = label
        self.rows.chosen_by[row] = chosen_by
        self.rows.listed_rows.add(row)
        is_new = label is not None and label not in self.classes
        if label is not None and is_new:
            self.classes.append(label)
            self.rankings = {}
        print_message("Skipped" if label is None else f"Saved: {label}{' (a new label)' * is_new}")

    def _undo_label(self) -> None:
        if not self.answers.undo_answer():
            print_message(
                f"That answer has been edited in {self.answers.path}, so it cannot be undone"
            )
            return
        self.queue.insert(0, self.answered.pop())
        row = self.queue[0][0]
        label = self.labels[row]
        self.labels[row] = None
        self.rankings = {}
        self.rows.listed_rows.discard(row)
        if label is not None and label not in self.labels:
            self.classes.remove(label)
        print_message("Undone")

    def _print_text(self, row: int) -> None:
        n_labels = len(self.labels) - self.labels.count(None)
        accuracy = f"estimated accuracy {self.estimate}" if self.estimate else "no estimate yet"
        print_message("")
        print_message(f"--- {n_labels:,} labelled; {accuracy}")
        text = " ".join(self.rows.texts[row][:_MAX_CHARACTERS].split())
        columns = shutil.get_terminal_size().columns
        self.remaining_lines = textwrap.wrap(text, max(min(columns, 100) - 3, 20))
        self._print_next_page()

    def _print_next_page(self) -> None:
        height = max(shutil.get_terminal_size().lines - 15, 8)
        page_lines = self.remaining_lines[:height]
        self.remaining_lines = self.remaining_lines[height:]
        for line in page_lines + ["[...]"] * bool(self.remaining_lines):
            print_message(f"  {line}")
        print_message("")

    def _print_choices(self, row: int, page: int) -> dict[str, str]:
        """List the classes by descending probability. If one page has all, their keys are fixed."""
        ranking = self.rankings[row]
        size = len(_DIGITS)
        if len(self.classes) <= size:
            choices = {_DIGITS[self.classes.index(label)]: label for label in ranking}
        else:
            choices = dict(zip(_DIGITS, ranking[page * size :], strict=False))
        for key, label in choices.items():
            print_message(f"[{key}] {label}")
        is_available = {
            "[n]ew label": True,
            "[m]ore": len(self.classes) > size,
            "[r]ead on": bool(self.remaining_lines),
            "[s]kip": True,
            "[u]ndo": bool(self.answered),
            "[q]uit": True,
        }
        print_message(", ".join(command for command in is_available if is_available[command]))
        return choices
