"""Tests of `clfast annotate` in a pseudoterminal."""

import os
import re
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import clfast
from tests.cli.files import read_csv, write_csv
from tests.synthetic_data import make_topics

pytestmark = pytest.mark.slow

pty = pytest.importorskip("pty")
termios = pytest.importorskip("termios")
TEXTS, LABELS = make_topics(120)
TRUE_LABELS = dict(zip(TEXTS, LABELS, strict=True))
TIMEOUT_SECONDS = 60


class Terminal:
    """A `clfast annotate` process attached to a pseudoterminal."""

    def __init__(self):
        self.master_fd, self.slave_fd = pty.openpty()
        command = [sys.executable, "-m", "clfast", "annotate", "rows.csv"]
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], self.slave_fd)
        self.process = subprocess.Popen(command, env=os.environ | {"COLUMNS": "100"}, **streams)
        self.send_keys("")

    def send_keys(self, keys, until="[q]uit\r\n"):
        """Send `keys`, then read into `output` until it contains `until`."""
        os.write(self.master_fd, keys.encode())
        output = b""
        while until.encode() not in output:
            assert select.select([self.master_fd], [], [], TIMEOUT_SECONDS)[0], output
            output += os.read(self.master_fd, 65536)
        self.output = output.decode()

    @property
    def current_text(self):
        return re.search(r"^  (.*)\r$", self.output, re.M)[1]

    def enter_true_label(self):
        label = TRUE_LABELS[self.current_text]
        match = re.search(rf"^\[(\d)\] {label}", self.output, re.M)
        self.send_keys(match[1] if match else f"n{label}\r")


def read_saved_labels():
    return [(row["text"], row["label"]) for row in read_csv("rows-labels.csv")]


@pytest.fixture
def start_terminal():
    terminals = []

    def start_terminal(texts=TEXTS):
        write_csv("rows.csv", text=texts)
        terminals.append(Terminal())
        return terminals[-1]

    yield start_terminal
    for terminal in terminals:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.master_fd)
        os.close(terminal.slave_fd)


def test_labels_are_saved_immediately_and_killed_session_resumes(start_terminal, run_cli):
    terminal = start_terminal()
    queried_texts = []
    original_bytes = Path("rows.csv").read_bytes()
    for query_index in range(45):
        if query_index == 7:
            terminal.process.kill()
            key_bindings = set(re.findall(r"\[\d\] \w+", terminal.output))
            terminal = start_terminal()
            assert set(re.findall(r"\[\d\] \w+", terminal.output)) == key_bindings
            assert "7 labelled" in terminal.output
        queried_texts.append(terminal.current_text)
        terminal.enter_true_label()
        assert read_saved_labels() == [(text, TRUE_LABELS[text]) for text in queried_texts]
    assert len(set(queried_texts)) == 45
    assert re.search(r"\[\d\] (\w+)", terminal.output)[1] == TRUE_LABELS[terminal.current_text]
    while "90% interval" not in terminal.output:
        terminal.enter_true_label()
    terminal.send_keys("q", until="-o model.clfast")
    assert terminal.process.wait(TIMEOUT_SECONDS) == 0
    assert Path("rows.csv").read_bytes() == original_bytes
    run_cli("train rows.csv --labels rows-labels.csv -o model")
    assert clfast.load("model").score(TEXTS, LABELS) > 0.95


def test_skip_undo_and_unbound_keys(start_terminal):
    terminal = start_terminal()
    first_text = terminal.current_text
    terminal.send_keys("x1u\x1b[200~s\x1b[201~\x1b[Anoops\x7f\x7f\x7f\x7f=ẹja\r")
    second_text = terminal.current_text
    terminal.send_keys("\x1b[1;5As")
    assert read_saved_labels() == [(first_text, "'=ẹja"), (second_text, "")]
    terminal.send_keys("u")
    assert (terminal.current_text, read_saved_labels()) == (second_text, [(first_text, "'=ẹja")])
    terminal.send_keys("u")
    assert (terminal.current_text, read_saved_labels()) == (first_text, [])
    assert "ẹja" not in terminal.output.partition(first_text)[2]
    terminal.process.send_signal(signal.SIGINT)
    assert terminal.process.wait(TIMEOUT_SECONDS) == 130
    assert termios.tcgetattr(terminal.slave_fd)[3] & termios.ECHO


def test_labels_are_paginated_and_typed_label_matches_case_insensitively(start_terminal):
    terminal = start_terminal()
    for number in range(11):
        terminal.send_keys(f"nkind {number}\r")
    first_page = set(re.findall(r"\] (kind \d+)", terminal.output))
    terminal.send_keys("m")
    second_page = re.findall(r"\] (kind \d+)", terminal.output)
    assert (len(first_page), len(first_page | set(second_page))) == (9, 11)
    terminal.send_keys("2")
    terminal.send_keys("nKIND 3\r")
    assert [label for _, label in read_saved_labels()[-2:]] == [second_page[1], "kind 3"]


def test_control_characters_are_escaped_and_end_of_input_is_reported(start_terminal):
    terminal = start_terminal(["\x1b]0;title\x07 one"])
    assert terminal.current_text == r"\x1b]0;title\x07 one"
    terminal.send_keys("s", until="No text is left")
    assert terminal.process.wait(TIMEOUT_SECONDS) == 0


def test_long_text_is_paginated(start_terminal):
    terminal = start_terminal([" ".join(f"word{number}" for number in range(400))])
    assert "word399" not in terminal.output
    full_output = terminal.output
    while "[r]ead on" in terminal.output:
        terminal.send_keys("r")
        full_output += terminal.output
    assert re.findall(r"word(\d+)", full_output) == list(map(str, range(400)))
