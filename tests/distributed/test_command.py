import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import clfast
from clfast._batch.checkpoint import Checkpoint
from clfast._tables import chunking
from clfast.cli import main
from clfast.distributed import _client
from tests.synthetic_data import make_topics

pytestmark = pytest.mark.slow

COMMAND = ["predict", "model", "rows.jsonl", "-o", "out.jsonl"]


@pytest.fixture
def expected(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts, labels = make_topics(600)
    clfast.save(clfast.TextClassifier(calibrate=False).fit(texts, labels), "model")
    Path("rows.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in texts))
    assert main([*COMMAND[:-1], "alone.jsonl"]) == 0
    return Path("alone.jsonl").read_bytes()


def test_prediction_survives_worker_failure(disposable_client, expected, monkeypatch):
    pids = disposable_client.run(os.getpid)
    add = Checkpoint.append_batch

    def add_and_kill(checkpoint, *arguments):
        if checkpoint.progress.n_batches == 5:
            psutil.Process(pids.popitem()[1]).kill()
        add(checkpoint, *arguments)

    monkeypatch.setattr(chunking, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(Checkpoint, "append_batch", add_and_kill)
    assert main([*COMMAND, "--scheduler", disposable_client.scheduler.address]) == 0
    assert (Path("out.jsonl").read_bytes(), len(pids)) == (expected, 1)


def test_local_cluster_starts_and_stops_silently(expected):
    command = [sys.executable, "-m", "clfast", *COMMAND, "--scheduler", "local"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "Wrote 600 rows to out.jsonl\n")
    assert Path("out.jsonl").read_bytes() == expected


def test_invalid_address_or_missing_extra_gives_one_error(expected, capsys, monkeypatch):
    assert main([*COMMAND, "--scheduler", "nonsense://"]) == 2
    assert "cannot use the scheduler at nonsense://" in capsys.readouterr().err
    monkeypatch.setattr("clfast._utils.optional_dependencies.find_spec", lambda _: None)
    assert main([*COMMAND, "--scheduler", "local"]) == 2
    assert "--scheduler needs the dask extra" in capsys.readouterr().err


def test_worker_version_mismatch_is_rejected():
    with pytest.raises(ValueError, match="match them"):
        _client._unpickle_function(b"", "0.0.1")
