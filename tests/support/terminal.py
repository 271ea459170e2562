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


class InTerminal:
    def __init__(self, *arguments, env=None):
        self._keyboard, self.tty = pty.openpty()
        fcntl.ioctl(self.tty, termios.TIOCSWINSZ, struct.pack("HHHH", 24, 80, 0, 0))
        self.settings_before = termios.tcgetattr(self.tty)
        self.output = b""
        self.screen = pyte.Screen(80, 24)
        self._stream = pyte.ByteStream(self.screen)
        self.process = subprocess.Popen(
            ["setsid", "--ctty", RECORDER, *map(str, arguments)],
            stdin=self.tty,
            stdout=self.tty,
            stderr=self.tty,
            env=os.environ | {"TERM": "xterm-256color", "LANG": "C.UTF-8"} | (env or {}),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.hang_up()
        os.close(self.tty)

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def text(self):
        while self._keyboard is not None and select.select([self._keyboard], [], [], 0)[0]:
            self.output += (data := os.read(self._keyboard, 65536))
            self._stream.feed(data)
        return "\n".join(self.screen.display)

    def see(self, words):
        until(lambda: self.process.poll() is not None or words in self.text(), lambda: f"{words!r} on:\n{self.text()}")
        assert words in self.text(), self.text()

    def wait(self):
        until(lambda: self.text() and self.process.poll() is not None, self.text)
        assert "Traceback" not in self.text()
        return self.process.returncode

    def hang_up(self):
        if self._keyboard is not None:
            os.close(self._keyboard)
            self._keyboard = None
