"""Goes through the episodes once: those that are listed, and those that a crash left out of the list."""

from __future__ import annotations

from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from recorder.dataset.check.listing import Unreadable
from recorder.dataset.check.row_reader import episodes_in
from recorder.dataset.check.rows import Rows
from recorder.dataset.check.statistics import Statistics
from recorder.dataset.check.suspect import Suspect
from recorder.dataset.check.videos import Videos
from recorder.dataset.groups import groups_of
from recorder.dataset.measure import measure
from recorder.dataset.shape import Progress
from recorder.meta.arrays import Array
from recorder.meta.layout import Entry
from recorder.meta.measures import Measures


class Scan:
    def __init__(self, suspect: Suspect, *, deep: bool, quality: bool, progress: Progress) -> None:
        self.suspect, self._quality, self._progress = suspect, quality, progress
        self.rows, self.statistics = Rows(suspect), Statistics(suspect)
        self.measures: dict[int, Measures] = {}
        self.unreadable: set[Path] = set()  # data files that no episode is listed in
        self._videos = Videos(suspect, deep, sample=quality)
        self._groups = groups_of(suspect.info.columns, suspect.modality)
        self._seen: set[int] = set()
        self.listed_tasks = dict(suspect.tasks)
        # An episode that is missing from the middle of a sound list was taken out on purpose.
        is_whole = suspect.layout.damaged <= {suspect.layout.TASKS}
        self._first_unlisted = max(suspect.entries, default=-1) + 1 if is_whole else 0

    def run(self) -> None:
        suspect = self.suspect
        files: dict[Path, list[Entry]] = defaultdict(list)
        for entry in suspect.entries.values():
            files[entry.data].append(entry)
        others = {path.relative_to(suspect.root) for path in suspect.root.glob("data/chunk-*/[ef]*.parquet")}
        with closing(self._videos), closing(self.statistics):
            for path in sorted({*files, *others}):
                self._read(path, files[path])
            pa.default_memory_pool().release_unused()  # or what follows comes on top of the largest file
            self.rows.finish()
            suspect.spoilt = self._videos.finish()
            suspect.admit(whole_records=not self._quality)
            self.statistics.finish()

    def _read(self, path: Path, listed: list[Entry]) -> None:
        suspect, problem = self.suspect, self.suspect.obstacle(path)
        runs = episodes_in(suspect.root / path, listed[0] if len(listed) == 1 else None, suspect.is_v3)
        while not problem:
            try:
                index, table = next(runs)
            except StopIteration:
                break
            except Unreadable:
                problem = "damaged", "is cut short or damaged"
            else:
                self._take(index, path, table, bool(listed))
        if problem and not listed:
            self.unreadable.add(path)
        for entry in sorted(listed, key=lambda entry: entry.index):
            if problem or entry.index not in self._seen:
                suspect.lose(*(problem or ("rows", "has none of its rows")), path, entry.index)

    def _take(self, index: int, path: Path, table: pa.Table, file_is_listed: bool) -> None:
        suspect, entry = self.suspect, self.suspect.entries.get(index)
        if not len(table):
            return
        if entry is None and index >= self._first_unlisted:
            entry = suspect.layout.place(index, len(table), path, suspect.entries.get(index - 1), self._videos.frames)
            if entry:
                suspect.fault("unlisted", "holds an episode that is not listed", path, index)
        if entry is None or entry.data != path:
            if file_is_listed or any(other.data == path for other in suspect.entries.values()):
                suspect.fault("stray", f"has rows of an episode {index} that is not listed there", path)
        elif index in self._seen:
            suspect.lose("rows", "has its rows among another episode's", path, index)
        else:
            if entry.length != len(table):
                suspect.fault("rows", f"has {len(table)} rows, but {entry.length} are listed", path, index)
            self._check(entry, table)

    def _check(self, listed: Entry, table: pa.Table) -> None:
        suspect, entry = self.suspect, replace(listed, length=len(table))
        self._seen.add(entry.index)
        columns = self.rows.check(entry, table)
        pictures = self._videos.check(entry, table)
        task = self._task(entry, columns.get("task_index", np.empty(0)))
        suspect.entries[entry.index] = listed if entry.index in suspect.lost else entry
        self.statistics.add(entry.index, columns)
        if self._quality:
            seconds = entry.length / suspect.fps
            self.measures[entry.index] = measure(task, seconds, columns, self._groups, pictures, from_video=True)
        self._progress(len(self._seen), max(len(suspect.entries), len(self._seen)))

    def _task(self, entry: Entry, column: Array) -> str:
        suspect, numbers = self.suspect, np.unique(column).tolist()
        tasks = suspect.tasks
        if unknown := [number for number in numbers if number not in self.listed_tasks]:
            message = f"refers to task {unknown[0]}, which {suspect.layout.TASKS} lacks"
            if len(numbers) == len(entry.tasks) == 1 and isinstance(unknown[0], int):
                tasks.setdefault(unknown[0], entry.tasks[0])
            if any(number not in tasks for number in unknown) or (entry.tasks and tasks[unknown[0]] not in entry.tasks):
                suspect.lose("task", message, entry.data, entry.index)
            elif suspect.layout.TASKS not in suspect.layout.damaged:
                suspect.fault("task", message, entry.data, entry.index)
        if any(not tasks.get(number, "?").strip() for number in numbers):
            suspect.warn(
                "task", "has no task text", None, entry.index, remedy="recorder relabel DIR EPISODE --task TEXT"
            )
        return tasks.get(numbers[0], "") if numbers else ""
