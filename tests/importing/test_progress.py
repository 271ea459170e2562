"""The progress bar of a command that forks workers."""

import io
import sys
import threading

from recorder.apps.common import printing


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_the_bar_is_drawn_without_a_thread_whose_lock_a_fork_could_inherit(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setattr(printing, "_QUIET_S", 0)
    monkeypatch.setenv("TERM", "xterm")
    before = set(threading.enumerate())
    with printing.progress("Importing") as report:
        report(3, 4)
        assert set(threading.enumerate()) <= before
        assert "Importing" in terminal.getvalue() and "75%" in terminal.getvalue()
