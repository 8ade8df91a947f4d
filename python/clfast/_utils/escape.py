"""Escaping of untrusted text for terminal output."""

import unicodedata

_BIDI_OVERRIDES = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def escape_control_characters(text: str) -> str:
    """Escape control characters, surrogates, line separators and bidirectional overrides."""
    return "".join(
        ascii(character)[1:-1]
        if unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp")
        or unicodedata.bidirectional(character) in _BIDI_OVERRIDES
        else character
        for character in text
    )
