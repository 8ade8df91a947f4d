"""Sample data and file helpers for the command-line tests."""

import csv
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tests.synthetic_data import make_topics

TEXTS, LABELS = make_topics(90)


def write_csv_rows(path, *rows, **dialect):
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, **dialect).writerows(rows)


def write_csv(path, **columns):
    write_csv_rows(path, columns, *zip(*columns.values(), strict=True))


def read_csv(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_jsonl(path, rows):
    Path(path).write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def parse_jsonl(text):
    return [json.loads(line) for line in text.splitlines()]


def write_hugging_face_parquet(path, texts, codes, class_names):
    """Write a Parquet file whose metadata declares the column `label` as a `ClassLabel`."""
    features = {"label": {"names": class_names, "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table({"text": texts, "label": codes}, metadata=metadata), path)


def snapshot_directory():
    """Return the contents of each file in the working directory, keyed by path."""
    return {path: path.read_bytes() for path in Path().iterdir()}
