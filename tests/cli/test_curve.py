"""Tests of `clfast curve`."""

import json
from pathlib import Path

import pandas as pd
import pytest

from clfast._utils import optional_dependencies
from clfast.cli import main
from clfast.cli._arguments import METHODS
from tests import synthetic_data
from tests.cli.files import read_csv

FAST_OPTIONS = ["--folds", "3", "--repeats", "1", "--sizes", "6", "50%", "1.0"]


@pytest.fixture(autouse=True)
def rows():
    """Write one table with missing features and labels as ARFF, CSV and JSON Lines."""
    X, y = synthetic_data.make_blobs(63, 2, 2, seed=4)
    rows = [
        [
            f"{sample[0]:.2f}",
            f"{sample[1]:.2f}" if index % 9 else "",
            "uv"[index % 3 % 2],
            "xy"[label] if index < 60 else "",
        ]
        for index, (sample, label) in enumerate(zip(X, y, strict=True))
    ]
    header = "@relation r\n@attribute a real\n@attribute b real\n@attribute c {u,v}\n"
    lines = [",".join(value or "?" for value in row) for row in rows]
    Path("t.arff").write_text(header + "@attribute label {x,y}\n@data\n" + "\n".join(lines))
    Path("t.csv").write_text("a,b,c,label\n" + "\n".join(map(",".join, rows)))
    column_names = ["a", "b", "c", "label"]
    records = [
        {name: value for name, value in zip(column_names, row, strict=True) if value}
        for row in rows
    ]
    Path("t.jsonl").write_text("\n".join(map(json.dumps, records[1:] + records[:1])))
    return rows


def compute_curves(*arguments):
    assert main(["curve", *arguments, "-o", "out.csv", *FAST_OPTIONS]) == 0
    return read_csv("out.csv")


@pytest.mark.slow
def test_default_options(capsys):
    assert main(["curve", "t.arff"]) == 0
    assert Path("t-curve.pdf").read_bytes().startswith(b"%PDF")
    assert len(Path("t-curve.csv").read_text().splitlines()) == 1 + 4 * 8
    stdout, stderr = capsys.readouterr()
    assert stdout.split()[:5] == ["labels", "c45", "bagging", "adaboost", "decorate"]
    assert "2 numeric and 1 nominal" in stderr
    assert "60 of 63 rows have one of 2 labels: ['x', 'y']" in stderr


@pytest.mark.parametrize("name", ["t.arff", "t.jsonl"])
@pytest.mark.slow
def test_every_method_on_tabular_data(name):
    methods = [method for method in METHODS if method not in ("naive-bayes", "text-classifier")]
    results = compute_curves(name, "--methods", ",".join(methods), "--plot", "out.svg")
    assert [row["labels"] for row in results[:3]] == ["6.0", "20.0", "40.0"]
    assert [row["method"] for row in results[2::3] if float(row["accuracy"]) > 0.85] == methods


@pytest.mark.slow
def test_every_method_on_texts():
    texts, labels = synthetic_data.make_topics(90)
    lines = [f"{text},{label}" for text, label in zip(texts, labels, strict=True)]
    Path("texts.csv").write_text("Text,label\n" + "\n".join(lines), encoding="utf-8")
    results = compute_curves("texts.csv", "--methods", *METHODS)
    assert [row["method"] for row in results[2::3] if float(row["accuracy"]) > 0.6] == METHODS
    header = "@relation r\n@attribute body string\n@attribute c {cats,dogs,fish}\n@data\n"
    arff = "\n".join("'" + line.replace(",", "',") for line in lines)
    Path("texts.arff").write_text(header + arff, encoding="utf-8")
    expected = [row for row in results if row["method"] == "svm"]
    assert compute_curves("texts.arff", "--methods", "svm") == expected


def test_spreadsheet_export_gives_same_curves(rows):
    lines = [
        f"{index};" + ";".join(row).replace(".", ",").replace(";;", ";NA;")
        for index, row in enumerate(rows)
    ]
    Path("saved.csv").write_text(
        "\ufeffMy data\r\nid;a;b;c;Class\r\n" + "\r\n".join(lines), "utf-8", newline=""
    )
    actual = compute_curves("saved.csv", "--label", "class", "--ignore", "id")
    assert actual == compute_curves("t.csv")


@pytest.mark.parametrize("name", ["days.csv", "days.parquet"])
def test_dates_are_numeric_and_unnamed_index_is_not_a_feature(name, capsys):
    frame = pd.DataFrame({"day": pd.date_range("2020", periods=60), "label": [0] * 30 + [1] * 30})
    getattr(frame, f"to_{name.removeprefix('days.')}")(name)
    results = compute_curves(name, "--methods", "c45", "svm")
    assert all(float(row["accuracy"]) > 0.9 for row in results[2::3])
    assert "from 1 numeric column" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["t.csv", "--label", "kind"], "no column 'kind'"),
        (["t.arff", "--label", "a"], "continuous"),
        (["t.csv", "--label", "a"], "Is --label the right column?"),
        (["t.csv", "--methods", "text-classifier"], "learns from texts"),
        (["t.csv", "-o", "t.csv"], "also an input"),
        (["t.csv", "--plot", "a.doc"], ".png, .svg or .pdf"),
        (["t.csv", "--sizes", "900"], "a training fold has at most 54 labels"),
        (["t.docx"], "must end in .arff"),
        (["typo.csv"], "line 3: 'a' contains '1.2.3' among numbers"),
    ],
)
def test_invalid_input_prints_error_and_writes_no_output(arguments, message, capsys):
    lines = Path("t.csv").read_text().splitlines()
    Path("typo.csv").write_text("\n".join([*lines[:2], "1.2.3,1,u,x", *lines[2:]]))
    assert main(["curve", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert not list(Path().glob("*-curve.*"))


def test_missing_optional_dependency_is_reported(monkeypatch, capsys):
    monkeypatch.setattr(
        optional_dependencies, "find_spec", lambda name: None if name == "pandas" else name
    )
    assert main(["curve", "t.arff"]) == 2
    assert "needs the pandas extra: pip install pandas" in capsys.readouterr().err
