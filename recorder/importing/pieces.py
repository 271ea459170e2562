"""Finds the takes in a recording, and the task of each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from pydantic import BaseModel

from recorder.capture.takes.schedule import tidy_task
from recorder.errors import InputError
from recorder.importing.cut_list import TimedCut
from recorder.importing.opening import RecordingOpening
from recorder.importing.topics import PRESS, TopicField, source_of
from recorder.sources.clocks import SECOND

_LONGEST_PRESS_NS = SECOND * 3 // 4
_UNIX_FROM_NS = 10**9 * SECOND  # a later time is a date, and an earlier one counts from the start


def is_date(time_ns: int) -> bool:
    return time_ns >= _UNIX_FROM_NS


class TakeChoice(BaseModel):
    task: str | None = None
    task_topic: str | None = None
    cut_by: str | None = None


@dataclass
class Piece:
    """One take. Times are on the recording computer's clock. With no stop, it runs to the recording's end."""

    start_ns: int
    stop_ns: int | None
    span_ns: tuple[int, int | None] | None = None  # as it was asked for, since the first message. None for a whole one
    task: str = ""  # from the list of cuts
    header_task: str = ""
    late_ns: int = 0  # how much of its start is left out
    late_stream: str = ""  # for want of which
    reason: str | None = None  # why it is set aside
    problems: list[str] = field(default_factory=list)


class RecordingPieces:
    def __init__(self, opening: RecordingOpening, choice: TakeChoice, times: Sequence[TimedCut] | None) -> None:
        self._opening, self._choice, self._times = opening, choice, times
        recording = opening.recording
        self._tasks = list(TopicField(choice.task_topic, recording, opening.found).texts()) if choice.task_topic else []
        self._fallback = choice.task or recording.task()
        if not (self._tasks or self._fallback or (times and all(cut.task for cut in times))):
            where = f"{choice.task_topic} gives no task" if choice.task_topic else "it does not name its task"
            raise InputError(f"{where}. Give one with --task.")

    def all(self) -> list[Piece]:
        opening = self._opening
        if self._times is not None:
            pieces = list(self._at_times(self._times))
        elif self._choice.cut_by:
            pieces = list(self._by_level(self._choice.cut_by))
        else:
            pieces = [Piece(min(opening.first_times_ns.values()) - SECOND // opening.profile.fps, None)]
        ready_ns, last = opening.latest_start()
        for piece in pieces:
            piece.late_ns, piece.late_stream = ready_ns - max(piece.start_ns, opening.first_ns), last
            if (late_s := piece.late_ns / SECOND) > 1:
                piece.problems.append(f"its first {late_s:.1f} s are left out, because {last} had sent nothing yet")
            piece.start_ns = max(piece.start_ns, ready_ns)
        return pieces

    def task_of(self, piece: Piece, stop_ns: int) -> str:
        """Of a topic's tasks, the one that held for most of the take."""
        held: Counter[str] = Counter()
        for (since_ns, task), (until_ns, _) in zip(self._tasks, [*self._tasks[1:], (stop_ns, "")], strict=False):
            held[task] += max(0, min(until_ns, stop_ns) - max(since_ns, piece.start_ns))
        sent = max(+held, key=held.__getitem__, default=None)
        if not (chosen := piece.task or sent or self._fallback):
            raise InputError(f"{self._choice.task_topic} gives its first task after a take. Give one with --task.")
        return tidy_task(chosen)

    def _at_times(self, times: Sequence[TimedCut]) -> Iterator[Piece]:
        first_ns, arrival_at = self._first_ns(), self._opening.recording.arrival_at
        for cut in times:
            start_ns, stop_ns = (t if t is None or is_date(t) else first_ns + t for t in (cut.start_ns, cut.stop_ns))
            piece = _piece(start_ns or 0, stop_ns, first_ns, task=cut.task)
            yield replace(piece, start_ns=arrival_at(piece.start_ns), stop_ns=stop_ns and arrival_at(stop_ns))

    def _by_level(self, typed: str) -> Iterator[Piece]:
        topic = TopicField(typed, self._opening.recording, self._opening.found)
        if not (edges := topic.edges()):
            raise InputError(f"{typed} is never on in it.")
        spans_ns = [stop_ns - start_ns for start_ns, stop_ns in zip(edges[::2], edges[1::2], strict=False)]
        if spans_ns and max(spans_ns) < _LONGEST_PRESS_NS and not topic.is_by_presses:
            presses = f"--cut-by {typed.partition('=')[0]}={PRESS}"
            raise InputError(
                f"{typed} is on only for moments. If one press starts a take and the next ends it, give {presses}."
            )
        first_ns = self._first_ns()
        for start_ns, stop_ns in zip(edges[::2], [*edges[1::2], None], strict=False):
            piece = _piece(start_ns, stop_ns, first_ns)
            if stop_ns is None:
                piece.reason, piece.problems = "interrupted", [f"{typed} was still on when the recording ended"]
            yield piece

    def _first_ns(self) -> int:
        """The arrival of the first message of any topic, from which players and `ros2 bag info` count."""
        sources = dict(self._opening.sources)
        for found in self._opening.found:
            with suppress(ValueError):
                sources[found.endpoint] = source_of(found)
        return next(self._opening.recording.messages(sources)).received_ns


def _piece(start_ns: int, stop_ns: int | None, first_ns: int, task: str = "") -> Piece:
    return Piece(start_ns, stop_ns, (start_ns - first_ns, stop_ns and stop_ns - first_ns), task)
