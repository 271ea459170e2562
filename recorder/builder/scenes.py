"""Compares the first and last images of each new take with those of its task's latest takes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from recorder.dataset.read.dataset import Dataset, Episode
from recorder.dataset.scene.compare import Oddity, TaskScenes
from recorder.dataset.scene.pictures import TakePictures
from recorder.dataset.scene.usual import LEAST_TAKES
from recorder.errors import BusyError, DatasetError
from recorder.media.decode import VideoFile
from recorder.meta.format.arrays import Array
from recorder.meta.format.info import INFO
from recorder.text import canonical
from recorder.writers.episode import FinishedEpisode

_LATEST = 24  # takes of a task
_RELEARN_AFTER = 72  # takes
_MOST_TAKES = 600  # of all tasks, in memory

# A new take has had no part in what is usual, and an operator varies the start on purpose. So an oddity must pass a
# limit, and be greater than in the kept takes. Each kind has that limit, and how many kept takes may be as odd.
_LIMITS = {"camera": (1.45, 0), "start": (2.5, 0), "end": (1.5, 2)}
_CLEARLY = 1.5


class _Usual:
    def __init__(self, takes: Sequence[TakePictures]) -> None:
        self.takes, self.scenes = len(takes), TaskScenes(takes, least_move=_LIMITS["camera"][0])
        self._takes = list(takes)

    def is_odd(self, oddity: Oddity) -> bool:
        least, allowed = _LIMITS[oddity.kind]
        if oddity.oddness <= least:
            return False
        alike = (each for each in self._oddities if each.kind == oddity.kind)
        return sum(_CLEARLY * each.oddness > oddity.oddness for each in alike) <= allowed

    @cached_property
    def _oddities(self) -> list[Oddity]:
        return [oddity for take in self._takes for oddity in self.scenes.compare(take)]


@dataclass
class _Task:
    """Learning what is usual costs as much as 25 comparisons, so it is repeated seldom, and before a warning."""

    takes: list[TakePictures]  # named by their ids, oldest first
    usual: _Usual | None = None
    added_since: int = 0
    odd_since: int = 0  # takes that were at all odd. Enough of them may be a new usual

    def add(self, take: TakePictures) -> list[Oddity]:
        found = self._oddities(take) if len(self.takes) >= LEAST_TAKES else []
        self.takes = [*self.takes, take][-_LATEST:]
        self.added_since += 1
        return found

    def remove(self, name: str) -> None:
        self.takes = [take for take in self.takes if take.name != name]

    def _oddities(self, take: TakePictures) -> list[Oddity]:
        if (usual := self.usual) and self.added_since < (usual.takes if usual.takes < _LATEST else _RELEARN_AFTER):
            found = usual.scenes.warnings(take)
            self.odd_since += bool(found)
            if self.odd_since < LEAST_TAKES and not any(map(usual.is_odd, found)):
                return []
        self.usual, self.added_since, self.odd_since = _Usual(self.takes), 0, 0
        return list(filter(self.usual.is_odd, self.usual.scenes.warnings(take)))


class SceneWatch:
    """For one run. The takes of earlier runs are read when their task comes up."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._tasks: dict[str, _Task] = {}  # the one that was last used comes last

    def add(self, task: str, take: TakePictures) -> list[Oddity]:
        """Call this before the take's commit. Returns what the operator should hear."""
        known = self._tasks.pop(task, None) or _Task(list(self._stored(task)))
        while sum(len(each.takes) for each in self._tasks.values()) > _MOST_TAKES:
            del self._tasks[next(iter(self._tasks))]
        self._tasks[task] = known
        return known.add(take)

    def remove(self, task: str, take: str) -> None:
        if task in self._tasks:
            self._tasks[task].remove(take)
        elif "_earlier" in vars(self):
            self._earlier[task] = [episode for episode in self._earlier[task] if episode.id != take]

    @cached_property
    def _earlier(self) -> dict[str, list[Episode]]:
        by_task = defaultdict(list)
        for episode in Dataset(self._root).kept if (self._root / INFO).exists() else ():
            if episode.labels.success is not False:
                by_task[canonical(episode.task)].append(episode)
        return defaultdict(list, {task: episodes[-_LATEST:] for task, episodes in by_task.items()})

    def _stored(self, task: str) -> Iterator[TakePictures]:
        episodes, reopened = self._earlier.pop(task, []), None
        for episode in episodes:
            with suppress(DatasetError, LookupError):
                try:
                    yield _pictures_of(episode)
                except BusyError:  # this run has added to its file
                    reopened = reopened or Dataset(self._root)
                    yield _pictures_of(reopened[episode.id])
        for dataset in {reopened, *(episode.dataset for episode in episodes)}:
            if dataset is not None:
                dataset.close()


def pictures_of_new(take: str, contents: FinishedEpisode, cameras: Collection[str], fps: float) -> TakePictures:
    length = len(contents.tasks)
    ends = {key: contents.ends.get(key) or _decoded_ends(contents.videos[key], length, fps) for key in cameras}
    return TakePictures.of_ends(take, {key: (first, last) for key, (first, last) in ends.items()}, length)


def _decoded_ends(path: Path, length: int, fps: float) -> list[Array]:
    with closing(VideoFile(path, fps)) as video:
        return [video.pixels(video.frame_at(row / fps)) for row in (0, length - 1)]


def _pictures_of(episode: Episode) -> TakePictures:
    dataset = episode.dataset
    cameras = (key for key in dataset.stored_cameras if not dataset.features[key].is_depth)
    ends = {key: (episode.frame(key, 0), episode.frame(key, -1)) for key in cameras}
    return TakePictures.of_ends(episode.id, ends, len(episode))
