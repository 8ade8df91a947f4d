"""Detection of the format of a corpus file from its extension."""

from pathlib import Path

from clfast._tables.formats import get_extension

_FORMATS = {
    **dict.fromkeys([".conllu", ".conll"], "conllu"),
    **dict.fromkeys([".ptb", ".mrg", ".tree", ".trees", ".penn", ".psd"], "brackets"),
}


def get_sentence_format(path: Path) -> str | None:
    """Return "conllu", "brackets", or None for any other extension."""
    return _FORMATS.get(get_extension(path))
