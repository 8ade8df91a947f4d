"""Reading and writing of CSV, TSV, JSON Lines and Parquet."""

import csv
import gzip
import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clfast import _core
from clfast._tables import chunking
from clfast._tables.input_source import InputSource
from clfast._tables.read import read_table
from clfast._tables.table import Table
from clfast._tables.write import write_table
from clfast._utils.string_arrays import from_packed, pack_strings

ROWS = [("café au lait", "a"), ("two words", None), ("more", "b")]
CSV_TEXT = "text,label\ncafé au lait,a\ntwo words,\nmore,b\n"


@pytest.fixture
def read_rows(tmp_path):
    def write_and_read(content, name="rows.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        table = read_table(InputSource.from_path(path, encoding), ["text", "label"])
        return list(zip(table.get_texts(["text"]), table.get_labels("label"), strict=True))

    return write_and_read


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CSV_TEXT,
        CSV_TEXT.replace("\n", "\r\n"),
        CSV_TEXT.replace("\n", "\r"),
        CSV_TEXT.replace(",", ";"),
        CSV_TEXT.replace(",", "\t"),
        CSV_TEXT.replace("text,label", " Text , LABEL").replace(",a", ", a "),
        CSV_TEXT.replace("\n", ",,\n\n,,,\n"),
        CSV_TEXT.replace("words,", "words").rstrip(),
        "Survey of 2020,\n\n" + CSV_TEXT,
        CSV_TEXT.replace("more", "\ufeffText,Label\nmore"),
        'text, label\ncafé au lait, "a"\ntwo words, ""\nmore, b\n',
        "sep=,\n" + CSV_TEXT.replace("more", "text,label\nmore"),
        'id,label,text\n1,a,"café au lait"\n2,"",two words\n3,b,more\n',
    ],
)
def test_csv_dialect_variants_give_the_same_rows(read_rows, content):
    assert read_rows(content) == ROWS


def test_all_formats_give_the_same_rows(read_rows, tmp_path):
    records = [{"text": text, "label": label} for text, label in ROWS]
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "source.parquet")
    contents = {
        "csv": CSV_TEXT.encode(),
        "tsv": CSV_TEXT.replace(",", "\t").encode(),
        "jsonl": "\n".join(map(json.dumps, records)).encode(),
        "parquet": (tmp_path / "source.parquet").read_bytes(),
    }
    for extension, content in contents.items():
        assert read_rows(content, f"a.{extension}") == ROWS
        assert read_rows(gzip.compress(content), f"A.{extension.upper()}.GZ") == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_non_utf8_input_requires_encoding(read_rows, encoding):
    with pytest.raises(ValueError, match=r"line \d: the byte 0x.. is not valid UTF-8.*--encoding"):
        read_rows(CSV_TEXT.encode(encoding))
    assert read_rows(CSV_TEXT.encode(encoding), encoding=encoding) == ROWS


def test_only_an_empty_cell_is_unlabelled(read_rows):
    cells = ["NA", "nan", "null", "None", "0", "-1", "007"]
    content = "text,label\n" + "".join(f"{cell},{cell}\n" for cell in cells)
    assert read_rows(content) == [(cell, cell) for cell in cells]


def test_tsv_quotes_do_not_merge_rows_silently(read_rows):
    with pytest.raises(ValueError, match='line 2: a " opens a cell that closes on a later line'):
        read_rows('text\tlabel\n"one\ta\ntwo\tb\nthree"\tc\n', "a.tsv")
    for rows in ('"one\ntwo\nthree"\nx\ta\n', '"one\ta\ntwo\tb\nthree"\tc\nx\ta\t\n'):
        with pytest.raises(ValueError, match=r"line 2: .* could be one row or several"):
            read_rows(f"text\tlabel\n{rows}", "a.tsv")
    actual = read_rows('text\tlabel\n"one\ta\n"two" too\tb\n', "a.tsv")
    assert actual == [('"one', "a"), ('"two" too', "b")]
    assert read_rows('text\tlabel\n"one\n""two"""\ta\n', "a.tsv") == [('one\n"two"', "a")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "\n\n", "is empty"),
        ("a.jsonl", "\n", "is empty"),
        ("a.csv", "body,label\nx,a\n", "no column 'text'; its columns are 'body', 'label'"),
        ("a.csv", "text,label,text\nx,a,y\n", "2 columns named 'text'"),
        ("a.csv", "text,label\nx,a\ny, z,b\n", "line 3: the row has 3 cell"),
        ("a.csv", 'text,label\nx,a\n"y,b\nz,c\n', 'line 3: a cell opens with "'),
        ("a.csv", "text,label\nx,Spam\ny,spam\n", r"'Spam' \(line 2\) and 'spam' \(line 3\)"),
        ("a.csv", "text,label\nx,1.0\ny,1\n", "differ only in case or in a decimal point"),
        ("a.jsonl", '{"text": "x", "label": 1}\n{"text": \n', "line 2: invalid JSON"),
        ("a.jsonl", '{"text": "x", "label": 1}\n{"label": 2}\n', "line 2: the object has no"),
        ("a.jsonl", '{"text": "x", "label": ["a", "b"]}\n', "line 1: 'label' contains"),
        ("a.json", '{"text": {"0": "x"}, "label": {"0": "a"}}', 'orient="records"'),
        ("a.jsonl", '[{"text": "x"}]\n', "each line must be one object"),
        pytest.param("a.jsonl", "[" * 100_000, "too deep", id="nested"),
        ("a.csv.gz", gzip.compress(CSV_TEXT.encode(), mtime=0)[:-9], "not a valid gzip file"),
        ("a.parquet", CSV_TEXT, "not a valid Parquet file"),
        ("a.docx", CSV_TEXT, "cannot infer the format"),
    ],
)
def test_invalid_file_raises_specific_error(read_rows, name, content, message):
    with pytest.raises(ValueError, match=message):
        read_rows(content, name)


@pytest.mark.parametrize("extension", ["csv", "tsv", "jsonl.gz", "parquet"])
@given(texts=st.lists(st.text("a1'=+-@ \t\r\n,;\"\\é\x1b"), min_size=1))
def test_texts_round_trip(extension, texts, tmp_path):
    path = tmp_path / f"out.{extension}"
    if extension == "tsv":
        # A cell with both a tab and a line break can look like several rows, which is rejected.
        texts = [text.replace("\t", " ") if {"\r", "\n"} & {*text} else text for text in texts]
    added_columns = {"predicted": ["x"] * len(texts), "confidence": [0.5] * len(texts)}
    write_table(Table(path, ["text"], [texts]), path, added_columns)
    assert read_table(path, ["text"]).get_texts(["text"]) == texts


def test_data_row_is_not_detected_as_header(tmp_path):
    (tmp_path / "a.csv").write_text(",body,kind\n0,hello,text\n1,bark,image\n")
    with pytest.raises(ValueError, match="no column 'text'"):
        read_table(tmp_path / "a.csv", ["text"])


def test_json_keys_are_case_insensitive(read_rows):
    content = '{"text": "x", "label": "a"}\n{"Text": "y", "Label": "b"}'
    assert read_rows(content, "a.jsonl") == [("x", "a"), ("y", "b")]


def test_formulas_are_escaped_and_numbers_are_not(tmp_path):
    path = tmp_path / "out.csv"
    cells = ["=1+1", "@user", "+a", "-1", "-1.5e3", "-"]
    write_table(Table(path, ["=text"], [cells]), path)
    assert path.read_text().split() == ["'=text", "'=1+1", "'@user", "'+a", "-1", "-1.5e3", "-"]


def test_tsv_quoting_is_detected_from_the_entire_file(read_rows, monkeypatch):
    monkeypatch.setattr(chunking, "BLOCK_BYTES", 20)
    rows = 'text\tlabel\n"quoted"\ta\n' + "plain\ta\n" * 20
    assert read_rows(rows, "a.tsv")[0] == ("quoted", "a")
    assert read_rows(rows + '"Hi," she said\tb\n', "a.tsv")[0] == ('"quoted"', "a")


@given(values=st.lists(st.text() | st.floats() | st.integers() | st.booleans() | st.none()))
def test_json_values_match_standard_library(values):
    cells = pack_strings(json.dumps(value).encode() for value in values)
    expected = [value if isinstance(value, str) else json.dumps(value) for value in values]
    expected = [
        "" if value is None or value != value else text
        for value, text in zip(values, expected, strict=True)
    ]
    texts = _core.decode_json_values(cells, False)
    assert from_packed(texts).to_pylist() == expected
    assert [*map(json.loads, from_packed(_core.encode_json_strings(texts)).to_pylist())] == expected
    numbers = [value for value in values if isinstance(value, float) and np.isfinite(value)]
    literals = from_packed(_core.encode_json_numbers(np.array(numbers, float))).to_pylist()
    assert [repr(json.loads(literal)) for literal in literals] == [*map(repr, numbers)]


@given(cell=st.text("'=+-@ \t\r\u00a0.,%e1anif", min_size=1))
def test_formula_escaping_matches_regex_reference(cell):
    is_number = re.fullmatch(r"'*\s*[+-](\d+\.?\d*|\.\d+)(e[+-]?\d+)?", cell)
    is_number = is_number or re.fullmatch(
        r" *[+-][ \u00a0.,%]*1[1 \u00a0.,%]*(e[+-]?1{1,5})?", cell
    )
    is_formula = re.match(r"'*[\t\r]", cell) or (re.match(r"'*\s*[=+\-@].", cell) and not is_number)
    line = (
        _core.encode_delimited([pack_strings([cell.encode()]), pack_strings([b""])], ",", True)
        .tobytes()
        .decode()
    )
    assert next(csv.reader([line])) == ["'" * bool(is_formula) + cell, ""]
