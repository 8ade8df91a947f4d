"""Plain text files and directories, and the size limits of all readers."""

import gzip
import sys

import pytest

from clfast import _core
from clfast._tables.input_source import InputSource
from clfast._tables.read import read_table


def read_rows(path, required=("text", "label"), encoding="utf-8"):
    table = read_table(InputSource.from_path(path, encoding), required)
    return list(zip(table.get_texts(["text"]), table.get_labels("label"), strict=True))


def test_fasttext_labels_are_parsed_at_line_start_and_end(tmp_path):
    lines = "\ufeff__label__a\xa0one two\r\n\r\n plain \rthree\t__label__007 \nsay __label__x here"
    path = tmp_path / "rows.TXT.gz"
    path.write_bytes(gzip.compress(lines.encode("utf-16")))
    expected = [
        ("one two", "a"),
        (" plain ", None),
        ("three", "007"),
        ("say __label__x here", None),
    ]
    assert read_rows(path, encoding="utf-16") == expected


def test_multiple_labels_are_rejected_only_if_labels_are_required(tmp_path):
    path = tmp_path / "rows.ft"
    path.write_text("x\n__label__a __label__b y\n")
    assert read_rows(path, ["text"]) == [("x", None), ("y", "a b")]
    with pytest.raises(ValueError, match="line 2: the line has several labels"):
        read_rows(path)


def test_subdirectory_names_are_labels(tmp_path):
    files = {"b/2.txt": "\ufefftwo\r\nlines", "a/deep/1": "", "loose.md": "x", "b/.DS_Store": "\0"}
    for name, text in (files | {".git/HEAD": "", "a/Thumbs.db": ""}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    # On Windows, creating a symbolic link needs a privilege.
    if sys.platform != "win32":
        (tmp_path / "a/up").symlink_to(tmp_path)
    assert read_rows(tmp_path) == [("", "a"), ("two\nlines", "b"), ("x", None)]
    (tmp_path / "b/3.txt").write_bytes(b"caf\xe9")
    with pytest.raises(ValueError, match=r"3\.txt: the byte 0xe9 is not valid UTF-8"):
        read_rows(tmp_path)
    assert read_rows(tmp_path, encoding="cp1252")[2] == ("café", "b")
    (tmp_path / "a/part-0.jsonl").write_text("{}")
    with pytest.raises(ValueError, match=r"contains the table .*\*\.jsonl"):
        read_rows(tmp_path)


@pytest.mark.parametrize(
    ("name", "prefix", "suffix"),
    [
        ("a.jsonl", b'{"text": "a"}\n{"text": "', b'"}\n{"text": "b"}'),
        ("a.csv", b"text\na\n", b"\r\nb"),
        ("a.txt", b"\na\n", b"\nb"),
    ],
)
def test_oversized_row_is_rejected_and_skipped(tmp_path, name, prefix, suffix):
    path = tmp_path / name
    with path.open("wb") as file:
        file.writelines([prefix, *[b"x" * 2**20] * 80, suffix])
    bad_rows = []
    assert read_table(path, ["text"], bad_rows.append).get_texts(["text"]) == ["a", "b"]
    assert [(row.line_number, len(row.data)) for row in bad_rows] == [
        (prefix.count(b"\n") + 1, 1000)
    ]
    assert "over the limit of 64 MiB" in bad_rows[0].message


def test_nesting_depth_and_column_count_are_limited(tmp_path):
    def collect_errors(name, text):
        (tmp_path / name).write_text(text)
        bad_rows = []
        read_table(tmp_path / name, ["text"], bad_rows.append)
        return [row.message for row in bad_rows]

    nested_rows = ['{"text": "", "x": ' + "[" * depth + "]" * depth + "}\n" for depth in (199, 200)]
    assert collect_errors("a.jsonl", "".join(nested_rows)) == [
        "a value is nested too deeply; the limit is 200 levels"
    ]
    extra_members = "".join(f', "{key}": 0' for key in range(_core.MAX_COLUMNS))
    assert (
        "limit of 100000"
        in collect_errors("b.jsonl", f'{nested_rows[0]}{{"text": ""{extra_members}}}')[0]
    )
    with pytest.raises(ValueError, match="limit of 100000"):
        collect_errors("c.csv", "text" + ",x;\t" * 2 * _core.MAX_COLUMNS)
