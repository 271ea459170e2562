"""Adds what the cameras saw to the scores from the joints."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from math import sqrt

import numpy as np

from recorder.annotate.images.store import PictureStore
from recorder.annotate.motion.reference import evenly
from recorder.annotate.motion.scorer import SIGNAL, MotionFindings, is_reference_episode
from recorder.annotate.scorer import EpisodeScores
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.dataset.scene.compare import Oddity, TaskScenes
from recorder.dataset.scene.pictures import CameraPictures, TakePictures
from recorder.dataset.scene.usual import LEAST_TAKES
from recorder.errors import DatasetError
from recorder.meta.format.schema import IMAGE_PREFIX
from recorder.text import Progress, counted

ScoresOf = Callable[[Episode], EpisodeScores]

_MOST_USUAL, _MOST_SUCCESSES, _MOST_FAILURES = 64, 32, 16
_CLOSER_LOOKS = 6
_LEFT = {"end": 0.15, "way": 0.3, "start": 0.3, "camera": 0.3}  # the most quality that is left after a warning
_SLIGHT = 0.6  # the share of quality that an oddity costs just short of a warning


class ImageScorer:
    def __init__(self, dataset: Dataset, store: PictureStore, motion_scores: ScoresOf) -> None:
        self._dataset, self._store, self._motion_scores = dataset, store, motion_scores
        self._tasks = _by_task(dataset.episodes)
        self._compared = 0
        self._moved: dict[str, int] = {}  # the most positions that each camera had in one task

    def score(self, episodes: Sequence[Episode], progress: Progress = lambda *_: None) -> ScoresOf:
        """Scores these episodes now, task by task, so that only one task's pictures are in memory."""
        scores: dict[Episode, EpisodeScores] = {}
        for task, wanted in _by_task(episodes).items() if self._store.cameras else ():
            if len(usual := _usual(self._tasks[task])) < LEAST_TAKES:
                continue
            motion_scores = cache(self._motion_scores)
            takes = {episode: self._take(episode, motion_scores) for episode in (*usual, *self._failures(task))}
            scenes = TaskScenes(list(takes.values()))
            for camera in scenes.cameras:
                self._moved[camera] = max(len(scenes.first_pictures(camera)), self._moved.get(camera, 0))
            for episode in wanted:
                take = takes.get(episode) or self._take(episode, motion_scores)
                scores[episode] = self._with_oddities(episode, motion_scores(episode), take, scenes)
                progress(len(scores), len(episodes))
        return lambda episode: scores.get(episode) or self._motion_scores(episode)

    def notes(self) -> Iterator[str]:
        """What a person should know about the last `score` of all episodes."""
        store, total = self._store, len(self._dataset)
        if not store.cameras:
            return
        if self._compared:
            yield f"Compared the images of {counted(self._compared, 'episode')}, and decoded {len(store.decoded)} anew."
        if (uncompared := total - self._compared - len(store.unreadable)) > 0:
            yield (
                f"Judged {counted(uncompared, 'episode')} by the joints alone: images are compared "
                f"once a task has {LEAST_TAKES} episodes with video."
            )
        if store.unreadable:
            yield f"Cannot read the video of {counted(len(store.unreadable), 'episode')}. Run `recorder check`."
        for camera, positions in self._moved.items():
            if positions > 1:
                name = camera.removeprefix(IMAGE_PREFIX)
                yield f"The camera {name} had {positions} positions. Takes were compared within each."

    def _failures(self, task: str) -> list[Episode]:
        marked = [episode for episode in (*self._discarded[task], *self._tasks[task]) if _mark(episode) is False]
        return marked[-_MOST_FAILURES:]

    @cached_property
    def _discarded(self) -> dict[str, list[Episode]]:
        with suppress(DatasetError):
            return _by_task(list(self._dataset.discarded or ()))
        return _by_task([])

    def _take(self, episode: Episode, motion_scores: ScoresOf) -> TakePictures:
        is_listed = episode.dataset is self._dataset
        name = f"episode {episode.id}"  # its number changes in an edit
        progress = motion_scores(episode).signals[SIGNAL] if is_listed else None
        return TakePictures(name, self._store.pictures(episode), _mark(episode), progress)

    def _with_oddities(
        self, episode: Episode, scores: EpisodeScores, take: TakePictures, scenes: TaskScenes
    ) -> EpisodeScores:
        if not (oddities := scenes.compare(take)):
            return scores
        self._compared += 1
        found, progress, fps = MotionFindings.model_validate(scores.findings), scores.signals[SIGNAL], self._dataset.fps
        warned = [oddity for oddity in oddities if oddity.is_warning]
        if failures := [oddity for oddity in warned if oddity.is_failure]:
            failure = max(failures, key=lambda oddity: oddity.kind == "end")
            warned = [oddity for oddity in warned if not oddity.is_failure]
            is_from_start = failure.row == 0 or any(oddity.kind == "start" for oddity in warned)
            good, wrong = (0, 0) if is_from_start else self._goes_wrong(episode, take, scenes)
            progress = np.minimum(progress, progress[good])
            if failure.kind == "end" and 0 < wrong < failure.row:
                failure = replace(
                    failure, what=f"went wrong at about {(good + wrong) / 2 / fps:.1f} s and {failure.what}"
                )
            warned.append(failure)
        found.flaws |= {oddity.reason(fps): _cost(oddity) for oddity in warned}
        if not warned:
            found.unusual = 1 - (1 - found.unusual) * (1 - _SLIGHT * oddities[0].oddness ** 2)
        return EpisodeScores(scores.signals | {SIGNAL: progress}, found.model_dump())

    def _goes_wrong(self, episode: Episode, take: TakePictures, scenes: TaskScenes) -> tuple[int, int]:
        """Narrows down the rows between which the take goes wrong, with more pictures from there."""
        camera, good, wrong = scenes.goes_wrong(take)
        rows = sorted({*np.linspace(good, wrong, _CLOSER_LOOKS + 2, dtype=int).tolist()} - {good, wrong})
        if not rows or not (more := self._store.pictures_at(episode, camera, rows)):
            return good, wrong
        by_row = {
            row: each
            for seen in (more, take.cameras[camera])
            for row, each in zip(seen.rows, seen.pictures, strict=True)
        }
        closer = CameraPictures(sorted(by_row), [by_row[row] for row in sorted(by_row)])
        return scenes.goes_wrong(replace(take, cameras={camera: closer}))[1:]


def _by_task(episodes: Sequence[Episode]) -> dict[str, list[Episode]]:
    tasks = defaultdict(list)
    for episode in episodes:
        tasks[episode.task].append(episode)
    return tasks


def _mark(episode: Episode) -> bool | None:
    return False if episode.reason == "failure" else episode.labels.success


def _usual(episodes: Sequence[Episode]) -> list[Episode]:
    """An even sample of the task's episodes, in which marked successes come first."""
    ordered = evenly([episode for episode in episodes if is_reference_episode(episode)])
    successes = [episode for episode in ordered if episode.labels.success][:_MOST_SUCCESSES]
    return list(dict.fromkeys([*successes, *ordered]))[:_MOST_USUAL]


def _cost(oddity: Oddity) -> float:
    return round(float(1 - _LEFT[oddity.kind] / sqrt(oddity.oddness)), 4)
