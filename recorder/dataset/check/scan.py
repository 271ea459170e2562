"""Reads each episode once and passes it to the checks, including episodes that a crash left out of the list."""

from __future__ import annotations

from contextlib import closing
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from recorder.dataset.check.checked_dataset import CheckedDataset
from recorder.dataset.check.checks.rows import RowCheck
from recorder.dataset.check.checks.statistics import StatisticsCheck
from recorder.dataset.check.checks.takes import TakeCheck
from recorder.dataset.check.checks.tasks import TaskCheck
from recorder.dataset.check.checks.timing import TimingCheck
from recorder.dataset.check.checks.videos import VideoCheck
from recorder.dataset.check.locate.row_places import RowLocator
from recorder.dataset.check.row_reader import RowRun, tables_of
from recorder.meta.format.layouts.list_damage import PARSE_ERRORS
from recorder.text import Progress


class Scan:
    def __init__(self, checked: CheckedDataset, *, deep: bool, for_repair: bool, progress: Progress) -> None:
        self.checked, self._for_repair, self._progress = checked, for_repair, progress
        self.places, self.timing, self.tasks = RowLocator(checked), TimingCheck(checked), TaskCheck(checked)
        self.rows = RowCheck(checked, self.timing)
        self.videos = VideoCheck(checked, self.timing, deep, verify=deep or for_repair)
        self.statistics, self.takes = StatisticsCheck(checked), TakeCheck(checked)
        self._done = 0

    def run(self) -> None:
        checked, places = self.checked, self.places
        with closing(self.videos), closing(self.statistics):
            places.find()
            self.videos.find(rows_moved=bool(places.moved), rows_are_whole=places.is_whole())
            places.report_unlisted()
            in_order = sorted(checked.runs.values(), key=lambda run: (run.path, run.start))
            for path, runs in groupby(in_order, lambda run: run.path):
                self._read(path, list(runs))
            pa.default_memory_pool().release_unused()  # or later steps add to the peak of the largest file
            self.rows.finish()
            self.timing.finish()
            self.tasks.finish()
            checked.damaged_files = self.videos.finish()
            checked.build_episodes()
            self.statistics.finish(places.has_unknown_rows())

    def _read(self, path: Path, runs: list[RowRun]) -> None:
        tables = tables_of(self.checked.root / path, runs)
        for run in runs:
            try:
                table = next(tables)
            except (StopIteration, *PARSE_ERRORS):
                for each in runs:  # a repair reads the file as a whole
                    self.checked.mark_unreadable(path, each.number)
                return
            self._check(run.number, table)

    def _check(self, index: int, table: pa.Table) -> None:
        entry = self.checked.entries[index]
        columns = self.rows.check(entry, table)
        thumbnails = self.videos.check(index, table)
        task = self.tasks.add(entry, columns.get("task_index"))
        self.statistics.add(index, columns)
        if not self._for_repair:
            self.takes.add(entry, task, columns, thumbnails)
        self._done += 1
        self._progress(self._done, len(self.checked.runs))
