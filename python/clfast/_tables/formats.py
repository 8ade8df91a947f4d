"""Detection of a file's format and codec from its extensions."""

from pathlib import Path

#: The format of a directory in which each file is one document. Checkpoints store the value.
DOCUMENT_DIRECTORY = "folder"
#: The formats that are both read and written.
_OUTPUT_FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
}
_WORKBOOK_FORMATS = dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "xlsx")
_TABLE_FORMATS = _OUTPUT_FORMATS | _WORKBOOK_FORMATS | {".json": "json"}
_LINE_FORMATS = dict.fromkeys(".txt .text .ft .fasttext .train .valid .test".split(), "txt")
#: The values are modules of the standard library's package `compression`.
_CODECS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2", ".xz": "lzma"}
_CODEC_HINT = "followed by .gz, .zst, .bz2 or .xz if it is compressed"


def get_codec(path: Path) -> str | None:
    return _CODECS.get(path.suffix.lower())


def strip_codec_extension(path: Path) -> Path:
    return path.with_suffix("") if get_codec(path) else path


def get_extension(path: Path) -> str:
    return strip_codec_extension(path).suffix.lower()


def get_format(path: Path) -> str | None:
    return (_TABLE_FORMATS | _LINE_FORMATS).get(get_extension(path))


def has_table_extension(path: Path) -> bool:
    return get_extension(path) in _TABLE_FORMATS


def has_output_extension(path: Path) -> bool:
    return get_extension(path) in _OUTPUT_FORMATS


def is_dataset_path(path: Path) -> bool:
    return path.is_dir() or get_format(path) is not None


def infer_input_format(path: Path) -> str:
    if (file_format := get_format(path)) is None:
        raise ValueError(
            f"cannot infer the format of {path} from its name; it must end in .csv, .tsv, .json, "
            f".jsonl, .parquet, .xlsx or .txt, {_CODEC_HINT}, or be given with --format"
        )
    return file_format


def infer_output_format(path: Path) -> str:
    if get_extension(path) in _WORKBOOK_FORMATS:
        raise ValueError(
            f"cannot write {path}: a workbook would truncate long texts; use a .csv, .tsv, .jsonl "
            "or .parquet file"
        )
    if not has_output_extension(path):
        raise ValueError(
            f"cannot infer the format of {path} from its name; it must end in .csv, .tsv, .jsonl "
            f"or .parquet, {_CODEC_HINT}"
        )
    return _OUTPUT_FORMATS[get_extension(path)]
