"""Builds the episode in a journal file, whether its take is still being recorded or was cut short by a crash."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import cast

from recorder.builder import quality
from recorder.builder.episode import Batches, build_episode
from recorder.journal.reader import JournalReader
from recorder.journal.records import TakeHeader
from recorder.journal.reports import Counted, Empty, Notice, Report, Unreadable
from recorder.meta.ledger.records import Committed
from recorder.meta.profile.rig import Hook
from recorder.writers.store import Store, UsedFiles
from recorder.writers.workspace.journal_names import DAMAGED, take_of


def build_journal(
    journal: Path, store: Store, report: Callable[[Report], None], wait: Callable[[], None], trusted_hook: Hook | None
) -> None:
    """Afterwards the journal is deleted, or renamed to `.damaged` if part of it could not be read."""
    take, aside, reader = take_of(journal), journal.with_suffix(DAMAGED), JournalReader(journal, wait)

    def used_files() -> UsedFiles:
        if reader.damaged:
            message = f"Part of the journal of take {take} is unreadable. The rest is stored. See {aside}."
            report(Notice(event="warning", message=message, take=take))
        return {journal: aside if reader.damaged else None}

    chunks = reader.chunks()
    header, batches = next(chunks, [None])[0], cast("Batches", chunks)  # the header has the first chunk to itself
    if isinstance(header, TakeHeader) and (
        built := build_episode(header, batches, store, report, trusted_hook=trusted_hook, used_files=used_files)
    ):
        added = header.task if built.record.reason is None else None
        report(Counted(episodes=store.episodes, stored_rate=built.stored_rate, added=added))
        report(Committed.of(built.record))
        for notice in quality.notices(built.record):
            report(notice)
    elif reader.damaged:
        report(Unreadable(take=take, kept_at=str(aside)))
        journal.replace(aside)
    else:
        report(Empty(take=take))
        journal.unlink()
