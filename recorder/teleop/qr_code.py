"""Draws a link as a QR code, in text."""

from __future__ import annotations

from functools import lru_cache
from itertools import zip_longest
from urllib.parse import urlsplit

import segno

from recorder.sources.hosts import is_loopback

QR_STYLE = "color(231) on color(16)"  # white on black in every terminal theme
_BLOCKS = "█▀▄ "  # by which halves are dark; without colours, this still scans on a dark terminal


@lru_cache(maxsize=1)
def qr_lines(link: str, encoding: str) -> tuple[str, ...]:
    """Empty if no phone can reach the link, or if the terminal's encoding lacks the blocks."""
    if is_loopback(urlsplit(link).hostname or "localhost") or "?" in _BLOCKS.encode(encoding, "replace").decode(
        encoding
    ):
        return ()
    rows = [list(row) for row in segno.make_qr(link, error="L").matrix_iter(border=2)]
    pairs = zip_longest(rows[::2], rows[1::2], fillvalue=[0] * len(rows))
    return tuple("".join(_BLOCKS[2 * top + low] for top, low in zip(*pair, strict=True)) for pair in pairs)
