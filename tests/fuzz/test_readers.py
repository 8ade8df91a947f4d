"""Mutated files raise an error with the path, or give the same rows as the standard library."""

import csv
import gzip
import io
import json
import re
import zipfile
from contextlib import suppress

import pytest
import xlsxwriter

from clfast._tables import chunking
from clfast._tables.input_source import InputSource
from clfast._tables.read import read_table
from clfast._tables.write import write_table
from clfast.io import read_arff
from tests.fuzz.mutators import mutate_bytes, run_fuzzer

pytestmark = pytest.mark.slow

PROSE = "A line of prose that is long enough to fill one chunk of the scanner, or more. "
ROWS = [
    [1, "plain", "a"],
    [2, 'with "quotes", a comma;\r\nand a break', ""],
    [3, "'=1+1", "-1"],
    [4, f"é 猫\\ {PROSE}\n{PROSE}", "b"],
]
ARFF = b"""% note
@relation 'a b'
@attribute size numeric
@attribute 'the kind' {x, 'y z', '?'}
@attribute note string
@attribute day date "yyyy-MM-dd"
@attribute n integer [1,10]
@attribute class {a,b}
@data
1.5, x, 'it\\'s', 2020-01-31, 3, a
?, 'y z', "two, words", ?, 4, b, {2}
{0 2, 2 hello, 5 b}
"""


def make_delimited(delimiter, **options):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, **options).writerows([["id", "text", "label"], *ROWS])
    return text.getvalue().encode()


def make_json_lines(**options):
    rows = [{"id": row_id, "text": text, "label": label} for row_id, text, label in ROWS]
    rows += [{"Text": "x", "more": {"a": [1, -2.5e-3, None, True, {}]}}, {"text": 5, "id": 1.5}]
    return "\n".join(json.dumps(row, **options) for row in rows).encode()


SEED_FILES = {
    "csv": [
        make_delimited(","),
        b"Title\n\n" + make_delimited(";", quoting=csv.QUOTE_ALL),
        b'text\na\n""\n',
    ],
    "tsv": [make_delimited("\t"), b'text\tlabel\t\n"a" b\tx\t\n"c\ty\t\nd"\t\t\n'],
    "jsonl": [make_json_lines(), make_json_lines(ensure_ascii=False, separators=(",", ":"))],
    "txt": [b"__label__a one two\nthree\n\n__label__a __label__b four\nfive __label__c\n"],
}


def try_read_table(path):
    """Return the table and its malformed rows, or None and [] after an error with the path."""
    bad_rows = []
    try:
        return read_table(InputSource.from_path(path), ["text"], bad_rows.append), bad_rows
    except ValueError as error:
        message = str(error).removeprefix("every row is bad, as at ")
        if type(error).__module__.startswith("pyarrow") or not message.startswith(str(path)):
            raise
        return None, []


def summarize_result(table, bad_rows):
    rows = table and (table.get_texts(["text"]), table.line_numbers.tolist())
    return rows or None, bad_rows


def check_json(data, table, bad_rows):
    lines = data.splitlines()
    text_by_line = dict(zip(table.line_numbers, table.get_texts(["text"]), strict=True))
    message_by_line = {row.line_number: row.message for row in bad_rows}
    for line_number, line in enumerate(lines, 1):
        try:
            text = line.decode().lstrip("\ufeff").strip()
            row = json.loads(text)
        except RecursionError, ValueError:
            assert line_number not in text_by_line
            continue
        # `str.strip` removes U+001C to U+001F, which are not JSON whitespace.
        if not re.search(rb"[\x1c-\x1f]", line):
            assert "invalid JSON" not in message_by_line.get(line_number, "")
        assert (line_number in text_by_line) != (line_number in message_by_line)
        if (
            line_number in text_by_line
            and isinstance(row.get("text"), str)
            and table.names.count("text") == 1
        ):
            assert text_by_line[line_number] == row["text"]
    arrow_texts = table.get_arrow_texts(["text"]).to_pylist()
    for cell, text in zip(table.get_column("text").to_pylist(), arrow_texts, strict=True):
        assert not isinstance(cell, str) or re.sub("[\ud800-\udfff]", "\ufffd", cell) == text


def check_csv(data, table):
    delimiter, header = table.delimited_header
    lines = io.StringIO(data.decode("utf-8-sig", "replace"), newline="").readlines()
    names = [name.strip() for name in header]
    text_index = (names if "text" in names else list(map(str.lower, names))).index("text")
    has_initial_space = len(header) > 1 and all(name.startswith(" ") for name in header[1:])
    for line, text in zip(table.line_numbers, table.get_texts(["text"]), strict=True):
        rows = csv.reader(
            lines[line - 1 :], delimiter=delimiter, skipinitialspace=has_initial_space
        )
        # `csv` retains spaces after a closing quote, and the escape prefix of a formula.
        assert next(rows)[text_index].rstrip(" ") in (text.rstrip(" "), f"'{text}".rstrip(" "))


def check_round_trip(table, directory, file_format):
    texts = table.get_texts(["text"])
    path = directory / f"out.{file_format}"
    write_table(table, path, {"added": list(range(len(table)))})
    if texts and all(isinstance(cell, str) for cell in table._get_values("text")):
        actual = read_table(path, ["added"])
        assert actual.get_texts(["added"]) == list(map(str, range(len(texts))))
        if file_format != "jsonl":
            texts = [text.encode(errors="backslashreplace").decode() for text in texts]
        # Stripping whitespace from the names can produce duplicates.
        if sum(name.strip().lower() == "text" for name in actual.names) == 1:
            assert actual.get_texts(["text"]) == texts


@pytest.mark.parametrize("file_format", SEED_FILES)
def test_mutated_table(file_format, tmp_path, monkeypatch):
    def check_mutation(rng):
        data = mutate_bytes(rng.choice(SEED_FILES[file_format]), rng)
        path = tmp_path / f"rows.{file_format}"
        path.write_bytes(data)
        monkeypatch.setattr(chunking, "BLOCK_BYTES", 1 << 20)
        table, bad_rows = try_read_table(path)
        if table is None:
            return
        if file_format == "jsonl":
            check_json(data, table, bad_rows)
        if file_format == "csv" and table.delimited_header.delimiter != "\t":
            check_csv(data, table)
        if rng.random() < 0.2:
            check_round_trip(table, tmp_path, rng.choice(["csv", "jsonl", "parquet"]))
        monkeypatch.setattr(chunking, "BLOCK_BYTES", rng.randint(8, 200))
        # The first block must have the text column, and determines the case of its name.
        chunked_table, chunked_bad_rows = try_read_table(path)
        is_text_unique = sum(name.strip().lower() == "text" for name in table.names) == 1
        if file_format != "jsonl" or (
            is_text_unique and chunked_table and chunked_table.names == table.names
        ):
            assert summarize_result(chunked_table, chunked_bad_rows) == summarize_result(
                table, bad_rows
            )

    monkeypatch.setattr("os.fsync", int)
    run_fuzzer(check_mutation, 400)


def test_mutated_gzip_file(tmp_path):
    path = tmp_path / "rows.csv.gz"
    compressed = gzip.compress(SEED_FILES["csv"][0], mtime=0)
    path.write_bytes(compressed)
    expected = summarize_result(*try_read_table(path))

    def check_mutation(rng):
        path.write_bytes(mutate_bytes(compressed, rng))
        assert summarize_result(*try_read_table(path)) in (expected, (None, []))

    run_fuzzer(check_mutation, 200, 0.1)


def test_mutated_json_array(tmp_path):
    path = tmp_path / "rows.json"
    sample = json.dumps([*map(json.loads, make_json_lines().splitlines())], indent=1).encode()

    def check_mutation(rng):
        data = mutate_bytes(sample, rng)
        path.write_bytes(data)
        table, bad_rows = try_read_table(path)
        with suppress(RecursionError, ValueError):
            rows = json.loads(data.decode())
            if table and not bad_rows and isinstance(rows, list):
                assert repr([*map(json.loads, table.json_rows.to_pylist())]) == repr(rows)

    run_fuzzer(check_mutation, 400)


def test_mutated_workbook(tmp_path):
    path = tmp_path / "rows.xlsx"
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet()
        for index, row in enumerate([["id", "text", "label"], *ROWS]):
            sheet.write_row(index, 0, row)
        sheet.write(1, 3, 45_000.5, workbook.add_format({"num_format": "yyyy-mm-dd"}))
        sheet.write(2, 3, 7, workbook.add_format({"num_format": "000"}))
        sheet.merge_range("E2:E4", "=1+1")
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}

    def check_mutation(rng):
        name = rng.choice([name for name in members if name.startswith("xl/")])
        with zipfile.ZipFile(path, "w") as archive:
            for key, data in (members | {name: mutate_bytes(members[name], rng)}).items():
                archive.writestr(key, data)
        if table := try_read_table(path)[0]:
            assert len(table.get_texts(["text"])) == len(table)

    run_fuzzer(check_mutation, 200)


def test_mutated_arff_file(tmp_path):
    def check_mutation(rng):
        path = tmp_path / "rows.arff"
        path.write_bytes(mutate_bytes(ARFF, rng))
        try:
            X, y, _ = read_arff(path, return_weights=True)
        except ValueError as error:
            if not str(error).startswith(str(path)):
                raise
        else:
            assert len(X) == len(y)

    run_fuzzer(check_mutation, 400)
