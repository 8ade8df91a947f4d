"""Tests of output locks, Windows file-sharing semantics and write failures."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from clfast._utils.file_lock import lock_output
from tests.cli.files import read_csv

pytestmark = pytest.mark.usefixtures("trained_model")
LOCK_HOLDER_SCRIPT = """
import sys
from pathlib import Path
from clfast._utils.file_lock import lock_output
with lock_output(Path(sys.argv[1])):
    print("locked", flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize(
    "command",
    [
        "annotate train.csv -o out.csv",
        "predict model test.csv -o out.csv",
        "cluster test.csv -k 2 --ask 1 --constraints out.csv",
    ],
)
def test_second_writer_is_rejected(run_cli, command):
    with lock_output(Path("out.csv")):
        assert "another process is writing out.csv" in run_cli(command, status=2).err
    assert sorted(path.name for path in Path().iterdir()) == ["model", "test.csv", "train.csv"]


def test_lock_is_released_when_holder_is_killed(run_cli):
    command = [sys.executable, "-c", LOCK_HOLDER_SCRIPT, "out.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline().strip() == b"locked"
        assert "another process" in run_cli("predict model test.csv -o out.csv", status=2).err
        holder.kill()
    run_cli("predict model test.csv -o out.csv")
    assert not Path(".out.csv.lock").exists()


@pytest.fixture
def windows_file_sharing(monkeypatch):
    """Raise `PermissionError` on renaming, replacing or deleting an open file, as Windows does."""
    if sys.platform != "linux":
        pytest.skip("the open files are listed through /proc")

    def check_closed(*paths):
        open_files = [Path(os.path.realpath(fd)) for fd in Path("/proc/self/fd").iterdir()]
        for path in paths:
            if any(file.is_relative_to(Path(path).resolve()) for file in open_files):
                raise PermissionError(errno.EACCES, "The file is in use", str(path))

    def patch_function(module, name, n_paths):
        original = getattr(module, name)

        def call_if_closed(*arguments, **options):
            check_closed(*arguments[:n_paths])
            return original(*arguments, **options)

        monkeypatch.setattr(module, name, call_if_closed)

    patch_function(os, "replace", 2)
    patch_function(shutil, "rmtree", 1)


@pytest.mark.usefixtures("windows_file_sharing")
@pytest.mark.parametrize("output", ["out.csv", "out.jsonl.gz", "out.parquet"])
def test_predict_succeeds_with_windows_file_sharing(run_cli, output):
    for _ in range(2):
        assert "Wrote 90 rows" in run_cli(f"predict model test.csv -o {output}").err
    assert not list(Path().glob(".*"))


@pytest.mark.usefixtures("windows_file_sharing")
def test_output_open_in_another_program_can_be_resumed(run_cli):
    with Path("out.csv").open("wb"):
        error = run_cli("predict model test.csv -o out.csv", status=2).err
    assert "out.csv: The file is in use. The first 90 rows are kept" in error
    assert "after 90 rows" in run_cli("predict model test.csv -o out.csv --resume").err
    assert len(read_csv("out.csv")) == 90


@pytest.mark.parametrize("output", ["sheet.xlsx", "sheet.csv"])
@pytest.mark.slow
def test_label_file_write_failure_prints_single_error(run_cli, output):
    pytest.importorskip("resource")
    program = (
        "import resource, sys; from clfast.cli import main;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200)); sys.exit(main())"
    )
    command = [sys.executable, "-B", "-c", program, "suggest", "train.csv", "-o", output]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (2, f"clfast: error: {output}: File too large\n")
    assert not Path(output).exists()
