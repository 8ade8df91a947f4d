"""Tests of `clfast train`, `evaluate`, `predict` and `demo`."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import clfast
from clfast._demo_data import load_docstrings
from clfast.naive_bayes import MultinomialNB
from tests.cli.files import LABELS, TEXTS, parse_jsonl, read_csv, snapshot_directory, write_csv

pytestmark = pytest.mark.usefixtures("trained_model")


def test_train_matches_library_model_and_reports_estimates(run_cli):
    stdout, stderr = run_cli("train train.csv -o other --seed 3 --features words")
    model = clfast.TextClassifier(features="words", random_state=3)
    expected = model.fit(TEXTS, LABELS[:12] + [None] * 78).predict_proba(TEXTS)
    lines = [line for line in stderr.splitlines() if "duplicate" not in line]
    assert (stdout, *lines[:4]) == (
        "",
        "Labels of each class: cats 4, dogs 4, fish 4",
        "Learned 3 classes from 12 labelled and 78 unlabelled rows. Wrote other",
        f"Estimated accuracy on new texts: {model.estimate_}",
        f"Always predicting the most frequent class would give {model.majority_accuracy_:.0%}",
    )
    assert lines[4].startswith("The unlabelled rows ")
    assert f"{100 * model.unlabelled_gain_.gain:+.0f} points" in lines[4]
    assert [line.split() for line in lines[7:]] == [
        [f"{model.class_shares_[label]:.1%}", f"{precision:.0%}", f"{recall:.0%}", label]
        for label, (precision, recall) in model.class_estimates_.items()
    ]
    assert (clfast.load("other").predict_proba(TEXTS) == expected).all()


def test_train_reports_specified_priors_and_truncates_class_list(run_cli):
    stderr = run_cli("train train.csv -o a --share cats=2 --share dogs=1 --share fish=1").err
    assert "(stated)" in stderr
    write_csv("many.csv", text=TEXTS, label=[f"class {index // 2}" for index in range(90)])
    report = run_cli("train many.csv -o b").err.partition(
        "30 of 45 classes with the lowest recall"
    )[2]
    assert report.count("  class ") == 30


def test_evaluate_reports_training_texts(run_cli):
    write_csv("seen.csv", text=TEXTS[:20], label=LABELS[:20])
    stderr = run_cli("evaluate model seen.csv").err
    assert "12 of the 20 texts were labelled training texts" in stderr


def test_probable_label_typo_is_reported(run_cli):
    numbered_labels = ["level 10"] * 3 + ["level 11"]
    write_csv(
        "typo.csv", text=TEXTS, label=[*LABELS[:12], "dog", "birds", *numbered_labels, *[""] * 72]
    )
    hints = [
        line for line in run_cli("train typo.csv -o other").err.splitlines() if "meant" in line
    ]
    assert hints == ["'dog' labels only 1 row(s). If 'dogs' was meant, correct it and retrain."]


def test_utf16_spreadsheet_export_is_detected_as_tsv(run_cli):
    Path("new.txt").write_text(f"url\tText\nx\t{TEXTS[0]}\n", "utf-16")
    command = "predict model new.txt --encoding utf-16"
    assert len(run_cli(command).out.splitlines()) == 1
    assert len(run_cli(f"{command} --format tsv").out.splitlines()) == 1
    assert len(run_cli(f"{command} --format txt").out.splitlines()) == 2


def test_evaluate_scores_only_labelled_rows(run_cli):
    write_csv(
        "few.csv",
        text=["cat purr", "dog bark", "dog bone", "x"],
        label=["cats", "cats", "dogs", ""],
    )
    report = json.loads(run_cli("evaluate model few.csv --json").out)
    assert (report["rows"], report["accuracy"]) == (3, pytest.approx(2 / 3))
    assert report["macro_f1"] == pytest.approx(2 / 3)
    assert report["per_class"]["dogs"] == pytest.approx(
        {"precision": 0.5, "recall": 1, "f1": 2 / 3, "support": 1}
    )
    assert "accuracy  66.7% on 3 labelled rows" in run_cli("evaluate model few.csv").out


def test_predict_preserves_input_rows_in_every_format(run_cli):
    stdout_rows = parse_jsonl(run_cli("predict model test.csv").out)
    assert [list(row.values())[:3] for row in stdout_rows] == [
        [*row.values()] for row in read_csv("test.csv")
    ]
    assert [row["predicted"] for row in stdout_rows] == LABELS
    assert all(1 / 3 < row["confidence"] <= 1 for row in stdout_rows)
    assert run_cli("predict model test.csv -o out.parquet").out == ""
    assert pq.read_table("out.parquet").to_pylist() == stdout_rows
    run_cli("predict model test.csv -o out.csv")
    assert read_csv("out.csv") == [
        {name: str(value) for name, value in row.items()} for row in stdout_rows
    ]


def test_multiple_inputs_are_concatenated_in_order(run_cli):
    Path("second.jsonl").write_text('{"Text": "dog bark", "year": 2020}\n')
    run_cli("predict model test.csv second.jsonl -o out.csv")
    rows = read_csv("out.csv")
    assert list(rows[0]) == ["id", "text", "label", "year", "predicted", "confidence"]
    assert [row["text"] for row in rows] == [*TEXTS, "dog bark"]


def test_json_and_parquet_values_pass_through_exactly(run_cli):
    row = '{"text": "cat", "id": 12345678901234567890123, "x": 1.10, "more": {"a": [null]}'
    Path("in.jsonl").write_text(row + "}\n")
    assert run_cli("predict model in.jsonl").out.startswith(row + ', "predicted": "cats"')
    table = pa.table(
        {"text": ["cat"], "at": pa.array([1], "timestamp[ns]"), "n": pa.array([1], "i1")}
    )
    pq.write_table(table, "in.parquet")
    run_cli("predict model in.parquet -o out.parquet")
    assert pq.read_table("out.parquet").select(table.column_names).equals(table)


def test_parquet_output_preserves_pandas_index_and_dtypes(run_cli):
    ids = pd.array([1234567890123456789, None], "Int64")
    frame = pd.DataFrame({"text": ["cat", "dog"], "id": ids}, pd.RangeIndex(100, 102, name="row"))
    frame.to_parquet("in.parquet")
    run_cli("predict model in.parquet -o out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet")[["text", "id"]], frame)


def test_model_stores_column_names_and_integer_labels(run_cli):
    rows = [{"a": "cat", "b": "", "y": -1}, {"a": None, "b": "dog", "y": 1}, {"a": "x"}]
    Path("in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    run_cli("train in.jsonl -o model --text a --text b --label y")
    assert json.loads(run_cli("predict model in.jsonl").out.splitlines()[0])["predicted"] == -1
    write_csv("in.csv", b=["", ""], a=["cat", "dog"], y=[-1.0, 1.0])
    assert json.loads(run_cli("evaluate model in.csv --json").out)["accuracy"] == 1


def test_control_characters_are_escaped_on_stdout(run_cli):
    write_csv("control.csv", text=["cat\x9b2J", "dog"], label=["\x1b[31m[red]", "\u202eb"])
    run_cli("train control.csv -o model")
    for command in (
        "evaluate model control.csv",
        "evaluate model control.csv --json",
        "predict model control.csv",
    ):
        stdout = run_cli(command).out
        assert "[31m[red]" in stdout
        assert not set(stdout) & set("\x1b\x9b\u202e")


def test_progress_bars_are_shown_when_stderr_is_tty(run_cli, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "Finding neighbors" in run_cli("train train.csv -o model").err
    stdout, stderr = run_cli("predict model test.csv")
    assert "Predicting" in stderr
    assert len(parse_jsonl(stdout)) == 90


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train none.csv -o model", "none.csv: "),
        ("train train.csv -o model --text body", "no column 'body'.*--text and --label"),
        ("train train.csv -o model --label text", "both a text and the label"),
        ("train one.csv -o model", "only one class, 'Cats'"),
        ("train header.csv -o model", "has a header but no rows"),
        ("train train.csv -o model --encoding klingon", "--encoding klingon is unknown"),
        ("train train.csv -o model --seed -1", "--seed is -1"),
        ("train train.csv -o train.csv", "it is also an input"),
        ("train train.csv -o test.csv", "extension of a data file"),
        ("train train.csv -o bayes", "read-only"),
        ("train train.csv -o nowhere/model", "the directory nowhere does not exist"),
        ("evaluate model header.csv", "nothing to score"),
        ("evaluate model one.csv", "differs only in case"),
        ("evaluate model test.csv --label id", "has none of the file's labels"),
        ("evaluate train.csv test.csv", "not a clfast model file"),
        ("predict bayes test.csv", "contains a MultinomialNB"),
        ("predict model test.csv -o test.csv", "it is also an input"),
        ("predict model test.csv -o out.doc", "cannot infer the format"),
        ("predict model test.csv none.csv -o train.csv", "none.csv: "),
        ("predict model one.csv", "already has a column 'predicted'"),
        ("demo .", "is not empty"),
    ],
)
def test_invalid_input_prints_single_error_and_modifies_no_file(run_cli, command, message):
    write_csv("one.csv", text=["a"], label=["Cats"], predicted=["x"])
    write_csv("header.csv", text=[], label=[])
    clfast.save(MultinomialNB(), "bayes")
    Path("bayes").chmod(0o444)
    original_files = snapshot_directory()
    stdout, stderr = run_cli(command, status=2)
    assert stdout == ""
    assert re.fullmatch(f"clfast: error: .*{message}.*\n", stderr)
    assert snapshot_directory() == original_files


@pytest.mark.skipif(sys.platform == "win32", reason="Windows reports EINVAL, not EPIPE")
def test_broken_pipe_exits_without_error(run_cli):
    write_csv("many.csv", text=TEXTS * 100)
    command = [sys.executable, "-m", "clfast", "predict", "model", "many.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert b"predicted" in process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_demo_runs_train_evaluate_and_predict_in_new_directory(run_cli):
    Path("clfast-demo").mkdir()
    stdout = run_cli("demo").out
    assert re.findall(r"\$ clfast (\w+)", stdout) == ["train", "evaluate", "predict"]
    supervised_accuracy, semi_supervised_accuracy = map(
        float, re.findall(r"unlabelled rows: +([\d.]+)%", stdout)
    )
    assert min(supervised_accuracy, semi_supervised_accuracy) > 50
    assert len(read_csv("clfast-demo-2/predicted.csv")) == len(read_csv("clfast-demo-2/test.csv"))


def test_demo_texts_do_not_leak_labels():
    rows = load_docstrings()
    assert len(rows) > 500
    for text, label in rows:
        assert ">>>" not in text
        assert label not in re.findall("[a-z]+", text.lower())
