"""Run the named experiments (default: all) and update their results in docs/results.md."""

import argparse
import sys
from pathlib import Path

from benches.command_line import select_names
from benches.datasets import MissingDataError
from benches.experiments import (
    committees,
    encoder,
    ensembles,
    few_labels,
    labelling,
    language,
    methods,
    networks,
    rules,
    streaming,
)
from benches.markdown import DOCS_DIRECTORY, replace_section

#: Each function takes the cache directory and yields Markdown blocks.
EXPERIMENTS = {
    "curve": few_labels.report_learning_curve,
    "few-labels": few_labels.report_accuracy,
    "estimate": few_labels.report_accuracy_estimates,
    "rare-classes": few_labels.report_rare_classes,
    "labelling": labelling.report_active_learning,
    "encoder": encoder.report_encoder,
    "streams": streaming.report_streaming,
    "semi-supervised": methods.report_semi_supervised,
    "transfer": methods.report_transfer,
    "ensembles": ensembles.report_ensembles,
    "committees": committees.report_committees,
    "tagging": language.report_tagging,
    "alignment": language.report_alignment,
    "grammars": language.report_grammars,
    "networks": networks.report_text_networks,
    "pretraining": networks.report_pretraining,
    "rules": rules.report_rule_lists,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches.experiments", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(EXPERIMENTS))
    parser.add_argument("--cache", type=Path, default=DOCS_DIRECTORY.parent / ".results-cache")
    arguments = parser.parse_args()
    for name in select_names(parser, arguments.names, EXPERIMENTS):
        text = "\n\n".join(EXPERIMENTS[name](arguments.cache))
        replace_section(DOCS_DIRECTORY / "results.md", f"make results, {name}", text)
        print(text)


if __name__ == "__main__":
    try:
        main()
    except MissingDataError as error:
        sys.exit(str(error))
