import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from clfast.io import _arff, read_arff

EDGE_CASES = r"""% A comment, with a ' in it
@RELATION 'a test'

@Attribute größe integer [1,10]
@attribute 'two words'	{ '?', "b c" ,'it\'s',NA, '%{,}'} % another
@attribute note string
@attribute day date "dd.MM.yyyy 'at' HH:mm"
@attribute class{yes,no,never}
@DATA
1, '?', 'line\nbreak', '02.01.2020 at 12:30', no
?,?,?,?,?
% between rows
12	"b c"	plain '01.01.1970 at 00:00' yes
{1 'it\'s', 4 no}
{}
{0 -1.5e2,1 '%{,}',2 "'",3 ?}
"""
HEADER = "@relation r\n@attribute a real\n@attribute b {x,y}\n@data\n"


def write_and_read(tmp_path, text, name="rows.arff", **options):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_arff(tmp_path / name, **options)


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.arff", EDGE_CASES, {}),
        ("a.arff", "\ufeff" + EDGE_CASES.replace("\n", "\r\n").rstrip(), {}),
        ("a.arff", EDGE_CASES.replace("\n", "\r").encode("latin-1"), {"encoding": "latin-1"}),
        ("a.ARFF.gz", gzip.compress(EDGE_CASES.encode()), {}),
    ],
    ids=["utf-8", "windows", "latin-1", "gzip"],
)
def test_syntax_edge_cases_are_parsed(tmp_path, name, content, options):
    X, y = write_and_read(tmp_path, content, name, **options)
    assert list(X) == ["größe", "two words", "note", "day"]
    assert_array_equal(X["größe"], [1, np.nan, 12, 0, 0, -150])
    assert X["two words"].cat.categories.tolist() == ["?", "b c", "it's", "NA", "%{,}"]
    assert X["two words"].cat.codes.tolist() == [0, -1, 1, 2, 0, 4]
    assert X["note"].fillna("missing").tolist() == ["line\nbreak", "missing", "plain", "", "", "'"]
    assert X["day"][0] == pd.Timestamp(2020, 1, 2, 12, 30)
    assert X["day"].isna().tolist() == [False, True, False, False, False, True]
    assert (y.name, y.cat.categories.tolist()) == ("class", ["yes", "no", "never"])
    assert y.cat.codes.tolist() == [1, -1, 0, 1, 0, 0]


def test_label_parameter_and_row_weights(tmp_path):
    text = HEADER + "1,x,{0.5}\n{0 2}, {3}\n4,y\n"
    X, y, weights = write_and_read(tmp_path, text, label="a", return_weights=True)
    assert (list(X), y.tolist(), weights.tolist()) == (["b"], [1, 2, 4], [0.5, 3, 1])
    with pytest.warns(UserWarning, match="have weights"):
        write_and_read(tmp_path, text)


def test_large_sparse_file_has_sparse_columns(tmp_path, monkeypatch):
    monkeypatch.setattr(_arff, "MAX_DENSE_ELEMENTS", 3)
    X, _ = write_and_read(tmp_path, HEADER + "{0 2}\n{1 y}\n")
    assert X.sparse.to_coo().toarray().tolist() == [[2], [0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "1,z", r"line 5: 'b' has the value 'z'; it must be one of \['x', 'y'\]"),
        (HEADER + "\n1_0,x", "line 6: 'a' has the value '1_0'; it must be a number"),
        (HEADER + "1,5,x", "line 5: the row has 3 value"),
        (HEADER + ",x", "line 5: the row has 1 value"),
        (HEADER + "1,'x\n2,y'", "line 5: a quote is not closed"),
        (HEADER + "{1 x, 0 1}", "ascending indices below 2"),
        (HEADER + "{2 x}", "ascending indices below 2"),
        (HEADER + "{0 1", "a sparse row must be"),
        (HEADER + "1,x,{heavy}", "weight is 'heavy'; it must be a number"),
        (HEADER.replace("b {", "a {"), "line 3: 'a' is declared twice"),
        (HEADER.replace("x,y", "x,x"), "declares a value twice"),
        (HEADER.replace("real", "relational"), "line 2: an attribute needs"),
        (HEADER.replace("@data", ""), "no @data line"),
        ("a,b\n1,x", "line 1: unexpected token 'a'"),
        (HEADER.encode() + b"1,\xe9", "line 5: the byte 0xe9 is not valid UTF-8"),
    ],
)
def test_syntax_error_reports_line_number(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        write_and_read(tmp_path, text)
