"""Tests of small inputs on which a naive reader takes quadratic or unbounded time or memory."""

import json
from compression import zstd
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from clfast import _core
from clfast._tables.input_source import InputSource
from clfast._tables.read import read_batches
from clfast._tables.readers import json_lines
from tests.cli.files import LABELS, TEXTS, read_csv, write_jsonl

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("trained_model")]
N_ROWS = 10_000


@pytest.fixture
def built_columns(monkeypatch):
    """Return a list that gains one entry for each JSON column that is materialized."""
    calls = []
    build_cells = json_lines._build_cells
    monkeypatch.setattr(
        json_lines, "_build_cells", lambda *arguments: calls.append(1) or build_cells(*arguments)
    )
    return calls


def write_rows_with_unique_keys():
    rows = [{"text": f"{TEXTS[row % 90]} {row}", f"user{row}": 1} for row in range(N_ROWS)]
    for row in range(12):
        rows[row]["label"] = LABELS[row]
    write_jsonl("rows.jsonl", rows)


@pytest.mark.parametrize("command", ["train -o other --features words", "suggest -o sheet.csv"])
def test_unused_json_columns_are_never_built(run_cli, built_columns, command):
    write_rows_with_unique_keys()
    run_cli(f"{command} rows.jsonl")
    assert 0 < len(built_columns) < 100


def test_label_file_has_only_keys_of_selected_rows(run_cli):
    write_rows_with_unique_keys()
    run_cli("suggest rows.jsonl -n 3 -o sheet.csv")
    assert sum(name.startswith("user") for name in read_csv("sheet.csv")[0]) == 3


@pytest.mark.parametrize("command", ["predict model", "cluster -k 2"])
def test_unique_keys_are_rejected_for_columnar_output(run_cli, command):
    write_rows_with_unique_keys()
    assert "name a .jsonl output" in run_cli(f"{command} rows.jsonl -o out.parquet", status=2).err
    assert f"Wrote {N_ROWS:,} rows" in run_cli(f"{command} rows.jsonl -o out.jsonl").err


def test_objects_with_unique_keys_are_serialized_as_strings(run_cli):
    votes = [{f"user{row}": 1} for row in range(N_ROWS)]
    write_jsonl("rows.jsonl", [{"text": "cat", "votes": vote, "box": {"x": 1}} for vote in votes])
    run_cli("predict model rows.jsonl -o out.parquet")
    table = pq.read_table("out.parquet")
    assert list(map(json.loads, table["votes"].to_pylist())) == votes
    assert table["box"].type == pa.struct({"x": pa.int64()})


@pytest.mark.parametrize("store_schema", [True, False])
def test_repeated_dictionary_values_are_decoded_in_bounded_batches(run_cli, store_schema):
    long_text = "cat " * (1 << 18)
    indices = pa.array([0] * 100 + [1] * 400, pa.int32())
    texts = pa.DictionaryArray.from_arrays(indices, ["dog", long_text])
    table = pa.table({"text": texts, "label": ["a", "b"] * 250})
    options = {"store_schema": store_schema, "dictionary_pagesize_limit": 1 << 22}
    pq.write_table(table, "rows.parquet", **options)
    batches = read_batches(InputSource.from_path(Path("rows.parquet")), ["text"])
    sizes = [batch.table.get_arrow_texts(["text"]).nbytes for batch in batches]
    assert sum(sizes) > 400 * len(long_text)
    assert max(sizes) <= 4 * len(long_text)
    error = run_cli("train rows.parquet -o other", status=2).err
    assert "expands to over 256 MiB" in error
    assert "--stream" in error


def test_curve_rejects_line_longer_than_max_row_bytes(run_cli):
    Path("rows.csv.zst").write_bytes(
        zstd.compress(b"text,label\n") + zstd.compress(b"x" * _core.MAX_ROW_BYTES) * 128
    )
    assert "over the limit of 64 MiB" in run_cli("curve rows.csv.zst", status=2).err
