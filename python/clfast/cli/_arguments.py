"""The commands and their options."""

import argparse
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from clfast._utils.escape import escape_control_characters
from clfast.cli._language_arguments import add_language_commands

_TABLE_FILE_HELP = (
    "CSV, TSV, JSON, Parquet, a workbook, text lines, a directory, or - for standard input"
)
_FORMATS = ["csv", "tsv", "json", "jsonl", "parquet", "xlsx", "txt"]
_ENCODER_PATH_HELP = "where the model's encoder is, if it has moved"
METHODS = (
    "c45 bagging adaboost decorate forest logistic svm naive-bayes text-classifier uncertainty "
    "query-by-bagging query-by-boosting active-decorate"
).split()


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when another option is added.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(
            2, f"clfast: error: {escape_control_characters(message)} (see {self.prog} --help)\n"
        )


class _VersionAction(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from clfast._core import VERSION

        print(f"clfast {VERSION}")
        parser.exit()


class _MethodsAction(argparse.Action):
    """Parses method names that are separated by spaces or commas."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option: str | None = None,
    ) -> None:
        names = ",".join(values).lower().replace("_", "-").replace(",", " ").split()
        for name in set(names) - set(METHODS):
            parser.error(f"there is no method {name!r}; choose from {', '.join(METHODS)}")
        namespace.methods = [*(namespace.methods or []), *names]


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="clfast",
        description="Learn to classify texts from a few labels and many unlabelled rows.",
        epilog="New here? Run: clfast demo",
    )
    parser.add_argument(
        "--version", action=_VersionAction, nargs=0, help="show the version and exit"
    )
    commands = parser.add_subparsers(dest="command", title="commands", metavar="COMMAND")

    def add_command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")

    demo = add_command("demo", "run train, evaluate and predict on real text, offline")
    demo.add_argument(
        "output_directory", nargs="?", type=Path, metavar="DIRECTORY",
        help="a new directory for its files (default: clfast-demo)",
    )  # fmt: skip

    train = add_command("train", "learn from a partly labelled file")
    _add_stream_options(train, f"{_TABLE_FILE_HELP}; labels may be empty")
    train.add_argument(
        "-o", "--output", type=Path, metavar="MODEL", required=True, help="the model file to write"
    )
    _add_labelling_options(train, "labels from suggest or annotate; repeat for more")
    train.add_argument(
        "--source", type=Path, metavar="FILE_OR_MODEL",
        help="labelled rows of a related task, or a model to revise",
    )  # fmt: skip
    train.add_argument(
        "--share", action="append", default=[], type=parse_class_prior, metavar="LABEL=N",
        help="a class's prior, in any unit; repeat for each (default: estimated)",
    )  # fmt: skip
    train.add_argument(
        "--features", action="append", choices=["words", "bigrams", "chars"],
        help="a feature type; repeat for more (default: all three; words alone is fastest)",
    )  # fmt: skip

    train.add_argument(
        "--model", choices=["linear", "cnn", "lstm", "mlp"], default="linear",
        help="the networks need many labels, and ignore unlabelled rows (default: linear)",
    )  # fmt: skip
    train.add_argument(
        "--vectors", type=Path, metavar="FILE", help="word2vec or GloVe text, for cnn and lstm"
    )

    suggest = add_command("suggest", "choose the rows most worth labelling, for a spreadsheet")
    suggest.add_argument(
        "file", type=Path, metavar="FILE", help=f"{_TABLE_FILE_HELP}; it needs no labels"
    )
    suggest.add_argument("-n", type=int, default=20, help="the number of rows (default: 20)")
    suggest.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="OUT",
        required=True,
        help="the label file: .xlsx or .csv",
    )
    _add_labelling_options(suggest, "an earlier label file; repeat for more")

    annotate = add_command("annotate", "label the most useful rows in the terminal")
    annotate.add_argument(
        "file", type=Path, metavar="FILE", help=f"{_TABLE_FILE_HELP}; it is not changed"
    )
    annotate.add_argument(
        "-o", "--output", type=Path, metavar="OUT",
        help="the CSV file that answers are added to (default: the last --labels, or else FILE's "
        "name with -labels.csv)",
    )  # fmt: skip
    _add_labelling_options(annotate, "labels from an earlier run or from suggest; repeat for more")

    evaluate = add_command("evaluate", "score a model on the labelled rows of a file")
    evaluate.add_argument("model", type=Path, metavar="MODEL", help="a file that train wrote")
    evaluate.add_argument("file", type=Path, metavar="FILE", help=_TABLE_FILE_HELP)
    _add_reading_options(evaluate, "as in training", "as in training")
    evaluate.add_argument("--encoder", metavar="NAME", help=_ENCODER_PATH_HELP)
    _add_bad_rows_option(evaluate)
    evaluate.add_argument("--json", action="store_true", help="print the scores as JSON")

    predict = add_command("predict", "add a predicted label and its confidence to each row")
    predict.add_argument("model", type=Path, metavar="MODEL", help="a file that train wrote")
    predict.add_argument(
        "files",
        type=Path,
        nargs="*",
        metavar="FILE",
        help=f"{_TABLE_FILE_HELP}; or a pattern with *",
    )
    _add_output_option(predict)
    _add_reading_options(predict, "as in training", None)
    predict.add_argument("--encoder", metavar="NAME", help=_ENCODER_PATH_HELP)
    _add_bad_rows_option(predict)
    predict.add_argument(
        "--scheduler", metavar="ADDRESS", help="score on this Dask cluster; local starts one"
    )

    cluster = add_command("cluster", "group the texts of a file, with hints if you have any")
    _add_stream_options(cluster, _TABLE_FILE_HELP)
    cluster.add_argument("-k", type=int, required=True, help="the number of clusters")
    _add_output_option(cluster)
    cluster.add_argument(
        "--constraints", type=Path, metavar="FILE",
        help="pairs of rows, in the columns first, second and same (yes or no)",
    )  # fmt: skip
    cluster.add_argument(
        "--ask", type=int, default=0, metavar="N",
        help="ask up to N 'same group?' questions, and add each answer to the constraints file",
    )  # fmt: skip
    cluster.add_argument(
        "--id",
        metavar="COLUMN",
        help="the column that identifies a row in constraints (default: its number from 1)",
    )
    cluster.add_argument("--plot", type=Path, metavar="FILE", help="draw a map: .png, .svg or .pdf")
    _add_reading_options(cluster, "text", None)
    cluster.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")

    curve = add_command("curve", "plot how well several methods do with more and more labels")
    curve.add_argument("file", type=Path, metavar="FILE", help=f"ARFF, {_TABLE_FILE_HELP}")
    curve.add_argument(
        "--methods", nargs="+", action=_MethodsAction, metavar="NAME",
        help=f"any of {', '.join(METHODS)} (default: a few that suit the file)",
    )  # fmt: skip
    curve.add_argument(
        "-o", "--output", type=Path, metavar="OUT",
        help="the table to write (default: the file's name with -curve.csv, in this directory)",
    )  # fmt: skip
    curve.add_argument(
        "--plot", type=Path, metavar="FILE", help=".pdf, .svg or .png (default: OUT with .pdf)"
    )
    curve.add_argument(
        "--sizes", nargs="+", type=parse_size, metavar="N",
        help="numbers of labels, or fractions such as 5%% (default: eight, up to all)",
    )  # fmt: skip
    curve.add_argument("--folds", type=int, default=10, metavar="N", help="default: 10")
    curve.add_argument("--repeats", type=int, default=2, metavar="N", help="default: 2")
    curve.add_argument("--metric", choices=["accuracy", "macro_f1"], default="accuracy")
    _add_reading_options(curve, "text, if there is one", "label, or an ARFF file's last")
    _add_label_files(curve, "labels from suggest or annotate; repeat for more")
    curve.add_argument(
        "--ignore", action="append", default=[], metavar="COLUMN",
        help="a column that is no feature, such as an id; repeat for more",
    )  # fmt: skip
    curve.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    add_language_commands(add_command)
    return parser


def parse_size(text: str) -> float:
    """Return a count, or a fraction from a number or a percentage."""
    if text.isdecimal() and int(text) > 0:
        return int(text)
    with suppress(ValueError):
        fraction = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if 0 < fraction <= 1:
            return fraction
    raise argparse.ArgumentTypeError(
        f"invalid size value: {text!r}; it must be a positive integer or a fraction such as 5%"
    )


def parse_class_prior(text: str) -> tuple[str, float]:
    label, _, number = text.rpartition("=")
    with suppress(ValueError):
        if label and 0 < (prior := float(number.removesuffix("%"))) < 1e100:
            return label, prior
    raise argparse.ArgumentTypeError(f"{text!r} must be a label, = and a number above 0")


def parse_delimiter(text: str) -> str:
    from clfast._workflows.options import is_valid_delimiter

    delimiter = "\t" if text in ("tab", r"\t") else text
    if not is_valid_delimiter(delimiter):
        raise argparse.ArgumentTypeError(
            f"{text!r} must be tab or one ASCII character, not a quote"
        )
    return delimiter


def _add_label_files(parser: argparse.ArgumentParser, labels_help: str) -> None:
    parser.add_argument(
        "--labels", action="append", default=[], type=Path, metavar="FILE", help=labels_help
    )
    parser.add_argument(
        "--id",
        metavar="COLUMN",
        help="the column that identifies a row in label files (default: its text's hash)",
    )


def _add_labelling_options(parser: argparse.ArgumentParser, labels_help: str) -> None:
    _add_reading_options(parser, "text", "label")
    _add_label_files(parser, labels_help)
    parser.add_argument(
        "--encoder", metavar="NAME",
        help="a sentence-transformers model or its directory, as further features",
    )  # fmt: skip
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")


def _add_output_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, metavar="OUT",
        help="its extension gives the format (default: JSON Lines on standard output)",
    )  # fmt: skip
    parser.add_argument(
        "--resume", action="store_true", help="continue an interrupted run from its checkpoint"
    )


def _add_stream_options(parser: argparse.ArgumentParser, files_help: str) -> None:
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE", help=files_help)
    parser.add_argument(
        "--stream", action="store_true", help="use bounded memory, however large the input"
    )
    _add_bad_rows_option(parser)


def _add_bad_rows_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--bad-rows", type=Path, metavar="FILE",
        help="write malformed rows to this file, and continue",
    )  # fmt: skip


def _add_reading_options(parser: argparse.ArgumentParser, text: str, label: str | None) -> None:
    parser.add_argument(
        "--text", action="append", metavar="COLUMN",
        help=f"the column of texts; repeat to join several (default: {text})",
    )  # fmt: skip
    if label:
        parser.add_argument(
            "--label", metavar="COLUMN", help=f"the column of labels (default: {label})"
        )
    parser.add_argument("--encoding", default="utf-8", metavar="NAME", help="default: utf-8")
    parser.add_argument(
        "--format", choices=_FORMATS,
        help="txt is a text on each line, with any __label__ words (default: by the extension; "
        "jsonl for standard input)",
    )  # fmt: skip
    parser.add_argument(
        "--unlabelled", action="append", metavar="VALUE",
        help='a label that means no label, such as NA or -1; repeat for more. "" means that only '
        "an empty value does",
    )  # fmt: skip
    parser.add_argument(
        "--no-header", action="store_true",
        help="the first row is data; --text and --label are then positions, from 1",
    )  # fmt: skip
    parser.add_argument(
        "--delimiter", type=parse_delimiter, metavar="CHAR",
        help="the field separator: a character, or tab (default: comma, semicolon or tab)",
    )  # fmt: skip
    parser.add_argument(
        "--sheet", metavar="NAME",
        help="the worksheet to read (default: the visible one that has the columns)",
    )  # fmt: skip
    parser.add_argument(
        "--no-escape-formulas", action="store_false", dest="escape_formulas",
        help="put no ' before CSV and TSV cells such as =1+1 or @user, for a program to read",
    )  # fmt: skip
