"""The options of the commands that work on sentences: tag, align, project and parse."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path

type AddCommand = Callable[[str, str], ArgumentParser]

_SENTENCE_FILE_HELP = "CoNLL-U, Penn brackets or a sentence on each line; - is standard input"
_SYMMETRIZATIONS = (
    "posterior grow-diag-final-and grow-diag-final grow-diag intersection union forward reverse"
).split()


def add_language_commands(add_command: AddCommand) -> None:
    _add_tag_arguments(add_command("tag", "train, apply or evaluate a part-of-speech tagger"))
    _add_align_arguments(
        add_command("align", "link the words of sentences to those of their translations")
    )
    _add_project_arguments(
        add_command("project", "make a tagger for a language from parallel text")
    )
    _add_parse_arguments(add_command("parse", "train, apply or evaluate a grammar"))


def _create_integer_parser(low: int, high: int = 10**9) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and low <= int(text[:20]) <= high):
            raise ArgumentTypeError(f"{text!r} must be an integer from {low:,} to {high:,}")
        return int(text)

    return parse


def _add_actions(parser: ArgumentParser, model: str, gold_help: str) -> tuple[ArgumentParser, ...]:
    """Return the parsers of train, apply and evaluate, with the options of every model type."""
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    train, apply, evaluate = (
        actions.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        for name, summary in [
            ("train", f"learn a {model}"),
            ("apply", f"run a {model} on new sentences"),
            ("evaluate", f"score a {model} against gold annotations"),
        ]
    )
    train.add_argument("files", type=Path, nargs="+", metavar="FILE", help=_SENTENCE_FILE_HELP)
    _add_model_output(train)
    train.add_argument(
        "--source", action="append", default=[], type=Path, metavar="FILE",
        help="a treebank of another domain, with a lower weight; repeat for more",
    )  # fmt: skip
    train.add_argument("--source-weight", type=float, metavar="W", help="default: 0.2")
    train.add_argument(
        "--iterations",
        type=_create_integer_parser(1, 10**6),
        metavar="N",
        help="the number of training iterations",
    )
    for action, file_help in ((apply, _SENTENCE_FILE_HELP), (evaluate, gold_help)):
        action.add_argument("model", type=Path, metavar="MODEL", help="a file that train wrote")
        action.add_argument("files", type=Path, nargs="+", metavar="FILE", help=file_help)
    _add_output(apply)
    evaluate.add_argument("--json", action="store_true", help="print the scores as JSON")
    for action in (train, apply, evaluate):
        _add_encoding(action)
        action.add_argument(
            "--format", choices=["conllu", "brackets", "text"],
            help="default: by the extension, or else by the first line",
        )  # fmt: skip
    for action in (train, apply):
        action.add_argument(
            "--tokenized", action="store_true", help="split plain text at spaces and nowhere else"
        )
    return train, apply, evaluate


def _add_tag_arguments(parser: ArgumentParser) -> None:
    train, apply, _ = _add_actions(parser, "tagger", "CoNLL-U or Penn brackets")
    train.add_argument(
        "--method", choices=["crf", "hmm", "lstm"], default="crf",
        help="hmm also learns from untagged text (default: crf, which is more accurate)",
    )  # fmt: skip
    _add_column(train)
    apply.add_argument(
        "--suggest", type=_create_integer_parser(1), metavar="N",
        help="write only the N sentences with the lowest confidence, in ascending order",
    )  # fmt: skip


def _add_align_arguments(parser: ArgumentParser) -> None:
    _add_parallel_text(parser)
    _add_output(parser)
    parser.add_argument("--save", type=Path, metavar="MODEL", help="save the model to this file")
    parser.add_argument(
        "--model", type=Path, metavar="MODEL", help="align with a saved model, without training"
    )
    parser.add_argument("--method", choices=["hmm", "diagonal", "ibm1"], help="default: hmm")
    parser.add_argument(
        "--iterations", type=_create_integer_parser(1, 10**6), metavar="N", help="default: 4"
    )
    parser.add_argument(
        "--prefix",
        type=_create_integer_parser(1),
        metavar="N",
        help="truncate words to N characters, to pool their forms",
    )
    parser.add_argument(
        "--symmetrize", choices=_SYMMETRIZATIONS, metavar="NAME",
        help=f"{', '.join(_SYMMETRIZATIONS)} (default: posterior)",
    )  # fmt: skip
    parser.add_argument(
        "--threshold", type=float, metavar="P", help="the minimum probability of a posterior link"
    )
    parser.add_argument(
        "--gold", type=Path, metavar="FILE",
        help="report the error on these links of the first pairs: i-j if sure, i?j if possible",
    )  # fmt: skip


def _add_project_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "tagger", type=Path, metavar="TAGGER",
        help="the source language's tagger, or a treebank to train one on",
    )  # fmt: skip
    _add_parallel_text(parser)
    _add_model_output(parser)
    parser.add_argument(
        "--links", type=Path, metavar="FILE", help="i-j links from any aligner (default: learned)"
    )
    _add_column(parser)


def _add_parse_arguments(parser: ArgumentParser) -> None:
    train, *other_actions = _add_actions(parser, "grammar", "Penn brackets, or CoNLL-U for dmv")
    train.add_argument(
        "--method", choices=["pcfg", "dmv"],
        help="phrases from trees or raw text, or dependencies from tags (default: dmv for CoNLL-U)",
    )  # fmt: skip
    train.add_argument(
        "--vertical",
        type=_create_integer_parser(1, 4),
        metavar="N",
        help="the vertical Markov order; 2 adds the parent (default: 2)",
    )
    train.add_argument(
        "--horizontal",
        type=_create_integer_parser(0),
        metavar="N",
        help="the horizontal Markov order (default: 1)",
    )
    train.add_argument(
        "--max-length", type=_create_integer_parser(1, 300), metavar="N",
        help="EM skips longer sentences (default: 10 for dmv, 30 for pcfg)",
    )  # fmt: skip
    for action in other_actions:
        action.add_argument(
            "--max-length", type=_create_integer_parser(1, 300), metavar="N",
            help="a longer sentence gets a flat tree (default: 150)",
        )  # fmt: skip


def _add_parallel_text(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file", type=Path, metavar="FILE",
        help="lines of source ||| target with spaces between the words, or only the source side",
    )  # fmt: skip
    parser.add_argument(
        "target", type=Path, nargs="?", metavar="TARGET", help="the target side, line by line"
    )
    _add_encoding(parser)
    parser.add_argument(
        "--max-length",
        type=_create_integer_parser(1, 2000),
        metavar="N",
        help="skip a pair with a longer side (default: 500)",
    )


def _add_model_output(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, metavar="MODEL", required=True, help="the model file to write"
    )
    parser.add_argument(
        "--seed",
        type=_create_integer_parser(0, 2**32 - 1),
        default=0,
        metavar="N",
        help="default: 0",
    )


def _add_output(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, metavar="OUT", help="default: standard output")


def _add_column(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--column", choices=["upos", "xpos"],
        help="where a treebank has its tags (default: upos)",
    )  # fmt: skip


def _add_encoding(parser: ArgumentParser) -> None:
    parser.add_argument("--encoding", default="utf-8", metavar="NAME", help="default: utf-8")
