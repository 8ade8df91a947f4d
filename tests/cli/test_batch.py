"""Tests of `clfast predict` on multiple files, pipes and formats, with multiple batches."""

import gzip
import io
import json
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import clfast
from clfast._tables.read import read_table
from tests.cli.files import LABELS, TEXTS, parse_jsonl, read_csv, write_csv, write_jsonl

pytestmark = pytest.mark.usefixtures("small_blocks", "trained_model")
ROWS = [{"text": text, "label": label} for text, label in zip(TEXTS, LABELS, strict=True)]
CLFAST_COMMAND = [sys.executable, "-m", "clfast"]


def set_stdin(monkeypatch, data):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))


@pytest.mark.parametrize("input_format", ["csv.gz", "tsv", "JSONL.ZST", "parquet", "parquet.zst"])
@pytest.mark.parametrize("output_format", ["csv", "tsv.zst", "jsonl.gz", "parquet", "parquet.gz"])
@pytest.mark.slow
def test_predictions_match_library_for_every_format_pair(run_cli, input_format, output_format):
    run_cli(f"cluster test.csv -k 2 -o in.{input_format}")
    run_cli(f"predict model in.{input_format} -o out.{output_format}")
    table = read_table(Path(f"out.{output_format}"), ["text"])
    probabilities = clfast.load("model").predict_proba(TEXTS)
    assert table.names == ["id", "text", "label", "cluster", "predicted", "confidence"]
    assert (table.get_texts(["text"]), table.get_labels("predicted")) == (TEXTS, LABELS)
    confidences = list(map(float, table.get_texts(["confidence"])))
    assert confidences == pytest.approx(probabilities.max(1), abs=1e-6)
    assert not list(Path().glob(".*"))


def test_multi_member_gzip_output_is_readable_by_gzip_module(run_cli):
    expected = run_cli("predict model test.csv").out.encode()
    run_cli("predict model test.csv -o out.jsonl.gz")
    assert gzip.decompress(Path("out.jsonl.gz").read_bytes()) == expected


def test_globs_and_stdin_preserve_input_order(run_cli, monkeypatch):
    Path("in/deep").mkdir(parents=True)
    for name, start in ("in/b.jsonl", 20), ("in/a.jsonl", 0), ("in/deep/c.jsonl", 40):
        write_jsonl(name, ROWS[start : start + 20])
    write_jsonl("stdin.jsonl", ROWS[60:])
    set_stdin(monkeypatch, Path("stdin.jsonl").read_bytes())
    rows = parse_jsonl(run_cli("predict model in/**/*.jsonl -").out)
    assert [row["text"] for row in rows] == TEXTS
    set_stdin(monkeypatch, Path("test.csv").read_bytes())
    assert run_cli("predict model --format csv").out == run_cli("predict model test.csv").out
    assert "no file matches *.tsv" in run_cli("predict model *.tsv", status=2).err


def test_glob_yields_each_file_once_and_empty_input_yields_no_rows(run_cli, monkeypatch):
    Path("in/deep").mkdir(parents=True)
    for name, text in {"in/a.txt": "cat", "in/deep/b.txt": "dog", "in/c.csv": ""}.items():
        Path(name).write_text(text)
    run_cli("predict model -o out.csv in/**")
    assert [row["text"] for row in read_csv("out.csv")] == ["cat", "dog"]
    set_stdin(monkeypatch, b"")
    assert run_cli("predict model") == ("", "")
    assert "standard input is empty" in run_cli("predict model -o out.csv", status=2).err
    Path("utf16.txt").write_text("cat\ndog\n", "utf-16")
    stderr = run_cli("predict model utf16.txt -o out.csv --bad-rows bad", status=2).err
    assert "every row is bad" in stderr
    assert len(read_csv("out.csv")) == 2


def test_number_not_representable_as_float_is_string_in_parquet(run_cli):
    numbers = {"a": "0.1234567890123456789", "b": "1e-400", "c": "-1e400"}
    fields = "".join(f', "{key}": {number}' for key, number in numbers.items())
    Path("in.jsonl").write_text(f'{{"text": ""{fields}, "d": 0.10000000000000001, "e": -0.0}}')
    run_cli("predict model in.jsonl -o out.parquet")
    assert pq.read_table("out.parquet", columns=[*"abcde"]).to_pylist() == [
        numbers | {"d": 0.1, "e": 0}
    ]


@pytest.mark.slow
def test_output_is_written_before_input_ends(run_cli):
    line = b'{"text": "%s"}\n' % (b"cat " * 250)
    command = [*CLFAST_COMMAND, "predict", "model"]
    with Path("out").open("wb") as output_file:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output_file)
    with process:
        process.stdin.write(line * 50_000)
        assert Path("out").stat().st_size > 0
    assert len(Path("out").read_bytes().splitlines()) == 50_000


def test_word_model_does_not_import_sklearn_scipy_or_pandas(run_cli):
    code = (
        "import sys; from clfast.cli import main; main('predict model test.csv -o o.jsonl'.split())"
        "; print([*{'pandas', 'scipy', 'sklearn'} & {*sys.modules}])"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"[]"


def test_schema_includes_columns_and_types_of_later_batches(run_cli):
    first_row = {
        "text": "cat",
        "n": 1,
        "big": 1,
        "mixed": 1,
        "tags": [],
        "deep": {"a": 1},
        "no": None,
    }
    last_row = {
        "text": "dog",
        "n": 0.5,
        "big": 2**63,
        "mixed": "x",
        "tags": ["t"],
        "deep": {"b": 2},
    }
    write_jsonl(
        "in.jsonl", [first_row | {"odd": 2**53 + 1}] * 30 + [last_row | {"late": True, "odd": 0.5}]
    )
    run_cli("predict model in.jsonl -o out.parquet")
    rows = pq.read_table("out.parquet").drop_columns(["predicted", "confidence"]).to_pylist()
    string_values = {"big": "1", "mixed": "1", "deep": '{"a": 1}', "odd": str(2**53 + 1)}
    assert rows[0] == first_row | string_values | {"late": None}
    string_values = {"big": str(2**63), "deep": '{"b": 2}', "odd": "0.5"}
    assert rows[-1] == last_row | string_values | {"late": True, "no": None}
    run_cli("predict model in.jsonl -o out.csv")
    assert [row["late"] for row in read_csv("out.csv")] == [""] * 30 + ["true"]


def test_parquet_types_are_converted_to_json(run_cli):
    columns = {"text": [None], "x": [1.0], "no": [float("nan")], "b": [b"\xff"], "l": [[1, None]]}
    columns |= {"at": pa.array([1], "timestamp[ns]"), "kind": pa.array(["a"]).dictionary_encode()}
    pq.write_table(pa.table(columns), "in.parquet")
    assert run_cli("predict model in.parquet").out.startswith(
        '{"text": null, "x": 1.0, "no": null, "b": "/w==", "l": [1, null], '
        '"at": "1970-01-01 00:00:00.000000001", "kind": "a", "predicted": '
    )


def test_fasttext_and_directory_inputs_train_same_model_as_csv(run_cli):
    order = sorted(range(90), key=LABELS.__getitem__)
    write_csv("sorted.csv", body=[TEXTS[row] for row in order], kind=[LABELS[row] for row in order])
    lines = [f"__label__{LABELS[row]} {TEXTS[row]}\n" for row in order]
    Path("rows.train").write_text("".join(lines), "utf-8")
    for row in order:
        Path("rows", LABELS[row]).mkdir(parents=True, exist_ok=True)
        Path("rows", LABELS[row], f"{row:02}").write_text(TEXTS[row], "utf-8")
    Path("new.txt").write_text("cat purr\n\ndog bark")
    predictions = []
    for arguments in "sorted.csv --text body --label kind", "rows.train", "rows", "rows --stream":
        run_cli(f"train {arguments} -o model")
        predictions.append(parse_jsonl(run_cli("predict model new.txt").out))
        assert json.loads(run_cli("evaluate model rows --json").out)["accuracy"] == 1
    assert predictions == [predictions[0]] * 4
    assert [[*row.values()][:2] for row in predictions[0]] == [
        ["cat purr", "cats"],
        ["dog bark", "dogs"],
    ]


MALFORMED_LINES = {
    "jsonl": [b'{"text": "a"', b'{"id": 1}', b'{"text": [1]}', b'{"text": "\xe9"}', b"[" * 999],
    "csv": [b"a,b", b'"open', b"\xe9"],
    "txt": [b"a\0b", b"\xe9"],
}


@pytest.mark.parametrize("extension", MALFORMED_LINES)
@pytest.mark.parametrize("rejected_path", ["bad", "bad.csv"])
def test_malformed_row_fails_or_is_written_to_bad_rows_file(run_cli, extension, rejected_path):
    records = [json.dumps({"text": text}) for text in TEXTS] if extension == "jsonl" else TEXTS
    header = [b"text"] if extension == "csv" else []
    lines = header + [record.encode() for record in records]
    Path(f"clean.{extension}").write_bytes(b"\n".join(lines))
    line_numbers = [50 + 7 * index for index in range(len(MALFORMED_LINES[extension]))]
    for line_number, line in zip(line_numbers, MALFORMED_LINES[extension], strict=True):
        lines.insert(line_number - 1, line)
    Path(f"in.{extension}").write_bytes(b"\r\n".join(lines))
    error = run_cli(f"predict model in.{extension}", status=2).err
    assert error.startswith(f"clfast: error: in.{extension}, line 50: ")
    assert error.endswith("add --bad-rows FILE\n")
    stdout, stderr = run_cli(f"predict model in.{extension} --bad-rows {rejected_path}")
    assert stdout == run_cli(f"predict model clean.{extension}").out
    assert stderr == f"Wrote {len(line_numbers)} bad row(s) to {rejected_path}\n"
    rows = (
        read_csv(rejected_path)
        if "." in rejected_path
        else parse_jsonl(Path(rejected_path).read_text("utf-8"))
    )
    assert [int(row["line"]) for row in rows] == line_numbers
    assert [row["row"] for row in rows] == [
        line.decode(errors="backslashreplace") for line in MALFORMED_LINES[extension]
    ]


@pytest.mark.parametrize(
    "command",
    [
        "train {} -o m",
        "train --stream {} -o m",
        "evaluate model {}",
        "cluster {} -k 2",
        "cluster --stream {} -k 2",
    ],
)
def test_train_evaluate_and_cluster_support_bad_rows_option(run_cli, command):
    Path("in.csv").write_bytes(Path("test.csv").read_bytes() + b"1,2,3,4\n")
    assert "line 92" in run_cli(command.format("in.csv"), status=2).err
    stdout, stderr = run_cli(command.format("in.csv --bad-rows bad.csv"))
    assert (stdout, len(read_csv("bad.csv"))) == (run_cli(command.format("test.csv")).out, 1)
    assert "Wrote 1 bad row(s) to" in stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("*.csv -o test.csv", "also an input"),
        ("test.csv -o link.csv", "also an input"),
        ("test.csv --bad-rows test.csv", "also an input"),
        ("test.csv --bad-rows model", "also an input"),
        ("test.csv -o a.csv --bad-rows ./a.csv", "both name"),
        ("inputs -o inputs/out.csv", "in the input directory"),
        ("test.csv --resume", "--resume needs -o"),
        ("test.csv --bad-rows -", "which is standard output"),
        ("- -", "only once"),
    ],
)
def test_conflicting_input_and_output_paths_are_rejected(run_cli, options, message):
    Path("link.csv").hardlink_to("test.csv")
    Path("inputs").mkdir()
    assert message in run_cli(f"predict model {options}", status=2).err


def test_redirection_to_input_file_is_rejected(run_cli):
    original_bytes = Path("test.csv").read_bytes()
    command = [*CLFAST_COMMAND, "predict", "model"]
    with Path("test.csv").open("ab") as output_file, Path("test.csv").open("rb") as input_file:
        results = [
            subprocess.run([*command, "test.csv"], stdout=output_file, stderr=subprocess.PIPE),
            subprocess.run([*command, "-o", "test.csv"], stdin=input_file, stderr=subprocess.PIPE),
        ]
    for result in results:
        assert result.returncode == 2
        assert b"is also" in result.stderr
    assert Path("test.csv").read_bytes() == original_bytes
