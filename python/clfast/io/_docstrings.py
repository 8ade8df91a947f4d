"""Shared docstring entries of the readers and writers."""

IO_DOCSTRING_ENTRIES = {
    "input_path": """
        path : str or path-like
            File to read, which may be compressed.""",
    "output_path": """
        path : str or path-like
            File to write as UTF-8, compressed if its extension is that of a compression format,
            such as .gz or .zst.""",
    "encoding": """
        encoding : str, default="utf-8"
            Text encoding of the input.""",
}
