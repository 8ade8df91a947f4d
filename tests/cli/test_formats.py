"""Tests that results do not depend on the file format or on the tool that exported the data."""

import bz2
import json
import lzma
from compression import zstd
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from benches.text_sets import load_text_dataset
from clfast.cli import main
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
PARTIAL_LABELS = LABELS[:12] + [None] * 78


def write_all_formats(texts, labels):
    """Write the rows in several formats, and return the command-line arguments for each format."""
    records = [{"text": text, "label": label} for text, label in zip(texts, labels, strict=True)]
    frame = pd.DataFrame(records)
    classes = sorted(set(labels) - {None})
    codes = [-1 if label is None else classes.index(label) for label in labels]
    write_hugging_face_parquet("hf.parquet", texts, codes, classes)
    Path("parts").mkdir()
    Path("parts/_SUCCESS").touch()
    midpoint = len(frame) // 2
    frame[:midpoint].to_parquet("parts/part-0.parquet", index=False)
    frame[midpoint:].to_parquet("parts/part-1.parquet", index=False)
    Path("array.json").write_text(json.dumps(records, indent=2), "utf-8")
    frame[["label", "text"]].to_csv("bare.tsv", sep="\t", header=False, index=False)
    with xlsxwriter.Workbook("errors.xlsx") as workbook:
        worksheet = workbook.add_worksheet()
        worksheet.write_row(0, 0, ["text", "label"])
        for row, (text, label) in enumerate(zip(texts, labels, strict=True), 1):
            worksheet.write_string(row, 0, text)
            worksheet.write_formula(row, 1, "=VLOOKUP(A1,Y:Z,2,0)", None, label or "#N/A")
    return ["hf.parquet", "parts", "array.json", "bare.tsv --no-header", "errors.xlsx"]


def train_and_predict(run_cli, arguments):
    run_cli(f"train {arguments} -o other")
    return run_cli("predict other test.csv --text text").out


def test_banking77_predictions_are_identical_in_every_format(run_cli, public_data):
    public_data("banking77/train.csv.gz")
    data = load_text_dataset("Banking77")
    texts = data.texts
    labels = [label if row % 13 == 0 else None for row, label in enumerate(data.labels)]
    write_csv("train.csv", text=texts, label=labels)
    write_csv("test.csv", text=data.test_texts)
    expected = train_and_predict(run_cli, "train.csv --features words")
    for arguments in write_all_formats(texts, labels):
        assert train_and_predict(run_cli, f"{arguments} --features words") == expected, arguments


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("mode", ["", "--stream"])
def test_every_format_trains_the_same_model(run_cli, mode):
    expected = run_cli("predict model test.csv").out
    for arguments in write_all_formats(TEXTS, PARTIAL_LABELS):
        assert train_and_predict(run_cli, f"{arguments} {mode}") == expected, arguments


def test_train_accepts_multiple_files(run_cli):
    write_csv("first.csv", label=LABELS[:12], text=TEXTS[:12])
    write_jsonl("second.jsonl", [{"text": text} for text in TEXTS[12:50]])
    Path("third.txt").write_text("\n".join(TEXTS[50:]), "utf-8")
    Path("empty.csv").touch()
    actual = train_and_predict(run_cli, "first.csv second.jsonl empty.csv third.txt")
    assert actual == run_cli("predict model test.csv").out
    write_csv("fourth.csv", text=["x"], label=[LABELS[0].upper()])
    assert "(line 2 of fourth.csv)" in run_cli("train first.csv fourth.csv -o other", status=2).err


@pytest.mark.parametrize("extension", ["parquet", "json", "csv"])
def test_partition_directories_become_columns(run_cli, extension):
    partitions = ["year=2020/label=a%2Fb", "year=2021/label=__HIVE_DEFAULT_PARTITION__"]
    for partition, text in zip(partitions, TEXTS, strict=False):
        directory = Path("hive", partition)
        directory.mkdir(parents=True)
        frame = pd.DataFrame({"text": [text]})
        options = {"orient": "records", "lines": True} if extension == "json" else {"index": False}
        getattr(frame, f"to_{extension}")(directory / f"part.{extension}", **options)
    run_cli("predict model hive -o out.parquet")
    for rows in (
        parse_jsonl(run_cli("predict model hive").out),
        pq.read_table("out.parquet").to_pylist(),
    ):
        actual = [(row["text"], row["year"], row["label"]) for row in rows]
        assert actual == [(TEXTS[0], 2020, "a/b"), (TEXTS[1], 2021, None)]
    assert "only one class, 'a/b'" in run_cli("train hive -o other", status=2).err
    Path("hive/year=2021/notes.xlsx").touch()
    assert "different formats" in run_cli("predict model hive", status=2).err


def test_json_partitions_may_omit_label_column(run_cli):
    Path("parts").mkdir()
    write_jsonl("parts/0.json", parse_jsonl(run_cli("predict model train.csv").out)[:12])
    write_jsonl("parts/1.json", [{"text": text} for text in TEXTS[12:]])
    assert train_and_predict(run_cli, "parts") == run_cli("predict model test.csv").out


def test_table_with_txt_extension_is_not_read_as_plain_text(run_cli):
    rows = [f"{row}\t{text}" for row, text in enumerate(TEXTS)]
    Path("export.txt").write_text("\n".join(["Id\tTweet text", *rows]), "utf-8")
    for command in "predict model export.txt", "cluster export.txt -k 2":
        assert "--format tsv" in run_cli(command, status=2).err
    assert main(["predict", "model", "export.txt", "--text", "tweet text", "-o", "out.csv"]) == 0
    assert [row["Tweet text"] for row in read_csv("out.csv")] == TEXTS
    assert len(parse_jsonl(run_cli("predict model export.txt --format txt").out)) == 91
    Path("prose.txt").write_text("Text, images and sound\n\tIndented line\nLast", "utf-8")
    assert len(parse_jsonl(run_cli("predict model prose.txt").out)) == 3


def test_suggested_encoding_reads_excel_unicode_text(run_cli):
    Path("export.txt").write_text(Path("train.csv").read_text("utf-8").replace(",", "\t"), "utf-16")
    error = run_cli("train export.txt -o other", status=2).err
    assert error.endswith("add --encoding utf-16\n")
    actual = train_and_predict(run_cli, "export.txt --encoding utf-16")
    assert actual == run_cli("predict model test.csv").out


def test_columns_without_header_are_selected_by_position(run_cli):
    rows = [f"{row};{LABELS[row]};{text}" for row, text in enumerate(TEXTS)]
    Path("bare.csv").write_text("\n".join(rows), "utf-8")
    assert "--no-header" in run_cli("train bare.csv -o other", status=2).err
    assert "positions, from 1" in run_cli("train bare.csv --no-header -o other", status=2).err
    stderr = run_cli("train bare.csv --no-header --text 3 --label 2 -o other").err
    assert "from 90 labelled" in stderr
    assert json.loads(run_cli("evaluate other bare.csv --no-header --json").out)["rows"] == 90
    Path("texts").write_text("\n".join(TEXTS), "utf-8")
    inputs = ["bare.csv --no-header", "texts --no-header", "test.csv"]
    outputs = [parse_jsonl(run_cli(f"predict other {arguments}").out) for arguments in inputs]
    assert [*outputs[0][0]] == ["1", "2", "3", "predicted", "confidence"]
    assert len({tuple(row["confidence"] for row in rows) for rows in outputs}) == 1


def test_tab_delimiter_is_detected_despite_commas_and_literal_quotes(run_cli):
    texts = ["Go on, then", '"Free" entry', "Fine", "Win a prize, now"]
    lines = [f"{'ab'[index % 2]}\t{text}\n" for index, text in enumerate(texts)]
    Path("sms").write_text("".join(lines), "utf-8")
    assert [row["2"] for row in parse_jsonl(run_cli("predict model sms --no-header").out)] == texts


def test_directory_with_only_success_marker_is_empty(run_cli):
    Path("parts").mkdir()
    Path("parts/_SUCCESS").touch()
    assert "parts is empty" in run_cli("predict model parts", status=2).err


def test_extra_delimiter_without_header_is_reported(run_cli):
    Path("bare.csv").write_text("a,one\nb,two, three\n", "utf-8")
    stderr = run_cli("predict model bare.csv --no-header --text 2", status=2).err
    assert "line 2: the row has 3" in stderr


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("sep=|\r\nid|text\r\n1|a, b; c\r\n", "", "a, b; c"),
        ("\ufeffsep=,\ntext\na; b\n", "", "a; b"),
        ("id|text\n1|a, b\n", "--delimiter |", "a, b"),
        ("text\na; b, c\n", "--delimiter tab", "a; b, c"),
        ("Text,\nid,text\n1,a\n", "", "a"),
    ],
)
def test_delimiter_and_header_are_detected(run_cli, content, options, expected):
    Path("rows.csv").write_bytes(content.encode())
    rows = parse_jsonl(run_cli(f"predict model rows.csv {options}").out)
    assert [row["text"] for row in rows] == [expected]


def test_unquoted_comma_in_single_column_suggests_delimiter_option(run_cli):
    Path("rows.csv").write_text("text\nkittens, puppies\n", "utf-8")
    assert "--delimiter" in run_cli("predict model rows.csv", status=2).err


@pytest.mark.parametrize(("extension", "module"), [("bz2", bz2), ("xz", lzma), ("zst", zstd)])
def test_compressed_files_are_read_and_written(run_cli, extension, module):
    data = Path("test.csv").read_bytes()
    Path(f"rows.csv.{extension}").write_bytes(module.compress(data))
    run_cli("predict model test.csv -o expected.csv")
    run_cli(f"predict model rows.csv.{extension} -o out.csv.{extension}")
    output = Path(f"out.csv.{extension}").read_bytes()
    assert module.decompress(output) == Path("expected.csv").read_bytes()
    Path(f"rows.csv.{extension}").write_bytes(module.compress(data)[:-5])
    assert "is not a valid" in run_cli(f"predict model rows.csv.{extension}", status=2).err


def test_zstd_with_a_long_window_is_read(run_cli):
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 28})
    data = compressor.compress(Path("test.csv").read_bytes()) + compressor.flush()
    Path("rows.csv.zst").write_bytes(data)
    assert run_cli("predict model rows.csv.zst").out == run_cli("predict model test.csv").out


@pytest.mark.parametrize("command", ["predict model", "cluster -k 2", "suggest -n 99"])
def test_numbers_are_never_escaped_and_formula_escaping_is_optional(run_cli, command):
    numbers = ["-1,50", "-5%", "+44 20 1234", "-$1,000.50"]
    formulas = ["@user", "- item", "-2+3", "=1"]
    write_csv("rows.csv", text=TEXTS[:8], note=numbers + formulas)
    run_cli(f"{command} rows.csv -o escaped.csv")
    assert {row["note"] for row in read_csv("escaped.csv")} == {
        *numbers,
        *("'" + formula for formula in formulas),
    }
    run_cli(f"{command} rows.csv -o exact.csv --no-escape-formulas")
    assert {row["note"] for row in read_csv("exact.csv")} == {*numbers, *formulas}


@pytest.mark.parametrize(
    "command",
    [
        "train -o other",
        "train -o other --stream",
        "train -o other rows.jsonl",
        "evaluate model",
        "predict model",
        "cluster -k 2",
        "cluster -k 2 --stream",
    ],
)
def test_first_parse_error_is_reported_when_all_rows_are_malformed(run_cli, command):
    Path("rows.jsonl").write_bytes(b'{"text": "caf\xe9", "label": "a"}\n' * 3)
    error = run_cli(f"{command} rows.jsonl --bad-rows bad.jsonl", status=2).err
    assert "every row is bad, as at rows.jsonl, line 1: the byte 0xe9" in error
