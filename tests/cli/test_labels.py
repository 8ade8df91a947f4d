"""Tests of label parsing: class names, missing-label markers and annotation tools' exports."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import clfast
from tests.cli.files import (
    LABELS,
    TEXTS,
    parse_jsonl,
    read_csv,
    write_csv,
    write_hugging_face_parquet,
    write_jsonl,
)

pytestmark = pytest.mark.usefixtures("trained_model")
CLASSES = sorted(set(LABELS))
parametrize_streaming = pytest.mark.parametrize("mode", ["", "--stream"])


def assert_trains_reference_model(run_cli, arguments):
    """Check that `arguments` train the same model as `train.csv` (first 12 rows labelled)."""
    assert "from 12 labelled and 78 unlabelled" in run_cli(f"train {arguments} -o other").err
    expected = run_cli("predict model test.csv").out
    assert run_cli("predict other test.csv --text text").out == expected


def write_label_codes(codes, class_names=CLASSES):
    write_hugging_face_parquet("hf.parquet", TEXTS, codes, class_names)


@parametrize_streaming
def test_class_label_codes_map_to_declared_names(run_cli, mode):
    write_label_codes([*map(CLASSES.index, LABELS[:12])] + [-1] * 78)
    assert_trains_reference_model(run_cli, f"hf.parquet {mode}")


def test_declared_class_is_never_an_ambiguous_marker(run_cli):
    write_label_codes([0] * 80 + [1, 2] * 5, ["NA", "founder", "spouse"])
    run_cli("train hf.parquet -o other")
    assert clfast.load("other").classes_.tolist() == ["NA", "founder", "spouse"]


@parametrize_streaming
def test_label_file_accepts_class_code_or_name(run_cli, mode):
    write_label_codes([-1] * 90)
    run_cli("suggest hf.parquet -n 4 -o sheet.csv")
    ids = [row["clfast_id"] for row in read_csv("sheet.csv")]
    write_csv("sheet.csv", clfast_id=ids, label=["0", CLASSES[0], "1", "-1"])
    assert "from 3 labelled" in run_cli(f"train hf.parquet --labels sheet.csv -o other {mode}").err
    assert clfast.load("other").classes_.tolist() == CLASSES[:2]


def test_model_trained_on_codes_is_evaluated_on_class_label_column(run_cli):
    codes = list(map(CLASSES.index, LABELS))
    write_csv("codes.csv", text=TEXTS, label=codes)
    write_label_codes(codes)
    run_cli("train codes.csv -o other")
    expected = run_cli("evaluate other codes.csv --json").out
    assert run_cli("evaluate other hf.parquet --json").out == expected


@parametrize_streaming
@pytest.mark.parametrize("marker", ["NA", "-1", "nan", r"\N", "?"])
@pytest.mark.slow
def test_majority_marker_requires_unlabelled_option(run_cli, marker, mode):
    write_csv("marked.csv", text=TEXTS, label=LABELS[:12] + [marker] * 78)
    error = run_cli(f"train marked.csv -o other {mode}", status=2).err
    assert f"78 of 90 rows have the label '{marker}'" in error
    assert "--unlabelled" in error
    assert_trains_reference_model(run_cli, f"marked.csv --unlabelled {marker} {mode}")
    run_cli(f"train marked.csv -o other --unlabelled= {mode}")
    assert marker in clfast.load("other").classes_


@pytest.mark.parametrize(
    "command", ["suggest marked.csv -o a.csv", "evaluate model marked.csv", "curve marked.csv"]
)
def test_every_command_that_reads_labels_reports_the_marker(run_cli, command):
    write_csv("marked.csv", text=TEXTS, label=LABELS[:12] + ["NA"] * 78)
    assert "add --unlabelled NA" in run_cli(command, status=2).err


@parametrize_streaming
def test_ambiguous_marker_is_reported_despite_extra_unlabelled_file(run_cli, mode):
    write_csv("marked.csv", text=TEXTS, label=LABELS[:12] + ["NA"] * 78)
    write_csv("raw.csv", text=TEXTS)
    assert "--unlabelled" in run_cli(f"train marked.csv raw.csv -o other {mode}", status=2).err


@pytest.mark.parametrize("labels", [["-1"] * 70 + ["1"] * 20, ["NA", "NO"] * 45])
def test_unambiguous_marker_values_are_learned_as_classes(run_cli, labels):
    write_csv("classes.csv", text=TEXTS, label=labels)
    run_cli("train classes.csv -o other")
    assert clfast.load("other").classes_.tolist() == sorted(set(labels))
    assert json.loads(run_cli("evaluate other classes.csv --json").out)["rows"] == 90


def test_minority_marker_is_reported(run_cli):
    write_csv("marked.csv", text=TEXTS, label=LABELS[:80] + ["NA"] * 10)
    assert "'NA' is learned as a class" in run_cli("train marked.csv -o other").err


def test_model_stores_unlabelled_marker(run_cli):
    rows = [
        {"text": text, "label": index % 2 if index < 12 else -1} for index, text in enumerate(TEXTS)
    ]
    write_jsonl("marked.jsonl", rows)
    run_cli("train marked.jsonl --unlabelled -1 -o other")
    assert clfast.load("other").classes_.tolist() == [0, 1]
    assert json.loads(run_cli("evaluate other marked.jsonl --json").out)["rows"] == 12


def test_marker_is_not_copied_to_label_file(run_cli):
    write_csv("marked.csv", text=TEXTS, topic=LABELS[:12] + ["NA"] * 78)
    hint = run_cli("suggest marked.csv --label topic --unlabelled NA -n 5 -o sheet.csv").err
    assert {row["topic"] for row in read_csv("sheet.csv")} == {""}
    assert "from 12 labelled" in run_cli(hint.splitlines()[-1].strip().removeprefix("clfast ")).err


@parametrize_streaming
def test_prodigy_rejections_are_not_learned(run_cli, mode):
    answers = ["accept"] * 12 + ["reject", "ignore"] * 39
    labels = LABELS[:12] + LABELS[:78][::-1]
    rows = [
        {"text": text, "label": label, "answer": answer}
        for text, label, answer in zip(TEXTS, labels, answers, strict=True)
    ]
    write_jsonl("prodigy.jsonl", rows)
    assert_trains_reference_model(run_cli, f"prodigy.jsonl {mode}")


@parametrize_streaming
@pytest.mark.parametrize("extension", ["jsonl", "parquet"])
@pytest.mark.parametrize("column", ["label", "cats"])
@pytest.mark.slow
def test_doccano_lists_and_spacy_cats_are_read(run_cli, column, extension, mode):
    label_lists = [[label] for label in LABELS[:12]] + [[]] * 78
    spacy_cats = [{name: float(name in labels) for name in CLASSES} for labels in label_lists]
    values = label_lists if column == "label" else spacy_cats
    rows = [{"text": text, column: value} for text, value in zip(TEXTS, values, strict=True)]
    write_jsonl("export.jsonl", rows)
    pq.write_table(pa.Table.from_pylist(rows), "export.parquet")
    assert_trains_reference_model(run_cli, f"export.{extension} --label {column} {mode}")


@pytest.mark.parametrize(
    ("value", "message"),
    [(["a", "b"], "several labels"), ({"a": 0.6, "b": 0.4}, "1 for one label")],
)
def test_value_without_exactly_one_label_is_malformed(run_cli, value, message):
    write_jsonl("export.jsonl", [{"text": "x", "label": ["a"]}, {"text": "y", "label": value}])
    assert message in run_cli("train export.jsonl -o other", status=2).err
    run_cli("train export.jsonl -o other --bad-rows bad.jsonl", status=2)
    assert [row["line"] for row in parse_jsonl(Path("bad.jsonl").read_text("utf-8"))] == [2]


def test_label_file_is_read_as_utf8_or_in_dataset_encoding(run_cli):
    texts = [f"café {word} {row}" for row, word in enumerate(["chat", "chien"] * 9)]
    Path("rows.csv").write_text("\n".join(["text", *texts]), "cp1252")
    run_cli("suggest rows.csv --encoding cp1252 -n 2 -o sheet.csv")
    assert Path("sheet.csv").read_bytes().startswith(b"\xef\xbb\xbfclfast_id")
    first_id, second_id = (row["clfast_id"] for row in read_csv("sheet.csv"))
    for encoding in "cp1252", "utf-8", "utf-8-sig":
        Path("sheet.csv").write_text(
            f"clfast_id,label\n{first_id},félin\n{second_id},chien\n", encoding
        )
        run_cli("train rows.csv --encoding cp1252 --labels sheet.csv -o other")
        assert clfast.load("other").classes_.tolist() == ["chien", "félin"]
