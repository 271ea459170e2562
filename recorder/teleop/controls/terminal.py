"""Reads keys from a plain terminal, so that they work over SSH without a display."""

from __future__ import annotations

import os
import re
import select
import termios
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from recorder.capture.commands import Command, Keymap, key_name
from recorder.capture.inputs import Keys
from recorder.sources.clocks import SECOND

_HELD_NS = SECOND * 7 // 10  # longer than the key repeat delay: a terminal cannot tell a held key from a new press
_SEQUENCE_NS = SECOND // 8  # an arrow key starts with the Esc byte, and the rest may arrive in a later packet
_KEY = re.compile(rb"\x1b\[[0-?]*[ -/]*[@-~]|\x1bO.|\x1b[^\x1b]|[\xc2-\xf4][\x80-\xbf]+|.", re.DOTALL)
_UNFINISHED = re.compile(rb"\x1b(\[[0-?]{0,16}|O)?\Z")
_BY_LETTER = {"A": "up", "B": "down", "C": "right", "D": "left", "H": "home", "F": "end"}
_BY_NUMBER = {1: "home", 2: "insert", 3: "delete", 4: "end", 5: "pageup", 6: "pagedown"}
_BY_NUMBER |= {code: f"f{n}" for n, code in enumerate((11, 12, 13, 14, 15, 17, 18, 19, 20, 21, 23, 24), 1)}
_NAMES = {f"\x1b{start}{letter}".encode(): name for letter, name in _BY_LETTER.items() for start in "[O"}
_NAMES |= {f"\x1b[{code}~".encode(): name for code, name in _BY_NUMBER.items()}
_NAMES |= {f"\x1bO{letter}".encode(): f"f{n}" for n, letter in enumerate("PQRS", 1)}
_NAMES |= {b"\x1b": "esc", b"\x7f": "backspace", b"\b": "backspace"}


class TerminalKeys(Keys):
    def __init__(self, descriptor: int, keymap: Keymap) -> None:
        self._keymap = keymap
        self.pollable: int | None = descriptor
        self._unfinished, self._unfinished_ns = b"", 0
        self._arrived_ns: dict[str, int] = {}
        self._read_ns = 0

    @property
    def can_ask(self) -> bool:
        return self.pollable is not None

    def read(self, now_ns: int) -> list[Command]:
        typed, last_read_ns, self._read_ns = self._typed(), self._read_ns, now_ns
        if not typed and now_ns - self._unfinished_ns < _SEQUENCE_NS:
            return []
        data, self._unfinished = self._unfinished + typed, b""
        if typed and (start := _UNFINISHED.search(data)):
            data, self._unfinished, self._unfinished_ns = data[: start.start()], start[0], now_ns
        names = Counter(_NAMES.get(key) or key_name(key.decode(errors="replace")) for key in _KEY.findall(data))
        # Several repeats in one read may have started right after the previous read.
        new = [name for name, times in names.items() if self._is_new(name, last_read_ns if times > 1 else now_ns)]
        self._arrived_ns |= dict.fromkeys(names, now_ns)
        return self._keymap.commands(new)

    def _is_new(self, name: str, arrived_ns: int) -> bool:
        return name not in self._arrived_ns or arrived_ns - self._arrived_ns[name] >= _HELD_NS

    def _typed(self) -> bytes:
        if self.pollable is None or not select.select([self.pollable], [], [], 0)[0]:
            return b""
        with suppress(OSError):
            if typed := os.read(self.pollable, 1024):
                return typed
        self.pollable = None  # the terminal hung up
        return b""


@contextmanager
def open_terminal(keymap: Keymap, descriptor: int = 0) -> Iterator[TerminalKeys | None]:
    """Yields None if there is no terminal, or this process is in the background. Restores the settings on exit."""
    if not os.isatty(descriptor) or _is_in_background(descriptor):
        yield None
        return
    before, settings = termios.tcgetattr(descriptor), termios.tcgetattr(descriptor)
    settings[0] &= ~termios.IXON  # Ctrl-S would freeze the display
    settings[3] &= ~(termios.ECHO | termios.ICANON)
    settings[6][termios.VMIN], settings[6][termios.VTIME] = 1, 0
    settings[6][termios.VSUSP] = os.fpathconf(descriptor, "PC_VDISABLE")  # Ctrl-Z would freeze capture
    try:
        _set(descriptor, settings)
        yield TerminalKeys(descriptor, keymap)
    finally:
        with suppress(termios.error):
            _set(descriptor, before)


def _set(descriptor: int, settings: list[Any]) -> None:
    termios.tcsetattr(descriptor, termios.TCSANOW, settings)  # do not wait for output that nobody may be reading
    termios.tcflush(descriptor, termios.TCIFLUSH)  # drop unread keys, so none crosses between us and the shell


def _is_in_background(descriptor: int) -> bool:
    try:
        return os.tcgetpgrp(descriptor) != os.getpgrp()
    except OSError:  # not our controlling terminal, so job control does not apply
        return False
