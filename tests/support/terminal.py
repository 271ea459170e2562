"""Runs `recorder` in a real pseudo-terminal, and shows what a person would see."""

import fcntl
import os
import pty
import select
import signal
import struct
import subprocess
import termios
from contextlib import suppress

import pyte

from .command import RECORDER, until


class Pty:
    """Programs use `tty`. `output` and `screen` are brought up to date by `text()`."""

    def __init__(self):
        self._keyboard, self.tty = pty.openpty()
        self.output = b""
        self.screen = pyte.Screen(80, 24)
        self._stream = pyte.ByteStream(self.screen)
        self.resize(80, 24)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.hang_up()
        os.close(self.tty)

    def resize(self, width, height):
        fcntl.ioctl(self.tty, termios.TIOCSWINSZ, struct.pack("4H", height, width, 0, 0))
        self.screen.resize(height, width)

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def text(self):
        while self._keyboard is not None and select.select([self._keyboard], [], [], 0)[0]:
            self.output += (data := os.read(self._keyboard, 65536))
            self._stream.feed(data)
        return "\n".join(self.screen.display)

    def wait_for(self, condition):
        """Returns the text."""
        until(lambda: self.text() and condition(), self.text)
        return self.text()

    def hang_up(self):
        if self._keyboard is not None:
            os.close(self._keyboard)
            self._keyboard = None


class InTerminal(Pty):
    def __init__(self, *arguments, env=None, prefix=()):
        super().__init__()
        self.settings_before = termios.tcgetattr(self.tty)
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *prefix, RECORDER, *map(str, arguments)],
            stdin=self.tty,
            stdout=self.tty,
            stderr=self.tty,
            env=os.environ | {"TERM": "xterm-256color", "LANG": "C.UTF-8"} | (env or {}),
        )

    def __exit__(self, *_):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        super().__exit__()

    def see(self, words):
        until(lambda: self.process.poll() is not None or words in self.text(), lambda: f"{words!r} on:\n{self.text()}")
        assert words in self.text(), self.text()

    def wait(self):
        assert "Traceback" not in self.wait_for(lambda: self.process.poll() is not None)
        return self.process.returncode
