"""Fits text to terminal cells. A row is a list of rich segments: never markup, and far cheaper than rich tables."""

from __future__ import annotations

from functools import lru_cache

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from rich.text import Text

from recorder.text import printable

Row = list[Segment]

ELLIPSIS = "…"
BLOCK = "█"

_WRAPPER = Console(width=80, height=24, color_system=None)


def span(text: str, style: str = "none") -> Segment:
    return Segment(printable(text), Style.parse(style))


def shorten(text: str, width: int) -> str:
    text = printable(text)
    return text if cell_len(text) <= width else set_cell_size(text, max(width - 1, 0)) + ELLIPSIS


def shorten_start(text: str, width: int) -> str:
    """Cuts the start of the text instead of the end, as suits a path."""
    return shorten(text[::-1], width)[::-1]


def column(text: str, width: int) -> str:
    return set_cell_size(shorten(text, width), width)


def centre(text: str, width: int) -> str:
    text = shorten(text, width)
    return set_cell_size(" " * ((width - cell_len(text)) // 2) + text, width)


@lru_cache(maxsize=64)
def wrap(text: str, width: int, most_lines: int | None = None) -> tuple[str, ...]:
    """Cuts the middle of text that is too long, because a message ends with the next step."""
    width = max(width, 2)
    lines = [line.plain.rstrip() for line in Text(printable(text)).wrap(_WRAPPER, width)]
    if most_lines is None or len(lines) <= most_lines:
        return tuple(lines)
    return (shorten(lines[0] + ELLIPSIS, width), *lines[len(lines) - max(most_lines, 1) + 1 :])
