"""Finds each episode's rows, even if the list is wrong."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import numpy as np

from recorder.dataset.check.findings import EVO, LEROBOTS, TRAINERS
from recorder.dataset.check.reading.readings import Readings
from recorder.dataset.check.row_reader import RowRun, numbers_in, path_order
from recorder.errors import DatasetError
from recorder.meta.format.columns import read_parquet
from recorder.meta.format.layouts.base import Entry
from recorder.meta.ledger.content import signature


class RowLocator:
    """Corrects `checked.entries` and fills `checked.runs`, going by the rows' `episode_index`."""

    def __init__(self, readings: Readings) -> None:
        self._checked, self._readings = readings.checked, readings
        self._in_file: dict[Path, list[RowRun]] = {}
        self._numbered: dict[int, list[RowRun]] = defaultdict(list)
        self._as_listed: set[Path] = set()  # files that hold their listed episodes, under other numbers
        self.unreadable: set[Path] = set()
        self.moved: set[int] = set()  # episodes that are in another file than the listed one

    def find(self) -> None:
        checked = self._checked
        for path in sorted({*(entry.data for entry in checked.listed), *checked.layout.data_files()}, key=path_order):
            self._read(path)
        self._renumber()
        self._place_misnumbered()
        for index, entry in sorted(checked.entries.items()):
            if index not in checked.runs and index not in checked.lost:
                self._place(entry)
        self._add_unlisted()

    def _read(self, path: Path) -> None:
        if (runs := self._readings.runs(path)) is None:
            self.unreadable.add(path)
            return
        *starts, rows = accumulate((length for _, length in runs), initial=0)
        self._in_file[path] = [RowRun(n, path, at, length, rows) for (n, length), at in zip(runs, starts, strict=True)]
        for run in self._in_file[path]:
            self._numbered[run.number].append(run)

    def _renumber(self) -> None:
        """An entry with a duplicate or unused number gets its position as its number, if those rows fit it."""
        checked, lines = self._checked, Counter(entry.index for entry in self._checked.listed)
        for place, entry in enumerate(checked.listed):
            fits = [run.length for run in self._numbered[place]] == [entry.length]
            names_a_file = not checked.layout.SHARES_FILES and entry.data in self._in_file
            is_doubtful = lines[entry.index] > 1 or not (self._numbered[entry.index] or names_a_file)
            if place not in lines and fits and is_doubtful:
                checked.fault("numbering", f"lists it as episode {entry.index}", checked.layout.EPISODES, place)
                checked.listed[place] = checked.layout.renumbered(entry, place)
        checked.entries = {entry.index: entry for entry in reversed(checked.listed)}

    def _place_misnumbered(self) -> None:
        """Trusts the list where a file fits it except for `episode_index`. One such file can reveal the next."""
        files: dict[Path, list[Entry]] = defaultdict(list)
        for _, entry in sorted(self._checked.entries.items()):
            files[entry.data].append(entry)
        while fitting := [
            path
            for path, entries in files.items()
            if path not in self._as_listed and not all(map(self._whole_runs, entries)) and self._fills(path, entries)
        ]:
            for path in fitting:
                self._trust_list(path, files[path])

    def _whole_runs(self, entry: Entry) -> list[RowRun]:
        return [run for run in self._free_runs(entry.index) if run.length == entry.length]

    def _free_runs(self, number: int) -> list[RowRun]:
        return [run for run in self._numbered[number] if run.path not in self._as_listed]

    def _fills(self, path: Path, entries: list[Entry]) -> bool:
        *starts, total = accumulate((entry.length for entry in entries), initial=0)
        if not total or sum(run.length for run in self._in_file.get(path, ())) != total:
            return False
        if len(entries) == len(self._in_file[path]) == 1:
            return True
        frames = numbers_in(self._checked.root / path, "frame_index")
        return frames is not None and np.flatnonzero(frames == 0).tolist() == starts

    def _trust_list(self, path: Path, entries: list[Entry]) -> None:
        checked, first, start = self._checked, self._in_file[path][0], 0
        self._as_listed.add(path)
        owner = checked.entries.get(first.number)
        is_copy = owner and owner.data != path and self._are_equal(owner.data, path)
        for entry in entries:
            if is_copy:
                checked.mark_lost("shared", f"is a copy of the rows of episode {first.number}", path, entry.index)
            else:
                checked.runs[entry.index] = first._replace(number=entry.index, start=start, length=entry.length)
            start += entry.length

    def _are_equal(self, one: Path, other: Path) -> bool:
        root = self._checked.root
        try:
            return one in self._in_file and bool(read_parquet(root / one).equals(read_parquet(root / other)))
        except DatasetError:
            return False

    def _place(self, entry: Entry) -> None:
        checked, index = self._checked, entry.index
        runs = self._free_runs(index)
        here = [run for run in runs if run.path == entry.data]
        whole = self._whole_runs(entry)
        found = here if len(here) > 1 else [run for run in whole if run in here] or whole or here or runs
        if len(found) != 1:
            if entry.data in self.unreadable:
                checked.mark_unreadable(entry.data, index)
            else:
                message = "has its rows in several places" if found else "has none of its rows"
                checked.mark_lost("rows", message, entry.data, index)
            return
        run = found[0]
        if run.path != entry.data and self._videos_are_in_doubt(entry, run):
            message = f"holds another episode's rows, and it is unknown which video belongs to {run.path.name}"
            checked.mark_lost("shared", message, entry.data, index)
            return
        if run.path != entry.data:
            self.moved.add(index)
            message = f"puts its rows in {entry.data}, but they are in {run.path}"
            checked.fault("place", message, checked.layout.EPISODES, index)
        if run.length != entry.length:
            message = f"has {run.length} rows, but {entry.length} are listed"
            checked.fault("rows", message, run.path, index, blocks=tuple(name for name in TRAINERS if name != EVO))
        checked.runs[index], checked.entries[index] = run, replace(entry, data=run.path, length=run.length)

    def _videos_are_in_doubt(self, entry: Entry, run: RowRun) -> bool:
        """In v2, someone who swapped tables of equal length may have swapped their videos too."""
        in_its_place = sum(other.length for other in self._in_file.get(entry.data, ()))
        record = self._checked.ledger.get(entry.index)
        is_known = record and record.content and record.content.data == signature(self._checked.root / run.path)
        has_own_videos = bool(entry.videos) and not self._checked.layout.SHARES_FILES
        return has_own_videos and in_its_place == run.length and not is_known

    def _add_unlisted(self) -> None:
        """An episode that is missing from the middle of a sound list was taken out on purpose."""
        checked = self._checked
        is_whole = checked.damage.unreadable <= {checked.layout.TASKS}
        first = max(checked.entries, default=-1) + 1 if is_whole else 0
        numbers = [number for number in sorted(self._numbered) if number >= first and number not in checked.entries]
        taken_out = self._taken_out() if numbers and is_whole else set()
        for number in (number for number in numbers if number not in taken_out):
            runs = self._free_runs(number)
            found = [(run, entry) for run in runs if (entry := self._entry_for(run))]
            if len(found) == 1:
                checked.runs[number], checked.entries[number] = found[0]
                checked.unlisted.add(number)

    def _taken_out(self) -> set[int]:
        """Writers store an episode's statistics last. So an uncounted episode that has them was listed once."""
        checked = self._checked
        is_counted = len(checked.listed) == checked.info.total_episodes
        return set(checked.layout.episode_stats(["index"])) if checked.layout.STATS_LIST and is_counted else set()

    def _entry_for(self, run: RowRun) -> Entry | None:
        """None if the format does not allow that episode in that file."""
        entry = self._checked.layout.renumbered(Entry(0, run.length, [], 0, run.path, {}), run.number)
        return entry if entry.data == run.path else None

    def has_unknown_rows(self) -> bool:
        return any(runs and number not in self._checked.entries for number, runs in self._numbered.items())

    def is_whole(self) -> bool:
        """Whether all rows belong to known episodes. An unknown episode could have frames in a listed video."""
        checked = self._checked
        is_counted = sorted(checked.entries) == list(range(checked.info.total_episodes))
        listed = {entry.data for entry in checked.listed}
        return is_counted and not self.has_unknown_rows() and self.unreadable <= listed

    def report_unlisted(self) -> None:
        """Reports unlisted episodes and stray rows. Call it after the search for the unlisted episodes' videos."""
        checked = self._checked
        for index in sorted(checked.unlisted):
            path = checked.entries[index].data
            checked.fault("unlisted", "holds an episode that is not listed", path, index, blocks=(*LEROBOTS, EVO))
        placed, files = set(checked.runs.values()), {entry.data for entry in checked.entries.values()}
        for run in (
            run for path in sorted(files - self._as_listed, key=path_order) for run in self._in_file.get(path, ())
        ):
            if run not in placed and run.number not in checked.lost:
                message = f"has {run.length} rows of an episode {run.number}, which cannot be listed there"
                checked.fault("stray", message, run.path)
