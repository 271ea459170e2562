"""Speaks events aloud, for an operator who wears a headset and cannot see the screen."""

from __future__ import annotations

import math
import os
import queue
import shutil
import subprocess
import threading
import time
from contextlib import suppress

from recorder.capture.events import Event, Finished, Ready, Started, Status, Stopped, TaskChosen
from recorder.journal.reports import Notice
from recorder.text import printable

# Each program reads the text from stdin, so text is never parsed as an option. The last flag selects a voice.
_PROGRAMS = {
    "espeak-ng": ["-b", "1", "--stdin", "-v"],
    "spd-say": ["--wait", "--pipe-mode", "--language"],
    "espeak": ["-b", "1", "--stdin", "-v"],
    "say": ["-f", "-", "-v"],
}
_STALE_S = 6.0  # a phrase that waited this long is dropped
_MOST_WAITING = 6  # phrases; the oldest are dropped
_LONGEST_S = 15.0
_CLOSE_TIMEOUT_S = 2.0
_SET_ASIDE = {"operator": "Discarded", "redo": "Again", "failure": "Failure", "outage": "Not saved. Outage"}


def phrase_for(event: Event) -> str | None:
    match event:
        case Ready():
            return "Ready"
        case Started():
            return "Recording"
        case Stopped(reason=None):
            return "Success" if event.success else "Saved"
        case Stopped():
            return _SET_ASIDE.get(event.reason or "", "Set aside")
        case TaskChosen():
            return f"Task: {event.task}"
        case Notice():
            return event.spoken or ("Error. See the screen" if event.event == "error" else None)
        case Finished():
            return "Finished"
    return None


class Speech:
    """A display that speaks on a background thread. If speech fails, it rings the terminal bell."""

    def __init__(self, voice: str | None = None) -> None:
        self._command: list[str] | None = None
        for name, (*flags, voice_flag) in _PROGRAMS.items():
            if program := shutil.which(name):
                self._command = [program, *flags, *((voice_flag, voice) if voice else ())]
                break
        self._waiting: queue.SimpleQueue[tuple[float, str] | None] = queue.SimpleQueue()
        self._counted: int | None = None
        self._speaker: subprocess.Popen[bytes] | None = None
        self._closed = False
        self._thread = threading.Thread(target=self._run, name="speech", daemon=True)
        self._thread.start()

    def event(self, event: Event) -> None:
        if words := phrase_for(event):
            self._waiting.put((time.monotonic(), words))

    def status(self, status: Status) -> None:
        left = math.ceil(status.countdown_s) if status.state == "idle" and status.countdown_s else None
        if left != self._counted and left in (1, 2, 3, 10) and self._waiting.empty():
            self._waiting.put((time.monotonic(), str(left)))
        self._counted = left

    def close(self) -> None:
        self._waiting.put(None)
        self._thread.join(_CLOSE_TIMEOUT_S)
        self._closed = True
        if self._speaker:
            self._speaker.kill()

    def _run(self) -> None:
        for asked, words in iter(self._waiting.get, None):
            is_wanted = time.monotonic() - asked < _STALE_S and self._waiting.qsize() < _MOST_WAITING
            if is_wanted and not self._closed and not self._speak(words):
                _ring()

    def _speak(self, words: str) -> bool:
        if self._command is None:
            return False
        # espeak and say read [[...]] as phonemes or commands, and spd-say reads a leading `!-!` as a command.
        text = printable(words)[:300].replace("[", " ").replace("]", " ").lstrip("!")
        quiet = subprocess.DEVNULL
        try:
            with subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet) as self._speaker:
                try:
                    self._speaker.communicate(text.encode() + b"\n", _LONGEST_S)
                except subprocess.TimeoutExpired:
                    self._speaker.kill()
                return self._speaker.wait() == 0
        except OSError:
            return False


def _ring() -> None:
    with suppress(OSError):
        if terminal := next((descriptor for descriptor in (2, 1) if os.isatty(descriptor)), None):
            os.write(terminal, b"\a")
