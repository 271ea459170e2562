"""Checks the raw files. Every finding is a warning, because no trainer reads them."""

from __future__ import annotations

import os
from collections import deque
from pathlib import Path

from mcap.stream_reader import StreamReader
from mcap.writer import MCAP0_MAGIC

from recorder.dataset.check.reading.readings import Readings
from recorder.dataset.check.remedies import Remedy
from recorder.dataset.compose.raw_files import unowned_raw_files
from recorder.meta.ledger.records import RAW


def check_raw_files(readings: Readings) -> None:
    checked = readings.checked
    for episode in (episode for episode in checked if episode.record.raw):
        name, remedy = episode.record.raw_file, Remedy.DROP_RAW
        if not (checked.root / RAW).exists():
            name, message = RAW, "is missing"
        elif obstacle := checked.obstacle(name):
            message, remedy = obstacle[1], obstacle[2] if obstacle[0] == "link" else remedy
        elif not episode.record.raw_link_fits:
            message = "no longer explains the rows, which another tool changed"
        elif not _is_whole(checked.root / name, readings.deep or readings.was_damaged(name)):
            message = "is cut short, damaged or unreadable"
            readings.note_damage(name)
        else:
            continue
        checked.warn("raw", message, name, episode.index, remedy=remedy)
    for name in unowned_raw_files(checked, checked.reconciled.records):
        checked.warn("stray", "belongs to no episode", name)


def _is_whole(path: Path, deep: bool) -> bool:
    """Looks at both ends. `deep` also unpacks every chunk, and compares its checksum."""
    try:
        with path.open("rb") as file:
            if deep:
                deque(StreamReader(file, validate_crcs=True).records, maxlen=0)
            size = len(MCAP0_MAGIC)
            starts = (0, max(size, path.stat().st_size - size))
            return all(os.pread(file.fileno(), size, start) == MCAP0_MAGIC for start in starts)
    except Exception:  # the library passes on whatever its parsers and decompressors raise
        return False
