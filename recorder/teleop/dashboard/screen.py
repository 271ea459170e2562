"""Draws the dashboard on a terminal. Sets no terminal mode, so a killed recorder leaves the terminal usable."""

from __future__ import annotations

import os
import time
from collections import deque

from rich.cells import cell_len
from rich.console import COLOR_SYSTEMS, Console
from rich.control import Control
from rich.segment import Segment

from recorder.capture.events import Event, Finished, Serving, Status
from recorder.journal.reports import Notice
from recorder.teleop.background import BACKLOG, Presenter
from recorder.teleop.dashboard.cells import BLOCK, ELLIPSIS, Row
from recorder.teleop.dashboard.layout import render_beside_code
from recorder.teleop.dashboard.notices import RecentNotices
from recorder.teleop.lines import plain_line
from recorder.teleop.qr_code import qr_lines

CLOSING_WARNINGS = 5
REPAINT_EVERY_S = 5.0  # repairs unchanged rows that stray output, such as another process's, overwrote
ERASE_TO_END = "\x1b[K"


class DashboardPresenter(Presenter):
    def __init__(self, descriptor: int, encoding: str) -> None:
        self._descriptor = descriptor
        self._encoding = encoding
        console = Console(force_terminal=True)
        self._colour_system = COLOR_SYSTEMS[console.color_system or "standard"]
        self._no_colour = console.no_color
        self._fallbacks = {
            ord(glyph): fallback
            for glyph, fallback in ((BLOCK, "#"), (ELLIPSIS, "~"))
            if not glyph.encode(encoding, "ignore")
        }
        self._recent = RecentNotices()
        self._errors: deque[tuple[float, Event]] = deque(maxlen=BACKLOG)
        self._warnings: deque[tuple[float, Event]] = deque(maxlen=CLOSING_WARNINGS)
        self._summary: list[tuple[float, Event]] = []
        self._rows: list[Row] = []
        self._link = ""
        self._width = 0
        self._repainted_at = 0.0

    def event(self, event: Event, unix_time: float) -> bytes:
        self._recent.event(event)
        if isinstance(event, Notice):
            if event.event != "info":
                (self._errors if event.event == "error" else self._warnings).append((unix_time, event))
        elif isinstance(event, Serving):
            self._link = event.link
        elif isinstance(event, Finished):
            self._summary = [(unix_time, event)]
        return b""

    def status(self, status: Status) -> bytes:
        now = time.monotonic()
        width, height = self._size()
        code = qr_lines(self._link, self._encoding)
        rows = render_beside_code(status, self._recent.current(), width, height, self._link, code)
        if rows == self._rows and width == self._width:
            return b""
        # The first frame scrolls the terminal's old content into its scrollback.
        parts = [] if self._rows else ["\n" * (height - 1)]
        repaint = (width, height) != (self._width, len(self._rows)) or now - self._repainted_at > REPAINT_EVERY_S
        if repaint:
            self._repainted_at = now
        for index, row in enumerate(rows):
            if repaint or row != self._rows[index]:
                parts.append(f"{Control.move_to(0, index)}{self._ansi(row, width)}")
        parts.append(str(Control.move_to(min(Segment.get_line_length(rows[-1]), width - 1), height - 1)))
        self._rows, self._width = rows, width
        return "".join(parts).encode(self._encoding)

    def closing(self) -> bytes:
        entries = sorted([*self._errors, *self._warnings], key=lambda entry: entry[0]) + self._summary
        lines = ([""] if self._rows else []) + [plain_line(event, unix_time) for unix_time, event in entries]
        return "".join(f"{line}\r\n" for line in lines).encode(self._encoding, "backslashreplace")

    def _size(self) -> tuple[int, int]:
        try:
            width, height = os.get_terminal_size(self._descriptor)
        except OSError:  # the terminal has closed
            width = height = 0
        return width or 80, height or 24  # a serial console reports 0

    def _ansi(self, row: Row, width: int) -> str:
        parts = []
        cells = 0
        for text, style, _ in Segment.remove_color(row) if self._no_colour else row:
            text = text.translate(self._fallbacks).encode(self._encoding, "replace").decode(self._encoding)
            cells += cell_len(text)
            parts.append(style.render(text, color_system=self._colour_system) if style else text)
        # After a full row the cursor is still on the last cell, so erasing would clear that cell.
        return "".join(parts) + (ERASE_TO_END if cells < width else "")
