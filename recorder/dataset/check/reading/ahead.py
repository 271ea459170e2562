"""Fills the cache on several cores before the checks run, on the guess that the list of episodes is right.

The checks then ask in one fixed order, and read for themselves whatever is missing. So nothing here decides a finding.
"""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import cached_property
from itertools import accumulate
from pathlib import Path

import cv2
import pyarrow as pa

from recorder.cluster.job import Job, JobPath
from recorder.cluster.processes import run_in_order
from recorder.dataset.check.checked_dataset import CheckedDataset
from recorder.dataset.check.reading.cache import ReadingCache
from recorder.dataset.check.reading.image_sample import ClipSample, read_clip
from recorder.dataset.check.reading.readings import FACTS, IMAGES, NUMBERS, RUNS, Readings
from recorder.dataset.check.row_reader import RowRun, RunTables, number_runs, numbers_of
from recorder.dataset.quality.cameras import ImageFacts, pauses_of
from recorder.errors import DatasetError
from recorder.media.frame_times import read_frame_times
from recorder.media.pool import VideoPool
from recorder.meta.format.columns import read_parquet
from recorder.meta.format.layouts.base import Entry
from recorder.meta.format.layouts.list_damage import PARSE_ERRORS
from recorder.text import Progress

MOST_WORKERS = 8  # each takes memory
# Estimates of CPU time, which decide how many processes are worth starting.
_EPISODE_S, _BYTE_S, _DEEP_BYTE_S = 0.002, 5e-9, 1e-7
LEAST_SHARE_S, _MOST_SHARE_S = (0.15, 5) if sys.platform == "linux" else (3, 60)  # elsewhere, a process starts slowly
_BATCH_EPISODES, _BATCH_BYTES = 32, 4_000_000


class ListedFiles:
    """Reads a dataset's files into the cache."""

    def __init__(self, readings: Readings) -> None:
        self.readings, checked = readings, readings.checked
        self._is_depth = {key: camera.is_depth for key, camera in checked.info.videos.items()}
        self.videos, self.tables = defaultdict[Path, list[ClipSample]](list), defaultdict[Path, list[Entry]](list)
        for entry in (entry for entry in checked.listed if entry.length):
            self.tables[entry.data].append(entry)
            for key, clip in entry.videos.items():
                self.videos[clip.path].append(self._sample(entry, key))

    def is_known(self, path: Path) -> bool:
        readings = self.readings
        if not readings.checksum(path, may_read=False):
            return False
        if path in self.videos:
            keys = [readings.key(path, *sample) for sample in self.videos[path] if sample.is_decoded]
        else:
            keys = [readings.facts_key(run, readings.deep) for run in self._listed_runs(path)]
        return all(map(readings.cache.has, keys))

    def read(self, paths: Sequence[Path]) -> Iterator[Path]:
        """Yields each file that it is done with."""
        batch, size = list[tuple[RowRun, pa.Table]](), 0
        with closing(VideoPool(1, share_decoders=True)) as pool:
            for path in paths:
                with suppress(DatasetError, *PARSE_ERRORS):
                    if self.readings.checksum(path) and not self.is_known(path):
                        if path in self.videos:
                            self._read_video(path, pool)
                        for run, table in self._tables(path) if path in self.tables else ():
                            batch.append((run, table))
                            size += table.get_total_buffer_size()
                            if len(batch) >= _BATCH_EPISODES or size > _BATCH_BYTES:
                                whole, batch, size = batch, [], 0
                                self._examine(whole)
                yield path
        with suppress(DatasetError, *PARSE_ERRORS):
            self._examine(batch)

    def _sample(self, entry: Entry, key: str) -> ClipSample:
        return ClipSample(entry.videos[key].start_s, entry.length, self.readings.deep, self._is_depth[key])

    def _listed_runs(self, path: Path) -> list[RowRun]:
        *starts, total = accumulate((entry.length for entry in self.tables[path]), initial=0)
        return [RowRun(e.index, path, at, e.length, total) for e, at in zip(self.tables[path], starts, strict=True)]

    def _read_video(self, path: Path, pool: VideoPool) -> None:
        readings = self.readings
        with pool.video(readings.checked.root / path, readings.checked.fps) as video:
            times = read_frame_times(video)
            first = video.frame_at(0)
            if (first.width, first.height) != times.size:  # the file was not probed, and its header is wrong
                return
            readings.keep_frame_times(path, times)
            for sample in (sample for sample in self.videos[path] if sample.is_decoded):
                with suppress(DatasetError):
                    readings.keep_answer(IMAGES, readings.key(path, *sample), read_clip(video, sample), path)

    def _tables(self, path: Path) -> Iterator[tuple[RowRun, pa.Table]]:
        readings, runs = self.readings, self._listed_runs(path)
        if len(runs) == 1 and (file := readings.checked.root / path).stat().st_size < _BATCH_BYTES:
            table = read_parquet(file)
            found = number_runs(numbers_of(table, "episode_index", len(table)))
            readings.keep_answer(RUNS, readings.key(path, "runs"), found, path)
            yield from [(runs[0], table)] if len(table) == runs[0].length else ()
        elif sum(length for _, length in readings.runs(path) or ()) == runs[0].file_rows:
            tables = RunTables(readings.checked.root / path, runs)
            yield from ((run, tables.of(run)) for run in runs)

    def _examine(self, batch: list[tuple[RowRun, pa.Table]]) -> None:
        readings = self.readings
        found = readings.rows.examine([(run.number, table) for run, table in batch], readings.deep)
        for (run, _), (facts, columns) in zip(batch, found, strict=True):
            readings.keep_answer(FACTS, readings.facts_key(run, readings.deep), facts, run.path)
            stills = [each.images for each in facts.stills.values() if each.images]
            if readings.measures and (pauses := pauses_of([*self._known_images(run.number), *stills])):
                motion = readings.rows.motion(columns, pauses)
                readings.keep_answer(NUMBERS, readings.motion_key(run, pauses), motion, run.path)

    def _known_images(self, number: int) -> Iterator[ImageFacts]:
        readings, entry = self.readings, self.readings.checked.entries[number]
        for key, clip in entry.videos.items():
            known = readings.cache.get(readings.key(clip.path, *self._sample(entry, key)))
            if known and (images := IMAGES.validate_json(known)):
                yield images


class ReadingJob(Job):
    root: JobPath
    cache: JobPath
    owner: str
    deep: bool
    measures: bool
    files: list[list[JobPath]]

    @cached_property
    def listed(self) -> ListedFiles:
        """A fork has its parent's."""
        checked, cache = CheckedDataset(self.root), ReadingCache(self.cache, self.owner)
        return ListedFiles(Readings(checked, cache, deep=self.deep, measures=self.measures))

    def work(self, names: Sequence[str]) -> Iterator[str]:
        cv2.setNumThreads(0)
        for name in names:
            with closing(self.listed.readings.cache):
                for _ in self.listed.read(self.files[int(name)]):
                    pass
            yield name


def read_ahead(readings: Readings, workers: int, progress: Progress) -> None:
    """The videos come first, because the rows show what the robot did while an image stood still."""
    listed, done = ListedFiles(readings), 0
    stages = [[path for path in files if not listed.is_known(path)] for files in (listed.videos, listed.tables)]
    episodes, total = len(readings.checked.listed), sum(map(len, stages))
    for paths in filter(None, stages) if readings.cache.works else ():
        shares = _shares(listed, paths, min(workers, MOST_WORKERS))
        for count in _in_workers(listed, shares, workers) if len(shares) > 1 else (1 for _ in listed.read(paths)):
            done += count
            progress(done * episodes // total, episodes)
        readings.cache.refresh()


def _shares(listed: ListedFiles, paths: list[Path], workers: int) -> list[list[Path]]:
    if workers < 2:
        return [paths]
    costs = [_cost_s(listed, path) for path in paths]
    total = sum(costs)
    count = min(int(total / LEAST_SHARE_S), workers * (1 + int(total / workers / _MOST_SHARE_S)))
    shares = defaultdict(list)
    for path, cost, end in zip(paths, costs, accumulate(costs), strict=True):
        shares[int((end - cost / 2) / total * count)].append(path)
    return list(shares.values())


def _cost_s(listed: ListedFiles, path: Path) -> float:
    readings, size = listed.readings, 0
    with suppress(OSError):
        size = (readings.checked.root / path).stat().st_size
    episodes = len(listed.videos.get(path) or listed.tables[path])
    return episodes * _EPISODE_S + size * (_DEEP_BYTE_S if readings.deep else _BYTE_S)


def _in_workers(listed: ListedFiles, shares: list[list[Path]], workers: int) -> Iterator[int]:
    readings, cache = listed.readings, listed.readings.cache
    settings = {"owner": cache.owner, "deep": readings.deep, "measures": readings.measures}
    job = ReadingJob.model_construct(None, root=readings.checked.root, cache=cache.file, files=shares, **settings)
    job.__dict__["listed"] = listed
    cache.close()
    with closing(run_in_order(job, [str(n) for n in range(len(shares))], min(workers, MOST_WORKERS))) as ended:
        yield from (len(shares[int(name)]) for name, _ in ended)
