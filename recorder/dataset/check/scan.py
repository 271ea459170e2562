"""Goes through the episodes once: those that are listed, and those that a crash left out of the list."""

from __future__ import annotations

from contextlib import closing
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from recorder.dataset.check.listing import Unreadable
from recorder.dataset.check.row_places import RowPlaces
from recorder.dataset.check.row_reader import Run, tables_of
from recorder.dataset.check.rows import Rows
from recorder.dataset.check.statistics import Statistics
from recorder.dataset.check.suspect import Suspect
from recorder.dataset.check.takes import Takes
from recorder.dataset.check.tasks import Tasks
from recorder.dataset.check.timing import Timing
from recorder.dataset.check.videos import Videos
from recorder.dataset.shape import Progress


class Scan:
    def __init__(self, suspect: Suspect, *, deep: bool, quality: bool, progress: Progress) -> None:
        self.suspect, self._quality, self._progress = suspect, quality, progress
        self.places, self.timing, self.tasks = RowPlaces(suspect), Timing(suspect), Tasks(suspect)
        self.rows, self.videos = (
            Rows(suspect, self.timing),
            Videos(suspect, self.timing, deep, verify=deep or not quality),
        )
        self.statistics, self.takes = Statistics(suspect), Takes(suspect)
        self._done = 0

    def run(self) -> None:
        suspect, places = self.suspect, self.places
        with closing(self.videos), closing(self.statistics):
            places.find()
            self.videos.find(rows_moved=bool(places.moved), rows_are_whole=places.is_whole())
            places.report_the_rest()
            in_order = sorted(suspect.runs.values(), key=lambda run: (run.path, run.start))
            for path, runs in groupby(in_order, lambda run: run.path):
                self._read(path, list(runs))
            pa.default_memory_pool().release_unused()  # or what follows comes on top of the largest file
            self.rows.finish()
            self.timing.finish()
            self.tasks.finish()
            suspect.spoilt = self.videos.finish()
            suspect.admit()
            self.statistics.finish(places.has_unknown_rows())

    def _read(self, path: Path, runs: list[Run]) -> None:
        tables = tables_of(self.suspect.root / path, runs)
        for run in runs:
            try:
                table = next(tables)
            except (StopIteration, *Unreadable):
                for each in runs:  # a repair reads the file as a whole
                    self.suspect.lose_file(path, each.number)
                return
            self._check(run.number, table)

    def _check(self, index: int, table: pa.Table) -> None:
        entry = self.suspect.entries[index]
        columns = self.rows.check(entry, table)
        pictures = self.videos.check(index, table)
        task = self.tasks.add(entry, columns.get("task_index"))
        self.statistics.add(index, columns)
        if self._quality:
            self.takes.add(entry, task, columns, pictures)
        self._done += 1
        self._progress(self._done, len(self.suspect.runs))
