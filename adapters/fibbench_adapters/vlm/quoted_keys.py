"""Removing an API key from a server's message, in whatever encoding the server quotes it."""

from __future__ import annotations

import base64
import html
import re
from urllib.parse import unquote

SHORTEST_SECRET = 8
_PLACEHOLDER = "<key>"
_DEEPEST_ESCAPING = 4
_BACKSLASH_ESCAPE = re.compile(r"""\\(?:u00([0-7][0-9a-fA-F])|x([0-7][0-9a-fA-F])|([\\/"']))""")
_WORD = re.compile(r"""[^\s"'<>]+""")


def without_key(text: str, key: str) -> str:
    """Undo JSON, URL and HTML escapes, and replace the key and every word that holds a piece of it."""
    if not key:
        return text
    for _ in range(_DEEPEST_ESCAPING):
        for unescape in (_unescape_backslashes, html.unescape, unquote):
            text = unescape(text.replace(key, "\0"))
    pieces = _pieces(key)
    text = _WORD.sub(lambda word: "\0" if any(piece in word[0] for piece in pieces) else word[0], text)
    return " ".join(text.replace(key, "\0").replace("\0", _PLACEHOLDER).split())


def _unescape_backslashes(text: str) -> str:
    return _BACKSLASH_ESCAPE.sub(lambda found: found[3] or chr(int(found[1] or found[2], 16)), text)


def _pieces(key: str) -> set[str]:
    """Every run of `SHORTEST_SECRET` characters of the key, and of its hex and base64 forms."""
    data = key.encode()
    # Base64 works in threes of bytes, so its text depends on where in a longer message the key begins.
    encoders = base64.b64encode, base64.urlsafe_b64encode
    encoded = [encode(data[start:]).decode() for encode in encoders for start in range(3)]
    forms = key, data.hex(), data.hex().upper(), *encoded
    return {
        form[at : at + SHORTEST_SECRET] for form in forms for at in range(len(form) - SHORTEST_SECRET + 1)
    }
