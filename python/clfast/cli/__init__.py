"""The `clfast` command. It only parses, calls and prints.

scikit-learn takes over a second to import, so a command that checks limits imports its estimators
after it has read its input.
"""

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from clfast._utils.escape import escape_control_characters
from clfast._utils.optional_dependencies import MissingExtraError
from clfast.cli._arguments import build_parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    parser = build_parser()
    arguments, extras = parser.parse_known_args(argv)
    # argparse leaves positional arguments unparsed if they are interleaved with options.
    are_files = not any(word[:1] == "-" != word for word in extras)
    if are_files and hasattr(arguments, "files"):
        arguments.files += map(Path, extras)
    elif are_files and len(extras) == 1 and getattr(arguments, "target", "") is None:
        arguments.target = Path(extras[0])
    elif extras:
        parser.error(f"unrecognized arguments: {' '.join(extras)}")
    if arguments.command is None:
        parser.print_help()
        return 0
    try:
        # Imported only now, so that --help needs neither NumPy nor scikit-learn.
        import_module(f"clfast.cli._{arguments.command}").run(arguments)
        print(end="", flush=True)
    except BrokenPipeError:
        # Python flushes standard output once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt as interruption:
        for note in getattr(interruption, "__notes__", []):
            print(note, file=sys.stderr)
        return 130
    except (MemoryError, MissingExtraError, OSError, ValueError) as error:
        message = ". ".join([_format_error(error), *getattr(error, "__notes__", [])])
        print(f"clfast: error: {escape_control_characters(message)}", file=sys.stderr)
        return 2
    return 0


def _format_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    return "there is not enough memory for this" if isinstance(error, MemoryError) else str(error)
