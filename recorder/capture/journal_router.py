"""Decides which journals each message goes into, from a take's lead-in to its last late picture."""

from __future__ import annotations

from collections import defaultdict, deque
from dataclasses import dataclass, field
from pathlib import Path

from recorder.journal.records import Item, Mark, RawMessage, TakeHeader
from recorder.journal.writer import JournalWriter
from recorder.meta.ledger.pending import Amendment
from recorder.meta.ledger.records import StreamHealth
from recorder.sources.clocks import SECOND
from recorder.writers.workspace.journal_names import journal_name, last_number

LEAD_IN_NS = SECOND // 4
RUN_ON_NS = SECOND // 2
_STALL_COUNTS_NS = SECOND // 10  # towards that wait, however long it was: what came meanwhile is still on its way
MAX_BACKLOG_BYTES = 256 * 2**20  # waiting for the disk; beyond it messages are dropped, and counted


@dataclass
class _Journal:
    path: Path
    items: list[Item]
    size: int = 0
    stop_ns: int | None = None
    waited_ns: int = 0  # since the stop
    judged: bool = False
    listening: bool = True
    health: dict[str, StreamHealth] = field(default_factory=lambda: defaultdict(StreamHealth))
    health_changed: bool = False


class JournalRouter:
    """Two journals are open at once when a take starts while the one before it still runs on."""

    def __init__(self, folder: Path, writer: JournalWriter, extra_run_on_ns: int = 0) -> None:
        self.bytes_seen = 0
        self._folder = folder
        self._writer = writer
        self._run_on_ns = RUN_ON_NS + extra_run_on_ns
        self._number = last_number(folder)
        self._recent: deque[RawMessage] = deque()
        self._before_recent: dict[str, RawMessage] = {}  # the latest older message of each stream
        self._journals: list[_Journal] = []
        self._looked_ns = 0

    @property
    def is_idle(self) -> bool:
        return not self._journals

    @property
    def is_running_on(self) -> bool:
        return any(journal.stop_ns is not None and journal.listening for journal in self._journals)

    def add(self, wire: RawMessage) -> bool:
        """False if a take needed it, and there was no room to hold it."""
        size, held = wire.size, True
        self.bytes_seen += size
        self._recent.append(wire)
        while self._recent[0].received_ns < wire.received_ns - LEAD_IN_NS:
            old = self._recent.popleft()
            for stream in old.times:
                self._before_recent[stream] = old
        for journal in self._journals:
            if not journal.listening:
                continue
            if self._writer.backlog_bytes + journal.size + size <= MAX_BACKLOG_BYTES:
                journal.items.append(wire)
                journal.size += size
            else:
                held = False
                for stream in wire.times:
                    journal.health[stream].dropped += 1
                journal.health_changed = True
        return held

    def count(self, stream: str, kind: str, amount: int) -> None:
        """Adds to the open take's tally."""
        for journal in self._journals:
            if journal.stop_ns is None:
                setattr(journal.health[stream], kind, getattr(journal.health[stream], kind) + amount)
                journal.health_changed = True

    def start(self, header: TakeHeader) -> None:
        self._number += 1
        older = sorted({id(wire): wire for wire in self._before_recent.values()}.values(), key=lambda w: w.received_ns)
        lead_in = [*older, *self._recent]
        path = self._folder / journal_name(self._number, header.take)
        self._journals.append(_Journal(path, [header, *lead_in], sum(wire.size for wire in lead_in)))
        self.flush(header.start_ns)

    def stop(self, at_ns: int) -> None:
        self._journals[-1].stop_ns = at_ns
        self._journals[-1].items.append(Mark(kind="stop", at_ns=at_ns))

    def mark(self, mark: Mark) -> None:
        self._journals[-1].items.append(mark)
        self.flush(mark.at_ns)

    def judge(self, verdict: Mark) -> None:
        self._journals[-1].judged = True
        self.mark(verdict)

    def amend(self, amendment: Amendment) -> None:
        self._number += 1
        path = (self._folder / journal_name(self._number, amendment.take)).with_suffix(".json")
        self._writer.write_whole(path, amendment.model_dump_json().encode())

    def run_on(self, now_ns: int, all_streams_past_ns: int) -> None:
        """Ends the journals whose last moment every stream has passed, or that have waited long enough."""
        last_look_ns, self._looked_ns = self._looked_ns, now_ns
        for journal in list(self._journals):
            if (stop := journal.stop_ns) is not None:
                journal.waited_ns += min(now_ns - max(stop, last_look_ns), _STALL_COUNTS_NS)
                if all_streams_past_ns >= stop or journal.waited_ns > self._run_on_ns:
                    journal.listening = False
            if journal.judged and not journal.listening:
                self._journals.remove(journal)
                self._send(journal, now_ns, ending=True)

    def flush(self, now_ns: int) -> None:
        for journal in self._journals:
            self._send(journal, now_ns)

    def _send(self, journal: _Journal, now_ns: int, ending: bool = False) -> None:
        # The tally waits for other items, so that nothing piles up while the disk is stalled.
        if journal.health_changed and (journal.items or ending):
            tracker = {stream: health.model_copy() for stream, health in journal.health.items()}
            journal.items.append(Mark(kind="health", at_ns=now_ns, health=tracker))
            journal.health_changed = False
        if ending:
            journal.items.append(Mark(kind="end", at_ns=now_ns))
        if journal.items:
            self._writer.write(journal.path, journal.items, journal.size)
            journal.items, journal.size = [], 0
