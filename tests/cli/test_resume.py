"""Tests that `--resume` after an interruption gives the output of an uninterrupted run."""

import errno
import os
import random
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from clfast._batch.checkpoint import Checkpoint, get_checkpoint_directory
from tests.cli.files import TEXTS, read_csv, write_jsonl

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("small_blocks", "trained_model")]
ROWS = [{"id": row, "text": TEXTS[row % 90]} for row in range(300)]
#: The exit status after `Popen.kill`.
KILLED_STATUS = 1 if sys.platform == "win32" else -9


def start_process(command, setup=""):
    """Start `command` in a subprocess with small batches and no minimum checkpoint interval."""
    script = f"""
import sys
from clfast._batch import checkpoint
from clfast._tables import chunking
from clfast.cli import main
chunking.BLOCK_BYTES = 4000
checkpoint.CHECKPOINT_SECONDS = 0
{setup}
sys.exit(main())
"""
    return subprocess.Popen(
        [sys.executable, "-c", script, *command.split()], stderr=subprocess.PIPE
    )


def parse_resumed_row_count(message):
    match = re.search(r"Resuming after ([\d,]+) rows", message)
    return int(match[1].replace(",", "")) if match else 0


@pytest.fixture
def run_interrupted(run_cli, monkeypatch):
    """Return a function that runs a command and injects `error` after 10 batches."""
    write_jsonl("in.jsonl", ROWS)
    append_batch = Checkpoint.append_batch

    def run_interrupted(command, error=None, status=2):
        def append_or_raise(checkpoint, *arguments):
            if checkpoint.progress.n_batches == 10:
                raise error or OSError(errno.EIO, "Input/output error")
            append_batch(checkpoint, *arguments)

        with monkeypatch.context() as patch:
            patch.setattr(Checkpoint, "append_batch", append_or_raise)
            assert "rows are kept for --resume" in run_cli(command, status=status).err

    return run_interrupted


@pytest.mark.parametrize(("name", "n_kills"), [("out.jsonl.gz", 20), ("out.parquet", 8)])
def test_resume_after_kills_at_random_times(run_cli, name, n_kills):
    rows = [{"id": row, "text": TEXTS[row % 90]} if row % 999 else {} for row in range(1, 20_000)]
    write_jsonl("in.jsonl", rows)
    command = f"predict model in.jsonl -o {name} --bad-rows bad.csv --resume"
    output = Path(name)
    rng = random.Random(0)
    resumed_row_counts = []
    journal = get_checkpoint_directory(output) / "journal.json"
    with start_process(command) as process:
        while not get_checkpoint_directory(output).exists() and process.poll() is None:
            time.sleep(0.001)
        start_time = time.monotonic()
        process.communicate()
    duration = time.monotonic() - start_time
    expected = output.read_bytes()
    expected_bad_rows = read_csv("bad.csv")
    assert len(expected_bad_rows) == 20
    while n_kills:
        output.write_bytes(b"previous output")
        Path("bad.csv").unlink()
        while output.read_bytes() == b"previous output":
            with start_process(command) as process:
                # The first line on stderr is printed when processing starts.
                first_line = process.stderr.readline().decode()
                resumed_row_counts.append(parse_resumed_row_count(first_line))
                # Alternate kills wait for a checkpoint, so that a slow disk still tests resumption.
                while n_kills % 2 and not journal.exists() and process.poll() is None:
                    time.sleep(0.001)
                if n_kills:
                    time.sleep(rng.uniform(0, duration / 4))
                    process.kill()
                process.communicate()
            assert process.returncode in (0, KILLED_STATUS)
            n_kills -= process.returncode == KILLED_STATUS
        assert (output.read_bytes(), read_csv("bad.csv")) == (expected, expected_bad_rows)
    assert max(resumed_row_counts) > 0


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no RLIMIT_FSIZE")
@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_resume_after_disk_full_error(run_cli, name):
    write_jsonl("in.jsonl", ROWS * 5)
    Path(name).write_text("previous output")
    command = f"predict model in.jsonl -o {name}"
    file_size_limits = (50_000, 50_000)
    setup = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, {file_size_limits})"
    with start_process(command, setup) as process:
        message = process.communicate()[1].decode()
    assert re.fullmatch(f"clfast: error: {name}: File too large. The first .* --resume\n", message)
    assert (process.returncode, Path(name).read_text()) == (2, "previous output")
    with start_process(f"{command} --resume") as process:
        assert parse_resumed_row_count(process.communicate()[1].decode()) > 100
    run_cli(f"predict model in.jsonl -o expected.{name}")
    assert Path(name).read_bytes() == Path(f"expected.{name}").read_bytes()
    assert not get_checkpoint_directory(Path(name)).exists()


def test_resume_with_bad_rows_option_after_malformed_row(run_cli):
    write_jsonl("in.jsonl", [*ROWS[:200], 7, *ROWS[200:]])
    assert "line 201" in run_cli("predict model in.jsonl -o out.csv", status=2).err
    assert not Path("out.csv").exists()
    stderr = run_cli("predict model in.jsonl -o out.csv --resume --bad-rows bad").err
    assert 190 < parse_resumed_row_count(stderr) <= 200
    assert [row["id"] for row in read_csv("out.csv")] == list(map(str, range(300)))


@pytest.mark.parametrize("command", ["predict model", "cluster --stream -k 3"])
def test_resume_after_keyboard_interrupt(run_cli, run_interrupted, command):
    run_interrupted(f"{command} test.csv in.jsonl -o out.tsv", KeyboardInterrupt(), status=130)
    stderr = run_cli(f"{command} test.csv in.jsonl -o out.tsv --resume").err
    assert parse_resumed_row_count(stderr) > 0
    run_cli(f"{command} test.csv in.jsonl -o expected.tsv")
    assert Path("out.tsv").read_bytes() == Path("expected.tsv").read_bytes()


@pytest.mark.parametrize(
    ("change", "description"),
    [
        ("model", "the model"),
        ("longer", "the input"),
        ("same size and mtime", "the input"),
        ("test.csv", "the list of inputs"),
        ("--text id", "--text, --format or --encoding"),
    ],
)
def test_resume_is_rejected_after_model_input_or_options_change(
    run_cli, run_interrupted, change, description
):
    command = "predict model in.jsonl -o out.jsonl"
    run_interrupted(command)
    original_stat = Path("in.jsonl").stat()
    if change == "model":
        run_cli("train test.csv -o model")
    elif change in ("longer", "same size and mtime"):
        write_jsonl("in.jsonl", ROWS * 2 if change == "longer" else [ROWS[1], ROWS[0], *ROWS[2:]])
        os.utime("in.jsonl", ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    else:
        command = command.replace("-o", f"{change} -o")
    for _ in range(2):
        assert f"{description} has changed" in run_cli(f"{command} --resume", status=2).err
    run_cli(command)
    assert Path("out.jsonl").read_text("utf-8") == run_cli(command.removesuffix("-o out.jsonl")).out


@pytest.mark.parametrize("name", ["rows", "journal.json"])
def test_truncated_checkpoint_is_discarded(run_cli, run_interrupted, name):
    run_interrupted("predict model in.jsonl -o out.jsonl")
    os.truncate(get_checkpoint_directory(Path("out.jsonl")) / name, 20)
    assert (
        "There is no checkpoint to resume"
        in run_cli("predict model in.jsonl -o out.jsonl --resume").err
    )
    assert Path("out.jsonl").read_text("utf-8") == run_cli("predict model in.jsonl").out


def test_concurrent_run_with_same_output_is_rejected(run_cli):
    with Checkpoint(Path("out.csv"), {}, resume=False):
        stderr = run_cli("predict model test.csv -o out.csv", status=2).err
        assert "another process is writing" in stderr


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no POSIX permission bits")
def test_output_permissions_are_preserved(run_cli):
    Path("out.csv").touch(0o600)
    run_cli("predict model test.csv -o out.csv")
    assert Path("out.csv").stat().st_mode & 0o777 == 0o600
