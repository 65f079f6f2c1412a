"""Escape user-supplied text for display."""

import re

# Control codes, line separators, bidirectional controls, and surrogates from undecodable names.
_UNPRINTABLE_PATTERN = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_unprintable(text: str) -> str:
    """Return `text` as one line, with Python escape sequences for unprintable characters."""
    return _UNPRINTABLE_PATTERN.sub(lambda match: ascii(match[0])[1:-1], text)
