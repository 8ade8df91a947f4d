"""Status messages and progress bars of a workflow."""

import sys
from dataclasses import dataclass

from clfast._utils.escape import escape_control_characters


@dataclass(frozen=True)
class Reporter:
    """Writes to standard error if `verbose` is set, which leaves standard output to results."""

    verbose: bool

    @property
    def shows_progress(self) -> bool:
        """Progress bars would clutter a log file, so they need a terminal."""
        return self.verbose and sys.stderr.isatty()

    def log(self, message: str) -> None:
        if self.verbose:
            print(escape_control_characters(message), file=sys.stderr)
