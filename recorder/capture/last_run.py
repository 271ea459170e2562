"""Remembers the chosen task and the last take, for the run that follows one that was cut short."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from pydantic import BaseModel, ValidationError

from recorder.capture.events import Event, Finished, Ready, Started, Status, Stopped, TaskChosen
from recorder.capture.signals import StopSignals
from recorder.writers.workspace.journal_names import take_of
from recorder.writers.workspace.workspace import Workspace, sync

_NAME = "last_run.json"  # beside the logs, since `recorder recover` and every edit remove `.recorder/`


class LastRun(BaseModel):
    tasks: list[str]  # on the command line
    task: str
    take: str | None = None


class LastRunFile:
    """A display that writes on a thread. A run that is never ready leaves the file as it was."""

    def __init__(self, workspace: Workspace, tasks: Sequence[str], signals: StopSignals) -> None:
        self._workspace, self._signals = workspace, signals
        self.run = LastRun(tasks=list(tasks), task=tasks[0])
        with suppress(OSError, ValidationError):
            last = LastRun.model_validate_json((workspace.logs / _NAME).read_bytes())
            self.run = last if last.tasks == self.run.tasks else self.run.model_copy(update={"take": last.take})
        if journals := workspace.journal_files():  # a crash may have come before the file was written
            self.run.take = take_of(journals[-1])
        self._is_ready = self._cut_a_take = False
        self._writer = ThreadPoolExecutor(1, "last run")

    def event(self, event: Event) -> None:
        match event:
            case Ready():
                self._is_ready = True
            case Started():
                self.run.take = event.take
            case TaskChosen():
                self.run.task = event.task
            case Stopped(reason="interrupted"):
                self._cut_a_take = bool(self._signals.came)
        if self._is_ready and isinstance(event, Ready | Started | TaskChosen):
            self._writer.submit(self._write, self.run.model_dump_json())
        elif self._is_ready and isinstance(event, Finished) and not self._cut_a_take:
            self._writer.submit((self._workspace.logs / _NAME).unlink, missing_ok=True)

    def status(self, status: Status) -> None:
        pass

    def close(self) -> None:
        self._writer.shutdown()

    def _write(self, text: str) -> None:
        with suppress(OSError):  # other code reports a full disk
            self._workspace.logs.mkdir(exist_ok=True)
            (unfinished := self._workspace.logs / f"{_NAME}.new").unlink(missing_ok=True)
            unfinished.write_text(text, "utf-8")
            sync(unfinished)
            unfinished.replace(self._workspace.logs / _NAME)
