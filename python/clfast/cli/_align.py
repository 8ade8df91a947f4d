"""`clfast align`."""

import warnings
from argparse import Namespace
from typing import TYPE_CHECKING

import numpy as np

from clfast._serialization.model_file import save
from clfast.alignment import alignment_error_rate
from clfast.cli._corpus_options import (
    check_links,
    check_paths,
    drop_unset,
    load_fitted_model,
    read_parallel_text,
    report_skipped_pairs,
)
from clfast.cli._language_output import write_result
from clfast.cli._terminal import REPORTER, print_message
from clfast.io._parallel_corpus import format_links, read_links

if TYPE_CHECKING:
    from clfast.alignment import Aligner


def run(arguments: Namespace) -> None:
    inputs = [arguments.file, arguments.target, arguments.model, arguments.gold]
    check_paths(inputs, arguments.output, model_output=arguments.save)
    source, target = read_parallel_text(arguments)
    from clfast.alignment._aligner import SkippedPairWarning

    model = _create_aligner(arguments)
    report_skipped_pairs(source, target, model.max_length)
    if arguments.gold:
        sure, possible = (
            read_links(arguments.gold, arguments.encoding, possible=includes_possible)
            for includes_possible in (False, True)
        )
        # Trailing empty lines would count as annotated pairs in which every link is wrong.
        while possible and not possible[-1]:
            possible.pop()
            sure.pop()
        is_scored = np.arange(len(source)) < max(len(sure), 1)
        check_links(arguments.gold, possible, source.select(is_scored), target.select(is_scored))
    if not arguments.model:
        model.fit(source, target)
    if arguments.save:
        save(model, arguments.save)
        print_message(f"Wrote {arguments.save}")
    with warnings.catch_warnings(action="ignore", category=SkippedPairWarning):
        links = model.align(source, target)
    write_result(format_links(links), arguments.output)
    if arguments.gold:
        error = alignment_error_rate(links[: len(sure)], sure, possible)
        print_message(f"Alignment error rate: {error:.1%} on {len(sure):,} pair(s)")


def _create_aligner(arguments: Namespace) -> Aligner:
    from clfast.alignment import Aligner

    training_params = drop_unset(
        model=arguments.method, n_iter=arguments.iterations, prefix=arguments.prefix
    )
    if arguments.model and (training_params or arguments.save):
        raise ValueError(
            "--model only applies a saved model; omit --method, --iterations, --prefix and --save"
        )
    model = Aligner(**training_params, verbose=REPORTER.shows_progress)
    if arguments.model:
        model = load_fitted_model(arguments.model, Aligner, "Aligner")
    names = "symmetrize", "threshold", "max_length"
    model.set_params(**drop_unset(**{name: getattr(arguments, name) for name in names}))
    if arguments.threshold is not None and model.symmetrize != "posterior":
        raise ValueError(f"--threshold needs --symmetrize posterior, not {model.symmetrize}")
    model._check_parameters()
    return model
