"""Reading of `.json` files, compared with the standard library's `json`."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clfast._tables import chunking
from clfast._tables.read import read_table

TEXTS = st.text('a é"\\{}[],\n')
VALUES = st.recursive(
    st.none() | st.integers() | TEXTS,
    lambda children: st.lists(children) | st.dictionaries(TEXTS, children),
    max_leaves=4,
)
ROWS = st.lists(st.fixed_dictionaries({"text": TEXTS, "other": VALUES}), min_size=1, max_size=5)


@given(
    rows=ROWS,
    indent=st.sampled_from([None, 1, "\t"]),
    newline=st.sampled_from(["\n", "\r\n"]),
    is_array=st.booleans(),
    block_bytes=st.integers(8, 300),
)
def test_rows_match_standard_library_json(
    tmp_path, monkeypatch, rows, indent, newline, is_array, block_bytes
):
    monkeypatch.setattr(chunking, "BLOCK_BYTES", block_bytes)
    content = "\n".join(
        json.dumps(value, indent=indent) for value in ([rows] if is_array else rows)
    )
    path = tmp_path / "rows.json"
    path.write_text(content, "utf-8-sig", newline=newline)
    table = read_table(path, ["text"])
    assert list(map(json.loads, table.json_rows.to_pylist())) == rows
    assert table.get_texts(["text"]) == [row["text"] for row in rows]
    assert not any("\n" in row or "\r" in row for row in table.json_rows.to_pylist())


def test_invalid_elements_are_rejected_with_line_numbers(tmp_path):
    content = '[\n{\n"text": "a"\n},\n{"text": nope},\n"b",\n{"text": "c"}, {}\n]'
    path = tmp_path / "rows.json"
    path.write_text(content, "utf-8")
    bad_rows = []
    table = read_table(path, ["text"], bad_rows.append)
    assert table.get_texts(["text"]) == ["a", "c"]
    assert table.line_numbers.tolist() == [2, 7]
    assert [row.line_number for row in bad_rows] == [5, 6, 7]


@pytest.mark.parametrize("suffix", ["", ",", ', {"text": "b', ', {"text": "b"'])
def test_truncated_array_is_an_error(tmp_path, suffix):
    path = tmp_path / "rows.json"
    path.write_text('[{"text": "a"}' + suffix, "utf-8")
    with pytest.raises(ValueError, match=r"rows\.json.* never closed"):
        read_table(path, ["text"], lambda _: None)
