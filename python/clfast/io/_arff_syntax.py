"""Tokenization of ARFF files, and parsing of their headers."""

import re
import reprlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

_WORD = r"""[^\x00-\x20,{}%'"]+"""
_TOKEN = re.compile(rf"""{_WORD}|[{{}}]|'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|%.*|['"]""")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|[0-3][0-7]{0,2}|[4-7][0-7]?|.)")
_CONTROL_CHARACTERS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_DATA_TYPES = {
    "real": "numeric",
    "integer": "numeric",
    "numeric": "numeric",
    "string": "string",
    "date": "date",
}


class ArffTokenizer:
    """Iterates over the token lists of the non-empty lines. Quoted tokens retain their quotes."""

    def __init__(self, path: Path, lines: Iterable[str]) -> None:
        self.path = path
        self._line_number = 0
        # As in Weka, a lone CR is a line terminator in any file.
        self._lines = enumerate((part for line in lines for part in line.split("\r")), 1)

    def __iter__(self) -> Iterator[list[str]]:
        for line_number, line in self._lines:
            self._line_number = line_number
            tokens = _TOKEN.findall(line)
            if tokens and tokens[-1][0] == "%":
                tokens.pop()
            if "'" in tokens or '"' in tokens:
                raise self.create_error(
                    "a quote is not closed; quote the value, and escape ' in it as \\'"
                )
            if tokens:
                yield tokens

    def create_error(self, message: str) -> ValueError:
        return ValueError(f"{self.path}, line {self._line_number}: {message}")


def unquote(token: str) -> str:
    if token[0] not in "'\"":
        return token
    if "\\" not in token:
        return token[1:-1]
    # Java's escapes are UTF-16 code units, so a surrogate pair must be merged.
    code_units = _ESCAPE.sub(_decode_escape, token[1:-1]).encode("utf-16-le", "surrogatepass")
    return code_units.decode("utf-16-le", "replace")


def _decode_escape(match: re.Match[str]) -> str:
    escape = match[1]
    if escape[0] in "01234567":
        return chr(int(escape, 8))
    return chr(int(escape[1:], 16)) if len(escape) == 5 else _CONTROL_CHARACTERS.get(escape, escape)


@dataclass(frozen=True)
class Attribute:
    name: str
    #: "numeric", "nominal", "string" or "date".
    data_type: str
    #: The code of each nominal value.
    codes: dict[str, int] = field(default_factory=dict)
    #: The format of a date, as a Java `SimpleDateFormat` pattern.
    date_format: str | None = None


def read_header(tokenizer: ArffTokenizer) -> list[Attribute]:
    attributes: dict[str, Attribute] = {}
    for keyword, *arguments in tokenizer:
        match keyword.lower():
            case "@relation":
                pass
            case "@attribute":
                attribute = _parse_attribute(tokenizer, arguments)
                if attributes.setdefault(attribute.name, attribute) is not attribute:
                    raise tokenizer.create_error(
                        f"{reprlib.repr(attribute.name)} is declared twice"
                    )
            case "@data" if attributes and not arguments:
                return list(attributes.values())
            case _:
                raise tokenizer.create_error(
                    f"unexpected token {reprlib.repr(keyword)}; an ARFF header has @relation, "
                    "@attribute lines, and then @data on a separate line"
                )
    raise ValueError(f"{tokenizer.path} has no @data line")


def _parse_attribute(tokenizer: ArffTokenizer, tokens: list[str]) -> Attribute:
    match tokens:
        case [name, "{", *values, "}"] if not {"{", "}"} & set(values):
            codes = {unquote(value): code for code, value in enumerate(values)}
            if len(codes) < len(values):
                raise tokenizer.create_error(
                    f"{reprlib.repr(unquote(name))} declares a value twice: "
                    f"{reprlib.repr(Counter(map(unquote, values)).most_common(1)[0][0])}"
                )
            return Attribute(unquote(name), "nominal", codes)
        case [name, type_name, *options] if type_name.lower() in _DATA_TYPES:
            data_type = _DATA_TYPES[type_name.lower()]
            # The option of a numeric type is a range, which is ignored, as in Weka.
            date_format = unquote(options[0]) if options and data_type == "date" else None
            return Attribute(unquote(name), data_type, date_format=date_format)
    raise tokenizer.create_error(
        "an attribute needs a name, quoted if it contains spaces, and then a type: numeric, "
        "integer, real, string, date or {value, ...}; "
        f"got {reprlib.repr(' '.join(tokens))}"
    )
