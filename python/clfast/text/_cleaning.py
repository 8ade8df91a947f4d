"""Removal of markup and boilerplate, which would otherwise dominate text clustering."""

import pyarrow as pa
import pyarrow.compute as pc

from clfast import _core
from clfast._utils.string_arrays import to_packed
from clfast._utils.typing import ArrowStrings
from clfast.text._duplicates import NORMALIZED_WORDS

#: URLs, HTML tags and HTML entities.
_MARKUP = r"(?:https?://|www\.)[^\s<>]+|</?[a-zA-Z][^<>]*>|&(?:#[0-9]+|#x[0-9a-fA-F]+|[a-zA-Z]+);"
#: A passage is boilerplate if its document frequency reaches both of these thresholds.
MIN_BOILERPLATE_FRACTION = 0.02
MIN_BOILERPLATE_TEXTS = 10


class TextCleaner:
    """Remover of markup and of the boilerplate learned from `texts`, which must be distinct.

    A text that consists only of markup or boilerplate is left unchanged.
    """

    def __init__(self, texts: list[str]) -> None:
        min_texts = max(int(MIN_BOILERPLATE_FRACTION * len(texts)), MIN_BOILERPLATE_TEXTS)
        documents = to_packed(_remove_markup(texts))
        analyzer = NORMALIZED_WORDS.text_analyzer
        self._boilerplate = _core.Boilerplate(_core.CallContext(), analyzer, documents, min_texts)

    def clean(self, texts: list[str] | ArrowStrings) -> list[str] | ArrowStrings:
        """Return the cleaned texts: Arrow strings if no boilerplate was learned, else a list."""
        texts = _remove_markup(texts)
        if self._boilerplate.is_empty():
            return texts
        analyzer = NORMALIZED_WORDS.text_analyzer
        return self._boilerplate.clean_documents(_core.CallContext(), analyzer, to_packed(texts))


def _remove_markup(texts: list[str] | ArrowStrings) -> ArrowStrings:
    if isinstance(texts, list):
        texts = pa.array(texts, pa.large_string())
    cleaned = pc.replace_substring_regex(texts, _MARKUP, " ")
    return pc.if_else(pc.match_substring_regex(cleaned, r"[\pL\pN]"), cleaned, texts)
