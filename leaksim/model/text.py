"""Bytes of a user's file to text."""

from charset_normalizer import from_bytes

# In order of trust: the library's own ranking can put cp1252 before valid UTF-8.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def decoded(data: bytes) -> str | None:
    """None if the bytes are not text."""
    readable = from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0)
    text = min(readable, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    return None if text is None else str(text).removeprefix("\ufeff")
