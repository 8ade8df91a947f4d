"""Conversion of Weka's ARFF files to data frames."""

import math
import re
import reprlib
import unicodedata
import warnings
from array import array
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from clfast._tables.input_source import InputSource
from clfast._tables.table import find_column
from clfast._utils.docstrings import expand_docstrings_with
from clfast._utils.optional_dependencies import require_extra
from clfast._utils.typing import Float64Array, StrPath
from clfast.io._arff_syntax import ArffTokenizer, Attribute, read_header, unquote
from clfast.io._docstrings import IO_DOCSTRING_ENTRIES
from clfast.io._lines import iterate_lines

#: If all rows are sparse and there are more elements than this, numeric columns are sparse.
MAX_DENSE_ELEMENTS = 2**24
#: An index with more digits could overflow int64.
_MAX_INDEX_DIGITS = 18
#: The `strptime` directives for the fields of Java's date patterns, by field and then by letter.
_DATE_FIELDS = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "EEEE": "%A", "EEE": "%a"}
_DATE_LETTERS = dict(zip("MdHhmsSaZX", "mdHIMSfpzz", strict=True))


class _DataSection(NamedTuple):
    #: Numbers, nominal codes, POSIX timestamps and indices into `strings`. NaN is a missing value.
    values: sp.csc_array
    strings: list[str]
    weights: Float64Array
    all_rows_sparse: bool


@expand_docstrings_with(IO_DOCSTRING_ENTRIES)
def read_arff(
    path: StrPath,
    *,
    label: str | None = None,
    encoding: str = "utf-8",
    return_weights: bool = False,
) -> tuple[Any, ...]:
    """Read an ARFF file with pandas.

    Nominal attributes become categorical, with their declared values as the categories, in order.

    Parameters
    ----------
    %(input_path)s
    label : str or None, default=None
        Name of the target attribute. None selects the last attribute.
    %(encoding)s
    return_weights : bool, default=False
        Whether to return the sample weights.

    Returns
    -------
    X : DataFrame of shape (n_samples, n_attributes - 1)
        All attributes except the target.
    y : Series of shape (n_samples,)
        The target attribute.
    weights : ndarray of shape (n_samples,)
        The weight of each sample. Returned only if `return_weights` is True.
    """
    require_extra("pandas", "reading ARFF")
    import pandas as pd

    tokenizer = ArffTokenizer(
        Path(path), iterate_lines(InputSource.from_path(Path(path), encoding, "txt"))
    )
    attributes = read_header(tokenizer)
    names = [attribute.name for attribute in attributes]
    target_index = len(names) - 1 if label is None else find_column(tokenizer.path, names, label)
    values, strings, weights, all_rows_sparse = _read_data_section(tokenizer, attributes)
    use_sparse_columns = all_rows_sparse and math.prod(values.shape) > MAX_DENSE_ELEMENTS
    columns = {}
    for index, attribute in enumerate(attributes):
        column_slice = slice(*values.indptr[index : index + 2])
        column = np.zeros(len(weights))
        column[values.indices[column_slice]] = values.data[column_slice]
        if use_sparse_columns and attribute.data_type == "numeric" and index != target_index:
            columns[attribute.name] = pd.arrays.SparseArray(column, fill_value=0.0)
        else:
            columns[attribute.name] = _decode_column(attribute, column, strings)
    y = pd.Series(columns.pop(names[target_index]), name=names[target_index])
    X = pd.DataFrame(columns, index=y.index)
    if not return_weights and (weights != 1).any():
        message = f"the rows of {path} have weights, which are ignored unless return_weights=True"
        warnings.warn(message, stacklevel=2)
    return (X, y, weights) if return_weights else (X, y)


def _decode_column(attribute: Attribute, column: Float64Array, strings: list[str]) -> object:
    import pandas as pd

    if attribute.data_type == "numeric":
        return column
    if attribute.data_type == "date":
        return np.round(column * 1000).astype("M8[ms]")
    codes = np.nan_to_num(column, nan=-1).astype(np.int64)
    if attribute.data_type == "string":
        return np.array([None if code < 0 else strings[code] for code in codes], object)
    return pd.Categorical.from_codes(codes, list(attribute.codes))


def _read_data_section(tokenizer: ArffTokenizer, attributes: list[Attribute]) -> _DataSection:
    # Index 0 is the empty string, which is the value of a string that a sparse row omits.
    strings = [""]
    parsers = [_create_value_parser(attribute, strings) for attribute in attributes]
    n_attributes = len(attributes)
    values = array("d")
    indices = array("q")
    indptr = array("q", [0])
    weights = array("d")
    all_rows_sparse = True
    for tokens in tokenizer:
        has_weight = len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}"
        weights.append(_parse_weight(tokenizer, tokens[-2]) if has_weight else 1)
        tokens = tokens[:-3] if has_weight else tokens
        column_indices: Iterable[int] = range(n_attributes)
        if tokens[0] == "{":
            column_indices = _parse_sparse_indices(tokenizer, tokens, n_attributes)
            tokens = tokens[2:-1:2]
        elif len(tokens) != n_attributes:
            raise tokenizer.create_error(
                f"the row has {len(tokens)} value(s) for {n_attributes} attributes; write a "
                "missing value as ?, and quote a value that contains a space or a comma"
            )
        else:
            all_rows_sparse = False
        for index, token in zip(column_indices, tokens, strict=True):
            try:
                values.append(math.nan if token == "?" else parsers[index](unquote(token)))
            except KeyError, ValueError, re.error:
                message = _describe_invalid_value(attributes[index], unquote(token))
                raise tokenizer.create_error(message) from None
        indices.extend(column_indices)
        indptr.append(len(values))
    matrix = sp.csr_array(
        (np.array(values), np.array(indices), np.array(indptr)), (len(weights), n_attributes)
    )
    return _DataSection(matrix.tocsc(), strings, np.array(weights), all_rows_sparse)


def _parse_weight(tokenizer: ArffTokenizer, token: str) -> float:
    try:
        return _parse_number(token)
    except ValueError:
        message = f"the row's weight is {reprlib.repr(token)}; it must be a number"
        raise tokenizer.create_error(message) from None


def _parse_sparse_indices(
    tokenizer: ArffTokenizer, tokens: list[str], n_attributes: int
) -> list[int]:
    indices = [
        int(token)
        for token in tokens[1:-1:2]
        if token.isdecimal() and len(token) <= _MAX_INDEX_DIGITS
    ]
    is_complete = tokens[-1] == "}" and len(tokens) == 2 * len(indices) + 2
    if (
        not is_complete
        or indices != sorted(set(indices))
        or max(indices, default=0) >= n_attributes
    ):
        raise tokenizer.create_error(
            "a sparse row must be {index value, ...}, with ascending indices below "
            f"{n_attributes}; got {reprlib.repr(' '.join(tokens))}"
        )
    return indices


def _create_value_parser(attribute: Attribute, strings: list[str]) -> Callable[[str], float]:
    """Return a function that encodes a value as a float. It appends string values to `strings`."""
    nfc_codes = {unicodedata.normalize("NFC", text): code for text, code in attribute.codes.items()}
    date_format = attribute.date_format and re.sub(
        r"'[^']*'|([a-zA-Z])\1*|%", _translate_date_field, attribute.date_format
    )

    def store_string(text: str) -> float:
        strings.append(text)
        return len(strings) - 1

    def parse_nominal(text: str) -> float:
        code = attribute.codes.get(text)
        return nfc_codes[unicodedata.normalize("NFC", text)] if code is None else code

    def parse_date(text: str) -> float:
        date = datetime.strptime(text, date_format) if date_format else datetime.fromisoformat(text)
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp()

    return {
        "numeric": _parse_number,
        "nominal": parse_nominal,
        "string": store_string,
        "date": parse_date,
    }[attribute.data_type]


def _parse_number(text: str) -> float:
    # `float` accepts underscores between digits, but ARFF does not.
    if "_" in text:
        raise ValueError(text)
    return float(text)


def _translate_date_field(match: re.Match[str]) -> str:
    """Translate a field of a Java date pattern. An unsupported one becomes an invalid directive."""
    if match[1] is None:
        return match[0].strip("'").replace("%", "%%") or "'"
    return _DATE_FIELDS.get(match[0], f"%{_DATE_LETTERS.get(match[1], '!')}")


def _describe_invalid_value(attribute: Attribute, text: str) -> str:
    expected = {
        "numeric": "a number",
        "nominal": f"one of {reprlib.repr(list(attribute.codes))}",
        "date": f"a date like {attribute.date_format or '2001-12-31T23:59:00'}",
    }[attribute.data_type]
    return (
        f"{reprlib.repr(attribute.name)} has the value {reprlib.repr(text)}; it must be "
        f"{expected}, or ?"
    )
