"""Plays a recording through capture's receiver and router, so that each take gets the messages that it would live."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from recorder.capture.journal_router import JournalRouter, long_lead_in_sources
from recorder.capture.streams.monitor import StreamMonitor
from recorder.capture.streams.receiver import Receiver, StreamProblem
from recorder.errors import InputError
from recorder.importing.opening import RecordingOpening
from recorder.importing.pieces import Piece
from recorder.journal.records import Item, Mark, RawMessage, TakeHeader
from recorder.sources.clocks import SECOND

_TICK_NS = SECOND // 10
_IDLE_ENDS_NS = 60 * SECOND  # for which other topics may run before and after those of the profile
_TICK_BYTES = 2**23


@dataclass
class ReplayedTake:
    piece: Piece
    header: TakeHeader
    batches: deque[list[RawMessage | Mark]] = field(default_factory=deque)
    has_ended: bool = False
    outage: str | None = None  # what was wrong with a required stream
    silent: str | None = None  # that stream
    pause: str | None = None  # if all were silent at once
    complaints: dict[str, str] = field(default_factory=dict)  # the first about each stream


class Replay:
    backlog_bytes = 0  # the router's messages never wait for a disk

    def __init__(self, opening: RecordingOpening, pieces: Sequence[tuple[str, Piece]], folder: Path) -> None:
        """`pieces` have their takes' ids, and are in order."""
        self.share_done = 0.0  # of the recording, if its length is known
        self._opening, self._waiting, profile = opening, deque(pieces), opening.profile
        self._receiver = Receiver(profile, self._note_problem, keeps_fields=True)
        self._receiver.dating = opening.receiver.dating
        self._receiver.dating.rewind()
        self._monitor = StreamMonitor(profile, self._receiver, lambda _: None, opening.first_ns)
        self._router = JournalRouter(folder, self, long_lead_in_sources(profile))
        self._router.window_ns = opening.receiver.signals.lead_in_ns()
        self._started: deque[ReplayedTake] = deque()
        self._by_path: dict[Path, ReplayedTake] = {}
        self._open: ReplayedTake | None = None
        self._ticks = self._play()
        recording = opening.recording
        last_ns = recording.arrival_at(opening.first_ns + round((recording.seconds or 0) * SECOND))
        self._length_ns = last_ns - opening.first_ns if recording.seconds else 0
        if not recording.damage:  # else its index may be wrong
            for _, piece in pieces:
                self._require_short(min(last_ns, piece.stop_ns or last_ns) - piece.start_ns - _IDLE_ENDS_NS)

    def takes(self) -> Iterator[tuple[ReplayedTake, Iterator[list[RawMessage | Mark]]]]:
        """Read all of a take's batches before the next take. A piece that starts after the last message gives none."""
        while self._started or self._tick() or self._started:
            if self._started:
                take = self._started.popleft()
                yield take, self._batches(take)

    def write(self, path: Path, items: list[Item], size: int) -> None:
        take = self._by_path[path] = self._by_path.get(path) or self._started[-1]
        take.batches.append([item for item in items if not isinstance(item, TakeHeader)])
        take.has_ended = isinstance(items[-1], Mark) and items[-1].kind == "end"

    def _batches(self, take: ReplayedTake) -> Iterator[list[RawMessage | Mark]]:
        while take.batches or (not take.has_ended and self._tick()) or take.batches:
            while take.batches:
                yield take.batches.popleft()

    def _tick(self) -> bool:
        """Plays a little further. False at the end."""
        return next(self._ticks, False)

    def _play(self) -> Iterator[bool]:
        router, now_ns, last_ns, due_ns, due_bytes = self._router, 0, 0, 0, 0
        for source, frames, now_ns in self._opening.recording.messages(self._opening.sources):
            if self._open and now_ns - last_ns > SECOND:
                self._note_pause(self._open, last_ns, now_ns)
            last_ns = now_ns
            self._start_and_stop(now_ns)
            if raw := self._receiver.receive(source, frames, now_ns):
                router.add(raw)
            if router.has_post_roll:
                router.finish_post_roll(now_ns, *self._monitor.progress(now_ns))
            if now_ns >= due_ns or router.bytes_seen >= due_bytes:
                due_ns, due_bytes = now_ns + _TICK_NS, router.bytes_seen + _TICK_BYTES
                self._check_streams(now_ns)
                router.flush(now_ns)
                if self._length_ns > 0:
                    self.share_done = min(1, (now_ns - self._opening.first_ns) / self._length_ns)
                yield True
            if router.is_idle and not self._waiting:
                return
        if self._open:  # with no `stop` mark, the rows end where the samples do
            self._judge(self._open, now_ns)
        router.flush(now_ns)

    def _start_and_stop(self, now_ns: int) -> None:
        while True:
            if take := self._open:
                stop_ns = take.piece.stop_ns
                self._require_short(min(now_ns, stop_ns or now_ns) - take.piece.start_ns)
                if stop_ns is None or now_ns < stop_ns:
                    return
                self._router.stop(stop_ns)
                self._judge(take, stop_ns)
            if not self._waiting or now_ns < self._waiting[0][1].start_ns:
                return
            self._start(*self._waiting.popleft())

    def _start(self, take: str, piece: Piece) -> None:
        opening = self._opening
        knowing = self._receiver if piece.start_ns > opening.last_ns else opening.receiver
        self._open = ReplayedTake(piece, knowing.take_header(take, piece.header_task, piece.start_ns, opening.setup))
        self._started.append(self._open)
        self._router.start(self._open.header, self._receiver.video_lead_in())

    def _judge(self, take: ReplayedTake, at_ns: int) -> None:
        success = self._opening.recording.succeeded() if take.piece.span_ns is None else None
        reason = take.piece.reason or ("outage" if take.outage else "failure" if success is False else None)
        self._router.mark(Mark(kind="verdict", at_ns=at_ns, reason=reason, success=success))
        self._open = None

    def _require_short(self, take_ns: int) -> None:
        if take_ns > (most_s := self._opening.profile.max_take_s) * SECOND:
            raise InputError(f"it has a take of over {most_s:g} s. Cut it with --cut-by or --cut-at.")

    def _check_streams(self, now_ns: int) -> None:
        self._monitor.check(now_ns)
        if take := self._open:
            # A cut may start just where a pause ends.
            for name in self._monitor.outages() if now_ns - take.piece.start_ns > SECOND else ():
                health = self._receiver.health[name]
                if (state := health.state(now_ns)) != "waiting" and not take.outage:
                    since_s = max(0, health.changed_ns - take.piece.start_ns) / SECOND
                    take.outage, take.silent = f"{name} is {state} from {since_s:.1f} s", name
            for doubt in self._receiver.dating.doubts():
                if doubt.problem:
                    self._router.note(doubt.kind + doubt.stream, doubt.problem, now_ns)

    def _note_pause(self, take: ReplayedTake, *ends_ns: int) -> None:
        start_s, end_s = ((at_ns - self._opening.first_ns) / SECOND for at_ns in ends_ns)
        if not (take.pause or take.outage):
            take.pause = f"nothing was recorded from {start_s:.1f} s to {end_s:.1f} s. Cut that out with --cut-at"

    def _note_problem(self, problem: StreamProblem) -> None:
        if self._open and problem.kind != "restarted":
            self._router.count(problem.stream, problem.kind, problem.amount)
            self._open.complaints.setdefault(problem.stream, problem.message)
