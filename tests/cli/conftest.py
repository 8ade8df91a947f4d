import pytest

from clfast._tables import chunking
from clfast.cli import main
from tests.cli.files import LABELS, TEXTS, write_csv


@pytest.fixture(autouse=True)
def _temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_cli(capsys):
    """Return a function that runs a command, checks its exit status and returns its output."""

    def run_command(command, *, status=0):
        actual_status = main(command.split())
        captured = capsys.readouterr()
        assert actual_status == status, captured.err
        return captured

    return run_command


@pytest.fixture
def trained_model(run_cli):
    """Write `train.csv` (12 of 90 rows labelled), `test.csv` and the trained model `model`."""
    write_csv("train.csv", text=TEXTS, label=LABELS[:12] + [""] * 78)
    write_csv("test.csv", id=[f"{row:03}" for row in range(90)], text=TEXTS, label=LABELS)
    run_cli("train train.csv -o model")


@pytest.fixture
def small_blocks(monkeypatch):
    """Reduce `BLOCK_BYTES`, so that each batch contains only a few rows."""
    monkeypatch.setattr(chunking, "BLOCK_BYTES", 300)
