"""Passes the builder's reports to the take tracker and to the operator."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Mapping
from pathlib import Path

from recorder.capture.events import Event
from recorder.capture.takes.tracker import TakeTracker
from recorder.errors import RecorderError
from recorder.journal.reports import Building, Counted, Empty, Notice, Report, Undone, Unreadable
from recorder.meta.ledger.records import Committed
from recorder.writers.workspace.journal_names import take_of
from recorder.writers.workspace.workspace import Workspace


class ReportHandler:
    def __init__(self, emit: Callable[[Event], None]) -> None:
        self.tracker = TakeTracker()
        self._emit = emit
        self._undo_failed = False

    def handle(self, report: Report) -> None:
        match report:
            case Building():
                self.tracker.building(report)
            case Counted():
                self.tracker.counted(report)
            case Undone():
                self.tracker.undone(report)
                self._emit(report)
            case Committed():
                if self.tracker.committed(report):
                    self._emit(report)
            case Empty():
                self.tracker.settle(report.take, "empty")
                message = "The take was empty, so nothing was stored."
                self._emit(Notice(event="warning", message=message, spoken="Empty take", take=report.take))
            case Unreadable():
                self.tracker.settle(report.take, "failed")
                message = f"The journal of take {report.take} is too damaged to store. It is kept at {report.kept_at}."
                self._emit(Notice(event="error", message=message, take=report.take))
            case Notice():
                self._undo_failed |= report.event == "error" and report.take is not None
                self._emit(report)

    def conclude(self, workspace: Workspace, hours: float | None, problems: Mapping[str, Mapping[str, int]]) -> bool:
        """Reports the run's summary. Returns True if every take is stored with the operator's verdict."""
        root, left = str(workspace.root), workspace.journal_files()
        if left:
            message = (
                f"Takes that could not be stored: {len(left)}. They are safe in {workspace.journals}. "
                f"Fix the cause, then run `recorder recover {shlex.quote(root)}`."
            )
            self._emit(Notice(event="error", message=message))
        unbuilt = set(self.tracker.pending) - set(map(take_of, left))
        if missing := sorted(unbuilt | _not_in(workspace.root, self.tracker.stored)):
            message = (
                f"Takes of this run that are not in {root}: {len(missing)} ({', '.join(missing[:5])}). "
                "Their files were deleted or moved, or could not be written. Look for a copy, or record them again."
            )
            self._emit(Notice(event="error", message=message))
        self._emit(self.tracker.summary(root, hours, problems))
        return not (left or missing or workspace.lost_root or self._undo_failed or self.tracker.has_failures)


def _not_in(root: Path, takes: set[str]) -> set[str]:
    """The committed takes whose files have been removed since."""
    if not takes:
        return takes
    from recorder.dataset.read.dataset import Dataset  # only now, so that capture loads neither Arrow nor FFmpeg

    try:
        with Dataset(root) as dataset:
            ours = [episode for episode in dataset.everything if episode.id in takes]
            return takes - {e.id for e in ours if all((e.dataset.root / name).is_file() for name in e.entry.files)}
    except (RecorderError, OSError):
        return takes
