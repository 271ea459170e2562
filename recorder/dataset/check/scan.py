"""Reads each episode once and passes it to the checks, including episodes that a crash left out of the list."""

from __future__ import annotations

from contextlib import closing
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from recorder.dataset.check.checks.rows import RowCheck
from recorder.dataset.check.checks.statistics import StatisticsCheck
from recorder.dataset.check.checks.takes import TakeCheck
from recorder.dataset.check.checks.tasks import TaskCheck
from recorder.dataset.check.checks.timing import TimingCheck
from recorder.dataset.check.checks.videos import VideoCheck
from recorder.dataset.check.locate.row_places import RowLocator
from recorder.dataset.check.reading.readings import Readings
from recorder.dataset.check.row_reader import RowRun, RunTables
from recorder.dataset.quality.cameras import pauses_of
from recorder.errors import DatasetError


class Scan:
    def __init__(self, readings: Readings, *, verify: bool) -> None:
        checked = self.checked = readings.checked
        self.readings = readings
        self.places, self.timing, self.tasks = RowLocator(readings), TimingCheck(checked), TaskCheck(checked)
        self.rows, self.videos = RowCheck(checked, self.timing), VideoCheck(readings, self.timing, verify)
        self.statistics, self.takes = StatisticsCheck(checked), TakeCheck(checked)

    def run(self) -> None:
        checked, places = self.checked, self.places
        with closing(self.readings), closing(self.statistics):
            places.find()
            self.videos.find(rows_moved=bool(places.moved), rows_are_whole=places.is_whole())
            places.report_unlisted()
            in_order = sorted(checked.runs.values(), key=lambda run: run.place)
            for path, runs in groupby(in_order, lambda run: run.path):
                self._read(path, list(runs))
            pa.default_memory_pool().release_unused()  # or later steps add to the peak of the largest file
            self.rows.finish()
            self.timing.finish()
            self.tasks.finish()
            checked.damaged_files = self.videos.finish()
            checked.build_episodes()
            self.statistics.finish(places.has_unknown_rows())
            pa.default_memory_pool().release_unused()

    def _read(self, path: Path, runs: list[RowRun]) -> None:
        tables = RunTables(self.checked.root / path, runs)
        try:
            for run in runs:
                self._check(run, tables)
        except DatasetError:
            for each in runs:  # a repair reads the file as a whole
                self.checked.mark_unreadable(path, each.number)

    def _check(self, run: RowRun, tables: RunTables) -> None:
        readings, entry = self.readings, self.checked.entries[run.number]
        facts = readings.row_facts(run, tables, readings.deep)
        if facts.stills and readings.was_damaged(run.path):
            every = readings.row_facts(run, tables, every_row=True).stills
            facts.stills |= {key: still for key, still in every.items() if not still.decodes}
        self.rows.add(entry, facts)
        images = self.videos.check(run.number, facts.stills)
        task = self.tasks.add(entry, facts)
        self.statistics.add(run.number, facts)
        if readings.measures:
            self.takes.add(run.number, task, facts, images, readings.motion(run, tables, pauses_of(images.values())))
