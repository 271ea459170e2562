"""Decides which journals each message goes into, from a take's lead-in to the end of its post-roll."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from recorder.journal.records import Item, Mark, RawMessage, TakeHeader
from recorder.journal.writer import JournalWriter
from recorder.meta.ledger.pending import Amendment
from recorder.meta.ledger.records import StreamHealth
from recorder.meta.profile.profile import Profile
from recorder.sources.clocks import SECOND
from recorder.writers.workspace.journal_names import journal_name, last_number

LEAD_IN_NS = SECOND // 4
_LONG_LEAD_IN_NS = SECOND  # for signals, which a rebuild with another latency pairs with the first images
_LONG_LEAD_IN_BYTES = 8 * 2**20  # for each second of it
POST_ROLL_NS = SECOND // 2  # the longest wait for late messages after a take's stop, beyond their usual delay
_STALL_COUNTS_NS = SECOND // 10  # a stall of capture counts this much, since its messages are still queued
MAX_BACKLOG_BYTES = 256 * 2**20  # waiting for the disk; beyond it messages are dropped, and counted


class JournalSink(Protocol):
    @property
    def backlog_bytes(self) -> int: ...

    def write(self, path: Path, items: list[Item], size: int) -> None: ...


Sink = TypeVar("Sink", bound=JournalSink)


def long_lead_in_sources(profile: Profile) -> set[str]:
    signals = {name for name, stream in profile.streams().items() if not stream.is_camera and profile.raw != "none"}
    return signals | {part.source for _, _, part in profile.parts() if part.window}


@dataclass
class _Journal:
    path: Path
    items: list[Item]
    size: int = 0
    stop_ns: int | None = None
    waited_ns: int = 0  # since the stop
    has_verdict: bool = False
    listening: bool = True
    health: dict[str, StreamHealth] = field(default_factory=lambda: defaultdict(StreamHealth))
    health_changed: bool = False
    noted: set[str] = field(default_factory=set)


class JournalRouter(Generic[Sink]):
    """Two journals are open at once when a take starts during the post-roll of the one before."""

    def __init__(self, folder: Path, writer: Sink, signals: Collection[str] = ()) -> None:
        """`signals` are the sources that get the long lead-in."""
        self.bytes_seen = 0
        self.window_ns = 0  # how far back the longest window reaches
        self._folder = folder
        self._writer = writer
        self._signals = signals
        self._older: deque[RawMessage] = deque()  # signals from before `_recent`
        self._older_bytes = 0
        self._number = last_number(folder)
        self._recent: deque[RawMessage] = deque()
        self._before_recent: dict[str, RawMessage] = {}  # the latest older message of each stream
        self._journals: list[_Journal] = []
        self._looked_ns = 0

    @property
    def is_idle(self) -> bool:
        return not self._journals

    @property
    def has_post_roll(self) -> bool:
        return any(journal.stop_ns is not None and journal.listening for journal in self._journals)

    def add(self, message: RawMessage) -> bool:
        """Returns False if a take needed the message, but the backlog was full."""
        size, held = message.size, True
        self.bytes_seen += size
        self._recent.append(message)
        while self._recent[0].received_ns < message.received_ns - LEAD_IN_NS:
            self._retire(self._recent.popleft())
        for journal in self._journals:
            if not journal.listening:
                continue
            if self._writer.backlog_bytes + journal.size + size <= MAX_BACKLOG_BYTES:
                journal.items.append(message)
                journal.size += size
            else:
                held = False
                for stream in message.samples:
                    journal.health[stream].dropped += 1
                journal.health_changed = True
        return held

    def _retire(self, old: RawMessage) -> None:
        leaving = [old]
        if old.source in self._signals:
            self._older.append(leaving.pop())
            self._older_bytes += old.size
        long_ns = max(_LONG_LEAD_IN_NS, self.window_ns * 5 // 4 + LEAD_IN_NS)
        oldest_ns, most_bytes = old.received_ns + LEAD_IN_NS - long_ns, _LONG_LEAD_IN_BYTES * long_ns // SECOND
        while self._older and (self._older[0].received_ns < oldest_ns or self._older_bytes > most_bytes):
            leaving.append(self._older.popleft())
            self._older_bytes -= leaving[-1].size
        for message in leaving:
            for stream in message.samples:
                self._before_recent[stream] = message

    def note(self, key: str, problem: str, now_ns: int) -> None:
        """Stores a problem with the open take, once for each key."""
        for journal in self._journals:
            if journal.stop_ns is None and key not in journal.noted:
                journal.noted.add(key)
                journal.items.append(Mark(kind="problem", at_ns=now_ns, name=problem))

    def count(self, stream: str, kind: str, amount: int) -> None:
        """Adds to the open take's count of lost or rejected messages, or of clock steps."""
        for journal in self._journals:
            if journal.stop_ns is None:
                setattr(journal.health[stream], kind, getattr(journal.health[stream], kind) + amount)
                journal.health_changed = True

    def start(self, header: TakeHeader, needed: Iterable[RawMessage] = ()) -> None:
        """`needed` are earlier messages that the lead-in must have, whatever their age."""
        self._number += 1
        earlier = (*needed, *self._before_recent.values(), *self._older)
        older = {id(message): message for message in earlier}  # streams may share a message
        for message in self._recent:
            older.pop(id(message), None)
        lead_in = [*sorted(older.values(), key=lambda message: message.received_ns), *self._recent]
        path = self._folder / journal_name(self._number, header.take)
        self._journals.append(_Journal(path, [header, *lead_in], sum(message.size for message in lead_in)))
        self.flush(header.start_ns)

    def stop(self, at_ns: int) -> None:
        self._journals[-1].stop_ns = at_ns
        self._journals[-1].items.append(Mark(kind="stop", at_ns=at_ns))

    def mark(self, mark: Mark) -> None:
        self._journals[-1].has_verdict |= mark.kind == "verdict"
        self._journals[-1].items.append(mark)
        self.flush(mark.at_ns)

    def amend(self: JournalRouter[JournalWriter], amendment: Amendment) -> None:
        self._number += 1
        path = (self._folder / journal_name(self._number, amendment.take)).with_suffix(".json")
        self._writer.write_whole(path, amendment.model_dump_json().encode())

    def finish_post_roll(self, now_ns: int, all_streams_past_ns: int, delay_ns: int) -> None:
        """Ends each stopped journal once every stream has passed its stop, or the post-roll is over."""
        last_look_ns, self._looked_ns = self._looked_ns, now_ns
        for journal in list(self._journals):
            if (stop := journal.stop_ns) is not None:
                journal.waited_ns += min(now_ns - max(stop, last_look_ns), _STALL_COUNTS_NS)
                if all_streams_past_ns >= stop or journal.waited_ns > POST_ROLL_NS + delay_ns:
                    journal.listening = False
            if journal.has_verdict and not journal.listening:
                self._journals.remove(journal)
                self._send(journal, now_ns, ending=True)

    def flush(self, now_ns: int) -> None:
        for journal in self._journals:
            self._send(journal, now_ns)

    def _send(self, journal: _Journal, now_ns: int, ending: bool = False) -> None:
        # The counts are sent only with other items, so that nothing piles up while the disk is stalled.
        if journal.health_changed and (journal.items or ending):
            counts = {stream: health.model_copy() for stream, health in journal.health.items()}
            journal.items.append(Mark(kind="health", at_ns=now_ns, health=counts))
            journal.health_changed = False
        if ending:
            journal.items.append(Mark(kind="end", at_ns=now_ns))
        if journal.items:
            self._writer.write(journal.path, journal.items, journal.size)
            journal.items, journal.size = [], 0
