"""Reading of Parquet files from pandas, polars and Spark."""

import csv
import datetime
import subprocess
import sys

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import clfast
from clfast._tables.read import read_table
from clfast._tables.write import write_table
from clfast.cli import main
from tests.synthetic_data import make_topics


def convert_to_csv(path):
    output = path.with_suffix(".csv")
    write_table(read_table(path, []), output)
    with output.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (datetime.datetime(9999, 12, 31), "9999-12-31 00:00:00.000000"),
        (datetime.datetime(1, 1, 1), "0001-01-01 00:00:00.000000"),
        (pd.Timestamp("2020-01-01 00:00:00.123456789"), "2020-01-01 00:00:00.123456789"),
    ],
)
def test_int96_timestamps_are_read_exactly(tmp_path, value, expected):
    table = pa.table(
        {"time": [value, None]}, pa.schema({"time": pa.timestamp(getattr(value, "unit", "us"))})
    )
    path = tmp_path / "rows.parquet"
    pq.write_table(table, path, use_deprecated_int96_timestamps=True)
    assert [row["time"] for row in convert_to_csv(path)] == [expected, ""]


def make_frame():
    frequencies = ["Y", "Q-MAR", "M", "2M", "W", "W-WED", "D", "h", "min", "s", "ms"]
    columns = {name: pd.period_range("1969-11-05", periods=3, freq=name) for name in frequencies}
    columns["interval"] = pd.interval_range(0, 3, closed="left")
    return pd.DataFrame(columns, pd.RangeIndex(100, 103, name="id")).assign(text=["a", "b", "c"])


def test_pandas_types_are_written_as_pandas_prints_them(tmp_path):
    frame = make_frame()
    path = tmp_path / "rows.parquet"
    frame.to_parquet(path)
    assert convert_to_csv(path) == frame.reset_index().map(str).to_dict("records")


@pytest.mark.slow
def test_pandas_types_round_trip_without_importing_pandas(tmp_path):
    frame = make_frame()
    frame.to_parquet(tmp_path / "rows.parquet")
    clfast.save(clfast.TextClassifier().fit(*make_topics()), tmp_path / "model")
    for output in "out.parquet", "out.csv":
        command = [sys.executable, "-m", "clfast", "predict", "model", "rows.parquet", "-o", output]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet")[list(frame)], frame)
    assert pd.read_csv(tmp_path / "out.csv")["M"].tolist() == ["1969-11", "1969-12", "1970-01"]


@pytest.mark.parametrize(
    "command", ["suggest -o sheet.xlsx", "train --stream -o model", "cluster -k 2 --stream"]
)
def test_string_views_are_read(tmp_path, monkeypatch, capsys, command):
    texts, labels = make_topics(30)
    view_type = pa.string_view()
    types = {"text": view_type, "label": view_type, "tags": pa.large_list(view_type)}
    columns = {"text": texts, "label": labels[:6] + [None] * 24, "tags": [["a"]] * 30}
    monkeypatch.chdir(tmp_path)
    pq.write_table(pa.table(columns, pa.schema(types)), "rows.parquet")
    assert main([*command.split(), "rows.parquet"]) == 0, capsys.readouterr().err
    assert (
        read_table(tmp_path / "rows.parquet", ["text"]).take_rows([1]).get_texts(["text"])
        == texts[1:2]
    )


def test_allocation_failure_raises_memory_error(tmp_path, monkeypatch):
    def raise_memory_error(*_, **__):
        raise pa.ArrowMemoryError("malloc failed")

    path = tmp_path / "rows.parquet"
    pq.write_table(pa.table({"text": ["a"]}), path)
    monkeypatch.setattr(pq.ParquetFile, "iter_batches", raise_memory_error)
    with pytest.raises(MemoryError):
        read_table(path, ["text"])
