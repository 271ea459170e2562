"""Stores an episode from the Python writer's journal. The next writer and the recorder's builder both call this."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from recorder.meta.ledger.records import Committed
from recorder.writers.python_api.frame_reader import FrameReader
from recorder.writers.store import Store
from recorder.writers.workspace.journal_names import BACKLOG, DAMAGED, take_of


def recover_episode(store: Store, journal: Path, warn: Callable[[str], None]) -> Committed | None:
    """Returns None if the journal has no whole row. Deletes the journal, or renames it if it has unreadable data."""
    backlog, aside = journal.with_suffix(BACKLOG), journal.with_suffix(DAMAGED)
    with journal.open("rb") as file:
        reader = FrameReader(file.fileno(), backlog)
        if reader.damaged:
            warn(f"Part of {journal.name} is unreadable. The rows before that are stored. See {aside}.")
        if header := reader.header:
            with closing(store.new_episode(store.adopt(header.dataset))) as episode:
                for row, task in reader.rows(episode.template):
                    episode.add(row, task)
                record, verdict = header.record, reader.verdict
                record.reason = verdict.reason if verdict else "recovered"
                if verdict and len(episode) < verdict.rows:
                    warn(f"Only {len(episode)} of the {verdict.rows} frames of take {record.id} reached the disk.")
                    record.reason = record.reason or "recovered"
                if len(episode):
                    used = {journal: aside if reader.damaged else None, backlog: None}
                    return store.commit(episode.plan, episode.template, episode.finish(), record, used=used)
    backlog.unlink(missing_ok=True)
    if reader.damaged or (reader.verdict and reader.verdict.rows):
        journal.replace(aside)
    else:
        journal.unlink()
    return None


def drop_stored_journals(store: Store) -> dict[str, Committed]:
    """Deletes the journals of stored takes, so that no take is stored twice. Returns every stored take."""
    stored = {take: Committed.of(record) for take, record in store.records().items()}
    for journal in store.workspace.journal_files():
        if take_of(journal) in stored:
            journal.with_suffix(BACKLOG).unlink(missing_ok=True)
            journal.unlink()
    return stored
