"""Unbuffered keyboard input."""

import codecs
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from clfast._utils.escape import escape_control_characters

ESCAPE = "\x1b"
#: An arrow or a function key sends an escape sequence, whose digits must not be read as answers.
_KEY_PATTERN = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|O.|.)?|.", re.S)


@contextmanager
def open_keyboard() -> Iterator[Iterator[str]]:
    """Yield an iterator of keys, which stops at the end of input or at Ctrl-D."""
    if sys.stdin is None or not sys.stdin.isatty() or sys.platform == "win32":
        raise ValueError("annotate needs a Unix terminal; use suggest to label in a spreadsheet")
    import termios
    import tty

    terminal = sys.stdin.fileno()
    saved_attributes = termios.tcgetattr(terminal)
    try:
        tty.setcbreak(terminal)
        # Enable bracketed paste mode.
        print("\x1b[?2004h", end="", file=sys.stderr, flush=True)
        yield _read_keys(terminal)
    finally:
        print("\x1b[?2004l", end="", file=sys.stderr, flush=True)
        termios.tcsetattr(terminal, termios.TCSAFLUSH, saved_attributes)


def _read_keys(terminal: int) -> Iterator[str]:
    chunks = iter(lambda: os.read(terminal, 4096), b"")
    pasted: list[str] | None = None
    for text in codecs.iterdecode(chunks, sys.stdin.encoding, "replace"):
        for key in _KEY_PATTERN.findall(text):
            if key == "\x04":
                return
            if key == "\x1b[200~":
                pasted = []
            elif pasted is None:
                yield key
            elif key == "\x1b[201~":
                # Yield the pasted text as one key event. With the trailing space, it can be
                # part of a label but never matches an answer key.
                yield " ".join("".join(pasted).split()) + " "
                pasted = None
            else:
                pasted.append(key)


def read_line(keys: Iterator[str], prompt: str) -> str:
    """Return the typed line, or an empty string if Escape cancels it."""
    line = ""
    print(prompt, end="", file=sys.stderr, flush=True)
    for key in keys:
        if key in ("\r", "\n", ESCAPE):
            print(file=sys.stderr)
            return "" if key == ESCAPE else line
        if key in ("\x7f", "\b"):
            line = line[:-1]
            print(f"\r\x1b[K{prompt}{line}", end="", file=sys.stderr, flush=True)
        elif escape_control_characters(key) == key:
            line += key
            print(key, end="", file=sys.stderr, flush=True)
    return ""
