"""Keys from a plain terminal, so that SSH works with no display."""

from __future__ import annotations

import os
import re
import select
import termios
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from recorder.session.takes import Action
from recorder.streams.clocks import SECOND
from recorder.teleop.keys import actions

_HELD_NS = SECOND * 7 // 10  # a terminal cannot tell a held key from one pressed again; this outlasts its repeat delay
_SEQUENCE_NS = SECOND // 8  # an arrow starts with the same byte as Esc, and the rest may come a packet later
_KEY = re.compile(rb"\x1b\[[0-?]*[ -/]*[@-~]|\x1bO.|\x1b[^\x1b]|.", re.DOTALL)
_UNFINISHED = re.compile(rb"\x1b(\[[0-?]{0,16}|O)?\Z")
_NAMES = {b"\x1b[C": "right", b"\x1bOC": "right", b"\x1b[D": "left", b"\x1bOD": "left", b"\x1b": "esc"}


class Terminal:
    def __init__(self, descriptor: int) -> None:
        self.pollable: int | None = descriptor
        self._unfinished, self._unfinished_ns = b"", 0
        self._arrived_ns: dict[str, int] = {}

    @property
    def can_ask(self) -> bool:
        return self.pollable is not None

    def is_settled(self, now_ns: int) -> bool:
        return True

    def read(self, now_ns: int) -> list[Action]:
        typed = self._typed()
        if not typed and now_ns - self._unfinished_ns < _SEQUENCE_NS:
            return []
        data, self._unfinished = self._unfinished + typed, b""
        if typed and (start := _UNFINISHED.search(data)):
            data, self._unfinished, self._unfinished_ns = data[: start.start()], start[0], now_ns
        names = (_NAMES.get(key) or key.decode(errors="replace").lower() for key in _KEY.findall(data))
        return actions(name for name in names if self._is_new_press(name, now_ns))

    def _is_new_press(self, name: str, now_ns: int) -> bool:
        last, self._arrived_ns[name] = self._arrived_ns.get(name), now_ns
        return last is None or now_ns - last >= _HELD_NS

    def _typed(self) -> bytes:
        if self.pollable is None or not select.select([self.pollable], [], [], 0)[0]:
            return b""
        with suppress(OSError):
            if typed := os.read(self.pollable, 1024):
                return typed
        self.pollable = None  # it has hung up
        return b""


@contextmanager
def open_terminal(descriptor: int = 0) -> Iterator[Terminal | None]:
    """None where there is no terminal, or it belongs to another job. Its settings are put back on the way out."""
    if not os.isatty(descriptor) or _is_in_background(descriptor):
        yield None
        return
    before, settings = termios.tcgetattr(descriptor), termios.tcgetattr(descriptor)
    settings[0] &= ~termios.IXON  # Ctrl-S would freeze the display
    settings[3] &= ~(termios.ECHO | termios.ICANON)
    settings[6][termios.VMIN], settings[6][termios.VTIME] = 1, 0
    settings[6][termios.VSUSP] = os.fpathconf(descriptor, "PC_VDISABLE")  # and Ctrl-Z would freeze capture
    try:
        _set(descriptor, settings)
        yield Terminal(descriptor)
    finally:
        with suppress(termios.error):
            _set(descriptor, before)


def _set(descriptor: int, settings: list[Any]) -> None:
    termios.tcsetattr(descriptor, termios.TCSANOW, settings)  # without waiting for output that nobody may be reading
    termios.tcflush(descriptor, termios.TCIFLUSH)  # keys meant for the shell do not reach us, nor ours the shell


def _is_in_background(descriptor: int) -> bool:
    try:
        return os.tcgetpgrp(descriptor) != os.getpgrp()
    except OSError:  # it is not our controlling terminal, so job control does not apply
        return False
