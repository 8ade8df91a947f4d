"""An oracle that asks "same group?" questions in the terminal."""

import sys
import textwrap
from dataclasses import dataclass

from clfast.cli._terminal import print_message

_PROMPT = "Same group? [y]es, [n]o, [?] don't know, [q]uit: "
_ANSWERS = {"y": True, "yes": True, "n": False, "no": False, "?": None}
_MAX_CHARACTERS = 4000
_MAX_LINES = 8
_LINE_WIDTH = 76


@dataclass
class PairPrompt:
    max_queries: int
    n_queries: int = 0

    def __call__(self, rows: dict[str, str]) -> bool | None:
        self.n_queries += 1
        print_message("")
        print_message(f"Question {self.n_queries} of {self.max_queries}")
        for row_id, text in rows.items():
            print_message(f"  Row {row_id}:")
            excerpt = " ".join(text[:_MAX_CHARACTERS].split())
            for line in textwrap.wrap(excerpt, _LINE_WIDTH, max_lines=_MAX_LINES):
                print_message(f"    {line}")
        while True:
            print(_PROMPT, end="", file=sys.stderr, flush=True)
            reply = ((sys.stdin and sys.stdin.readline()) or "q").strip().lower()
            if reply in ("q", "quit"):
                raise StopIteration
            if reply in _ANSWERS:
                return _ANSWERS[reply]
