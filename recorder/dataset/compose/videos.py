"""Brings one camera's videos into a dataset that is being composed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from recorder.dataset.compose.parts import EpisodeCopy
from recorder.media.cut import Cutter, copy_file
from recorder.meta.format.layout import Layout, Placement
from recorder.writers.workspace.plan import Plan

_DRIFT = 0.25  # of a frame. A shared file's times drift by a tick with each episode that was joined to it


@dataclass
class _FrameRun:
    """Frames that follow each other in one file, and become one file."""

    start_s: float
    frames: int = 0
    is_whole_file: bool = False


class VideoCopier:
    """Copies and cuts on a thread of its own."""

    def __init__(self, key: str, parts: Sequence[EpisodeCopy], layout: Layout, plan: Plan, link: bool) -> None:
        self._key, self._parts, self._plan, self._link = key, parts, plan, link
        self._fps, self._may_share = layout.info.fps, layout.SHARES_FILES
        self._cutter, self._thread = Cutter(), ThreadPoolExecutor(1)
        self._places = list(self._place_all())

    def placement(self, number: int) -> Placement:
        return self._places[number][1]

    def stage(self, number: int, target: Path) -> Future[None] | None:
        """For a part that begins a file. The plan must not be committed before the result is done."""
        source, reel, plan = self._source(self._parts[number]), self._places[number][0], self._plan
        if reel.is_whole_file and source == target and source.exists() and not source.is_symlink():
            plan.spare(target)
            return None
        plan.put(target, staged := plan.new_file())
        if not reel.is_whole_file:
            return self._thread.submit(self._cutter.cut, source, staged, reel.start_s, reel.frames, self._fps)
        if not self._link:
            return self._thread.submit(copy_file, source, staged, link=False)
        copy_file(source, staged, link=True)
        return None

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._cutter.close()

    def _place_all(self) -> Iterator[tuple[_FrameRun, Placement]]:
        key = self._key
        datasets = dict.fromkeys(part.episode.dataset for part in self._parts)
        users = Counter((dataset, e.entry.videos[key].path) for dataset in datasets for e in dataset)
        files = [(part.episode.dataset, part.episode.entry.videos[key].path) for part in self._parts]
        for _, run in groupby(range(len(files)), lambda n: files[n] if users[files[n]] > 1 else n):
            numbers = list(run)
            parts, (dataset, path) = [self._parts[n] for n in numbers], files[numbers[0]]
            if len(parts) == users[dataset, path] and path not in dataset.spoilt and self._fill_a_file(parts):
                reel = _FrameRun(0, is_whole_file=True)
                yield reel, Placement()
                yield from ((reel, Placement(self._start_s(part), shares_last_file=True)) for part in parts[1:])
            else:
                yield from self._cut(parts)

    def _fill_a_file(self, parts: Sequence[EpisodeCopy]) -> bool:
        ends = [0, *(self._start_s(part) + part.episode.seconds for part in parts)]
        gaps = (abs(self._start_s(part) - end) * self._fps for part, end in zip(parts, ends, strict=False))
        return (self._may_share or len(parts) == 1) and all(part.is_whole for part in parts) and max(gaps) < 0.5

    def _cut(self, parts: Sequence[EpisodeCopy]) -> Iterator[tuple[_FrameRun, Placement]]:
        """Neighbours stay together, as each cut costs time. But none joins one that must be encoded again."""
        reel, is_open = _FrameRun(0), False
        for number, part in enumerate(parts, 1):
            start_s = self._start_s(part)
            if not is_open or abs((start_s - reel.start_s) * self._fps - reel.frames) > _DRIFT:
                reel, is_open = _FrameRun(start_s), self._may_share and number < len(parts)
                is_open = is_open and self._cutter.is_keyframe(self._source(part), start_s, self._fps)
            yield reel, Placement(reel.frames / self._fps, shares_last_file=reel.frames > 0)
            reel.frames += len(part.rows)

    def _source(self, part: EpisodeCopy) -> Path:
        return part.episode.dataset.file(part.episode.entry.videos[self._key].path)

    def _start_s(self, part: EpisodeCopy) -> float:
        return part.episode.entry.videos[self._key].start_s + part.rows.start / self._fps
