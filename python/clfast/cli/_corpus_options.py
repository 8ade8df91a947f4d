"""Option handling that the tag, parse, align and project commands share."""

from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from types import UnionType
from typing import Any

from clfast._nlp.sentences import Sentences
from clfast._nlp.word_tokenizer import WordTokenizer
from clfast._serialization.model_file import check_data_output, check_model_output, load
from clfast._tables.input_source import STANDARD_INPUT, expand_globs
from clfast._utils.atomic_write import check_output_path
from clfast._utils.param_validation import RealRange
from clfast._workflows.path_checks import (
    check_not_standard_input,
    check_standard_input_count,
    check_standard_output,
)
from clfast.alignment._links import Links
from clfast.cli._terminal import REPORTER, print_message
from clfast.io._corpus import Corpus, Tokenizer
from clfast.io._lines import split_words
from clfast.io._parallel_corpus import iterate_parallel_text

DEFAULT_SOURCE_WEIGHT = 0.2


def read_corpora(arguments: Namespace, paths: list[Path]) -> list[Corpus]:
    return [
        Corpus.from_path(path, arguments.encoding, arguments.format) for path in expand_globs(paths)
    ]


def create_tokenizer(arguments: Namespace, vocabulary: Iterable[str]) -> Tokenizer:
    return split_words if getattr(arguments, "tokenized", False) else WordTokenizer(vocabulary)


def read_parallel_text(arguments: Namespace) -> tuple[Sentences, Sentences]:
    languages = iterate_parallel_text(arguments.file, arguments.target, arguments.encoding)
    source, target = map(Sentences.from_iterable, languages)
    if not len(source):
        raise ValueError(f"{arguments.file} is empty")
    return source, target


def report_skipped_pairs(source: Sentences, target: Sentences, max_length: int) -> None:
    """Print the line numbers of the pairs that will get no links."""
    from clfast.alignment._aligner import find_skipped_pairs

    reasons = "an empty side", f"a side of more than {max_length:,} words"
    for is_skipped, reason in zip(
        find_skipped_pairs(source, target, max_length), reasons, strict=True
    ):
        if len(line_numbers := is_skipped.nonzero()[0] + 1):
            examples = ", ".join(map(str, line_numbers[:5])) + ", ..." * (len(line_numbers) > 5)
            print_message(
                f"Skipping {len(line_numbers):,} pair(s) with {reason}: line(s) {examples}"
            )


def check_links(
    path: Path, links: list[list[tuple[int, int]]], source: Sentences, target: Sentences
) -> None:
    """Reject `links` that belong to another parallel text."""
    if len(links) != len(source):
        raise ValueError(f"{path} has {len(links):,} line(s), for {len(source):,} sentence pair(s)")
    try:
        Links.from_iterable(links).compute_token_indices(source, target)
    except ValueError as error:
        raise ValueError(f"{path}: {error}, and the source's comes first") from None


def get_source_weight(arguments: Namespace) -> float:
    if arguments.source_weight is None:
        return DEFAULT_SOURCE_WEIGHT
    if not arguments.source:
        raise ValueError("--source-weight needs --source")
    RealRange(0, 1e6).check("--source-weight", arguments.source_weight)
    return arguments.source_weight


def load_fitted_model(path: Path, expected_type: type | UnionType, description: str) -> Any:
    model: Any = load(path)
    has_expected_type = isinstance(model, expected_type)
    if not (has_expected_type and model.__sklearn_is_fitted__()):
        raise ValueError(f"{path} contains a {type(model).__name__}, not a trained {description}")
    return model.set_params(verbose=REPORTER.shows_progress)


def drop_unset(**options: object) -> dict[str, Any]:
    """Return the options that are not None."""
    return {name: value for name, value in options.items() if value is not None}


def check_paths(
    inputs: list[Path | None], data_output: Path | None = None, *, model_output: Path | None = None
) -> None:
    """Reject an output that is unwritable, is an input, or is a file of the other type."""
    input_paths = expand_globs(filter(None, inputs))
    output_paths = list(filter(None, [data_output, model_output]))
    check_standard_input_count(input_paths)
    for path in output_paths:
        if path == STANDARD_INPUT:
            raise ValueError("the output is -, which is standard input; name a file")
        check_output_path(path, input_paths)
        if STANDARD_INPUT in input_paths:
            check_not_standard_input(path)
    if len({path.resolve() for path in output_paths}) < len(output_paths):
        raise ValueError(
            f"{output_paths[0]} is named for two outputs; they must be different files"
        )
    check_standard_output(input_paths)
    if data_output:
        check_data_output(data_output)
    if model_output:
        check_model_output(model_output)
