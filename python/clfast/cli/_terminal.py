"""Terminal output, with control characters escaped."""

import sys
from collections.abc import Mapping

from clfast._utils.escape import escape_control_characters
from clfast._workflows.reporter import Reporter

REPORTER = Reporter(verbose=True)
print_message = REPORTER.log


def print_result(line: str) -> None:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    escaped = escape_control_characters(line).encode(encoding, "backslashreplace")
    print(escaped.decode(encoding), flush=True)


def print_class_metrics(
    metrics: Mapping[str, Mapping[str, object]], unit: str, heading: str
) -> None:
    """Print the precision, recall, F1 and support of each class. `unit` names the support."""
    print_result("")
    # The class comes last, where its script and length cannot misalign the numbers.
    print_result(f"precision  recall      F1 {unit:>8}  {heading}")
    for name, scores in metrics.items():
        numbers = "{precision:9.1%} {recall:7.1%} {f1:7.1%} {support:8,}".format_map(scores)
        print_result(f"{numbers}  {name}")
