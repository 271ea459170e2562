"""Finds the takes that start or end unlike the others of their task."""

from __future__ import annotations

import hashlib
import json
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import asdict, dataclass, field

from pydantic import TypeAdapter

from recorder.dataset.check.reading.cache import ReadingCache, key_of
from recorder.dataset.read.dataset import Episode
from recorder.dataset.scene.compare import Oddity, TaskScenes
from recorder.dataset.scene.pictures import TakePictures
from recorder.dataset.scene.reading import colour_cameras
from recorder.web.review.ends import EndImages, images_key
from recorder.web.review.kept_results import images_content

_ODDITIES = TypeAdapter(list[Oddity])
_SAMPLE = 64
_SAME_SAMPLE = 0.8  # while this share of a task's sample stays, its takes are not compared again


@dataclass
class _TaskComparison:
    sample: set[str]
    compared: dict[str, Hashable] = field(default_factory=dict)  # each take's images, as they were compared


class OddityFinder:
    """Marks play no part, so that judging takes costs no new comparison."""

    def __init__(self, ends: EndImages, cache: ReadingCache) -> None:
        self.found: dict[str, list[Oddity]] = {}  # by id; only those that deserve a warning
        self._ends, self._cache = ends, cache
        self._tasks: dict[str, _TaskComparison] = {}

    def compare(self, episodes: Sequence[Episode]) -> Iterator[None]:
        """Works through what has changed, in the order given. Yields after each take."""
        tasks = defaultdict(list)
        for episode in episodes:
            tasks[episode.task].append(episode)
        for task, takes in tasks.items():
            yield from self._compare_task(task, takes)

    def _compare_task(self, task: str, takes: Sequence[Episode]) -> Iterator[None]:
        kept = (take for take in takes if take.reason is None)
        sample = sorted(kept, key=lambda take: hashlib.sha256(take.id.encode()).digest())[:_SAMPLE]
        names, known = {take.id for take in sample}, self._tasks.get(task)
        if known is None or len(names & known.sample) < _SAME_SAMPLE * len(names | known.sample):
            known = self._tasks[task] = _TaskComparison(names)
        images = {take: tuple(images_key(take, key) for key in colour_cameras(take.dataset)) for take in takes}
        known.compared = {take.id: images[take] for take in takes if known.compared.get(take.id) == images[take]}
        if not (due := [take for take in takes if take.id not in known.compared]):
            return
        peers, pictures, scenes = key_of([_content(take) for take in sample]), dict[Episode, TakePictures](), None
        for take in due:
            if (stored := self._cache.get(key := key_of("oddities", peers, _content(take)))) is not None:
                self.found[take.id] = _ODDITIES.validate_json(stored)
            else:
                for peer in (peer for peer in sample if peer not in pictures):
                    pictures[peer] = self._ends.pictures(peer)
                    yield
                scenes = scenes or TaskScenes(list(pictures.values()))
                own = pictures.get(take) or self._ends.pictures(take)
                self.found[take.id] = scenes.warnings(own)
                if len(own.cameras) == len(images[take]):  # or an image could not be read
                    self._cache.put(key, json.dumps(list(map(asdict, self.found[take.id])), default=float).encode())
            known.compared[take.id] = images[take]
            yield


def _content(take: Episode) -> object:
    return take.id, [images_content(take, key) for key in colour_cameras(take.dataset)]
