"""Brings one camera's videos into a dataset that is being composed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import accumulate, groupby
from pathlib import Path

from recorder.dataset.clips import Cutter, copy_file
from recorder.dataset.parts import Part
from recorder.meta.layout import Layout, Placement
from recorder.writers.plan import Plan


class Footage:
    """Copies and cuts on a thread of its own."""

    def __init__(self, key: str, parts: Sequence[Part], layout: Layout, plan: Plan, link: bool) -> None:
        self._key, self._parts, self._plan, self._link = key, parts, plan, link
        self._fps = layout.info.fps
        self._whole = self._whole_files(layout.SHARES_FILES)
        self._cutter, self._thread = Cutter(), ThreadPoolExecutor(1)

    def placement(self, number: int) -> Placement:
        if self._whole.get(number) is False:
            return Placement(self._parts[number].episode.entry.videos[self._key].start_s, shares_last_file=True)
        return Placement()

    def stage(self, number: int, target: Path) -> Future[None] | None:
        """For a part that begins a file. The plan must not be committed before the result is done."""
        part, plan = self._parts[number], self._plan
        clip = part.episode.entry.videos[self._key]
        source = part.episode.dataset.file(clip.path)
        if number in self._whole and source == target and source.exists() and not source.is_symlink():
            plan.spare(target)
            return None
        plan.put(target, staged := plan.new_file())
        if number not in self._whole:
            start_s = clip.start_s + part.rows.start / self._fps
            return self._thread.submit(self._cutter.cut, source, staged, start_s, len(part.rows), self._fps)
        if not self._link:
            return self._thread.submit(copy_file, source, staged, link=False)
        copy_file(source, staged, link=True)
        return None

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._cutter.close()

    def _whole_files(self, may_share: bool) -> dict[int, bool]:
        """The parts whose video need not be cut, as all of its episodes come along, and whether each begins it."""
        parts, key, whole = self._parts, self._key, dict[int, bool]()
        datasets = dict.fromkeys(part.episode.dataset for part in parts)
        users = Counter((dataset, e.entry.videos[key].path) for dataset in datasets for e in dataset)
        files = [(part.episode.dataset, part.episode.entry.videos[key].path) for part in parts]
        for _, run in groupby(range(len(parts)), lambda n: files[n] if users[files[n]] > 1 else n):
            numbers = list(run)
            episodes = [parts[n].episode for n in numbers if parts[n].is_whole]
            starts = accumulate((episode.seconds for episode in episodes), initial=0.0)
            gapless = all(
                abs(episode.entry.videos[key].start_s - start) < 0.5 / self._fps
                for episode, start in zip(episodes, starts, strict=False)
            )
            dataset, path = files[numbers[0]]
            if path in dataset.spoilt:
                continue
            if len(episodes) == len(numbers) == users[files[numbers[0]]] and gapless and (may_share or not numbers[1:]):
                whole |= {n: n == numbers[0] for n in numbers}
        return whole
