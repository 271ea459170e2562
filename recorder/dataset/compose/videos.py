"""Copies one camera's videos for the Composer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.media.cut import Cutter, copy_file
from recorder.meta.format.layouts.base import Layout, Placement
from recorder.writers.workspace.plan import Plan

_OWN_FILE = Placement()
_DRIFT = 0.25  # frames. A shared file's timestamps drift by one tick for each episode that was appended


@dataclass(slots=True)
class _FrameRun:
    """Consecutive frames of one source file, which become one new file."""

    start_s: float
    frames: int = 0
    is_whole_file: bool = False


class VideoCopier:
    """Copies and cuts videos in a background thread."""

    def __init__(self, key: str, copies: Sequence[EpisodeCopy], layout: Layout, plan: Plan, link: bool) -> None:
        self._key, self._copies, self._plan, self._link = key, copies, plan, link
        self._fps, self._may_share = layout.info.fps, layout.SHARES_FILES
        self._cutter, self._thread = Cutter(), ThreadPoolExecutor(1)
        self._places = list(self._place_all())

    def placement(self, number: int) -> Placement:
        return self._places[number][1]

    def stage(self, number: int, target: Path) -> Future[None] | None:
        """Call it for each episode that begins a file. Commit the plan only after the future is done."""
        source, run, plan = self._source(self._copies[number]), self._places[number][0], self._plan
        if run.is_whole_file and source == target and source.exists() and not source.is_symlink():
            plan.cancel_delete(target)
            return None
        plan.put(target, staged := plan.new_file())
        if not run.is_whole_file:
            return self._thread.submit(self._cutter.cut, source, staged, run.start_s, run.frames, self._fps)
        if not self._link:
            return self._thread.submit(copy_file, source, staged, link=False)
        copy_file(source, staged, link=True)
        return None

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._cutter.close()

    def _place_all(self) -> Iterator[tuple[_FrameRun, Placement]]:
        key = self._key
        copied = {n: copy for n, copy in enumerate(self._copies) if key not in copy.images}
        datasets = dict.fromkeys(copy.episode.dataset for copy in copied.values())
        users = {dataset: Counter(e.entry.videos[key].path for e in dataset) for dataset in datasets}
        files = ((n, copy.episode.dataset, copy.episode.entry.videos[key].path) for n, copy in copied.items())
        sharing = {n: (of, path) for n, of, path in files if users[of][path] > 1 or not copied[n].is_whole}
        for _, group in groupby(range(len(self._copies)), lambda n: sharing.get(n, n)):
            if (numbers := list(group))[0] not in copied:  # it is encoded, into a file of its own
                yield _FrameRun(0), _OWN_FILE
                continue
            copies = [self._copies[n] for n in numbers]
            dataset, path = copies[0].episode.dataset, copies[0].episode.entry.videos[key].path
            if (
                len(copies) == users[dataset][path]
                and path not in dataset.damaged_files
                and self._are_the_whole_file(copies)
            ):
                run = _FrameRun(0, is_whole_file=True)
                yield run, _OWN_FILE
                yield from ((run, Placement(self._start_s(copy), shares_last_file=True)) for copy in copies[1:])
            else:
                yield from self._cut(copies)

    def _are_the_whole_file(self, copies: Sequence[EpisodeCopy]) -> bool:
        ends = [0, *(self._start_s(copy) + copy.episode.seconds for copy in copies)]
        gaps = (abs(self._start_s(copy) - end) * self._fps for copy, end in zip(copies, ends, strict=False))
        return (self._may_share or len(copies) == 1) and all(copy.is_whole for copy in copies) and max(gaps) < 0.5

    def _cut(self, copies: Sequence[EpisodeCopy]) -> Iterator[tuple[_FrameRun, Placement]]:
        """Cuts neighbours as one run, since each cut costs time. A run that needs encoding takes no neighbours."""
        run, is_open = _FrameRun(0), False
        for number, copy in enumerate(copies, 1):
            start_s = self._start_s(copy)
            if not is_open or abs((start_s - run.start_s) * self._fps - run.frames) > _DRIFT:
                run, is_open = _FrameRun(start_s), self._may_share and number < len(copies)
                is_open = is_open and self._cutter.is_keyframe(self._source(copy), start_s, self._fps)
            yield run, Placement(run.frames / self._fps, shares_last_file=run.frames > 0)
            run.frames += len(copy.rows)

    def _source(self, copy: EpisodeCopy) -> Path:
        return copy.episode.dataset.file(copy.episode.entry.videos[self._key].path)

    def _start_s(self, copy: EpisodeCopy) -> float:
        return copy.episode.entry.videos[self._key].start_s + copy.first_row_of(self._key) / self._fps
