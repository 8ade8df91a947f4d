"""`clfast cluster`."""

from argparse import Namespace
from collections.abc import Callable

from clfast._workflows.cluster import ClusterSummary, cluster_texts
from clfast.cli._file_options import get_file_options
from clfast.cli._pair_prompt import PairPrompt
from clfast.cli._terminal import print_message, print_result


def run(arguments: Namespace) -> None:
    summary = cluster_texts(
        arguments.files,
        arguments.output,
        arguments.k,
        options=get_file_options(arguments),
        constraints=arguments.constraints,
        oracle=PairPrompt(arguments.ask),
        max_queries=arguments.ask,
        plot=arguments.plot,
        stream=arguments.stream,
        resume=arguments.resume,
        seed=arguments.seed,
        verbose=True,
    )
    # Without -o, the rows are on standard output.
    _print_summary(summary, print_result if arguments.output else print_message)


def _print_summary(summary: ClusterSummary, print_line: Callable[[str], None]) -> None:
    if summary.n_sampled < summary.n_rows:
        print_line(f"In a sample of {summary.n_sampled:,} of the {summary.n_rows:,} rows:")
    print_line("cluster     rows  top terms")
    for cluster, (size, terms) in enumerate(zip(summary.sizes, summary.top_terms, strict=True)):
        description = ", ".join(terms) if size else "(there are too few distinct texts)"
        print_line(f"{cluster:7} {size:8,}  {description}")
    if n_unassigned := summary.n_sampled - sum(summary.sizes):
        print_line(f"   none {n_unassigned:8,}  (no words, or none that another row has)")
