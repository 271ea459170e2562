"""Scores progress with a SARM model, with the same results as LeRobot. See docs/how-to/annotate.md."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from recorder.annotate.digests import digest_of, video_digest
from recorder.annotate.sarm.checkpoint import Checkpoint
from recorder.annotate.scorer import AnnotationSettings, EpisodeScores, SignalDescriptors
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.errors import DatasetError, InputError, explain
from recorder.meta.format.arrays import Array

if TYPE_CHECKING:
    from recorder.annotate.sarm.model import SarmModel

_IMAGES_PER_BATCH = 8
_WINDOWS_PER_BATCH = 64


class SarmScorer:
    """Loads torch and the model only in `score`, so submitting and merging need neither."""

    def __init__(self, dataset: Dataset, settings: AnnotationSettings) -> None:
        self._settings = settings
        self._checkpoint = Checkpoint(settings.reward_model_path or "")
        self._heads = self._checkpoint.heads(settings.head_mode)
        self._camera, self._state = self._checkpoint.config.image_key, self._checkpoint.config.state_key
        colour = [key for key in dataset.cameras if not dataset.features[key].is_depth]
        for key, kind, present in ((self._camera, "camera", colour), (self._state, "column", dataset.info.columns)):
            if key not in present:
                raise InputError(
                    f"{self._checkpoint.name} reads the {kind} {key}, and {dataset.root} has only "
                    f"{', '.join(present) or 'none'}. Use a model that was trained on such data."
                )

    def describe(self) -> SignalDescriptors:
        signals: SignalDescriptors = {}
        for head, stages in self._heads.items():
            signals[f"sarm.{head}_progress"] = {
                "description": f"Task progress by SARM's {head} head.",
                "greater_is_better": True,
                "bounds": [0.0, 1.0],
            }
            if stages:
                signals[f"sarm.{head}_stage"] = {
                    "description": f"The likeliest subtask by SARM's {head} head, as a position among the labels.",
                    "greater_is_better": None,
                    "bounds": [0.0, len(stages) - 1.0],
                    "labels": [*stages],
                }
        return signals

    def fingerprint(self, episode: Episode) -> str:
        video = video_digest(episode, self._camera)
        return digest_of(["sarm", self._checkpoint.digest, list(self._heads), self._settings.stride, video])

    def score(self, episode: Episode) -> EpisodeScores:
        if not len(episode):
            return EpisodeScores({name: np.zeros(0, np.float32) for name in self.describe()})
        frames, last = np.arange(len(episode)), len(episode) - 1
        scored = np.union1d(frames[:: self._settings.stride], [last])
        windows = np.clip(scored[:, None] + self._model.offsets, 0, last)
        needed = np.unique(windows)
        images, states, text = self._embed(episode, needed)
        signals: dict[str, Array] = {}
        for head, stages in self._heads.items():
            progress, stage = np.empty((2, len(scored)), np.float32)
            for part in _batches(len(scored), _WINDOWS_PER_BATCH):
                rows = np.searchsorted(needed, windows[part])
                with _explain_failure(episode, scored[part]):
                    texts = np.tile(text, (len(rows), 1))
                    progress[part], stage[part] = self._model.predict(images[rows], states[rows], texts, head)
            _require_finite(episode, scored, progress, "the model's answer")
            signals[f"sarm.{head}_progress"] = np.interp(frames, scored, progress).astype(np.float32)
            if stages:
                signals[f"sarm.{head}_stage"] = stage[np.searchsorted(scored, frames, side="right") - 1]
        return EpisodeScores(signals)

    @cached_property
    def _model(self) -> SarmModel:
        from recorder.annotate.sarm.model import SarmModel

        return SarmModel(self._checkpoint, self._settings.device)

    def _embed(self, episode: Episode, frames: Array) -> tuple[Array, Array, Array]:
        """Keeps only a few decoded images in memory at a time."""
        states = episode[self._state][frames]
        _require_finite(episode, frames, states, self._state)
        task = episode.dataset.tasks.get(int(episode["task_index"][0]), episode.task)
        kept: list[Array] = []
        for part in _batches(len(frames), _IMAGES_PER_BATCH):
            images = [self._image(episode, frame) for frame in frames[part]]
            with _explain_failure(episode, frames[part]):
                *features, text = self._model.embed(np.stack(images), states[part], task)
            # Allocate once: many small, long-lived arrays between large temporary ones would fragment the heap.
            kept = kept or [np.empty((len(frames), values.shape[1]), np.float32) for values in features]
            for block, values in zip(kept, features, strict=True):
                _require_finite(episode, frames[part], values, "its embedding")
                block[part] = values
        return kept[0], kept[1], text[0]

    def _image(self, episode: Episode, frame: int) -> Array:
        try:
            return episode.frame(self._camera, int(frame))
        except DatasetError as error:
            raise DatasetError(f"Frame {frame} of episode {episode.index} cannot be scored: {error}") from None


def _batches(count: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


@contextmanager
def _explain_failure(episode: Episode, frames: Array) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise DatasetError(
            f"Frames {frames[0]} to {frames[-1]} of episode {episode.index} cannot be scored ({explain(error)}). "
            "Check that the model was trained on this robot, and that the device has memory free."
        ) from None


def _require_finite(episode: Episode, frames: Array, values: Array, what: str) -> None:
    if len(bad := frames[~np.isfinite(values.reshape(len(frames), -1)).all(axis=1)]):
        raise DatasetError(
            f"Frame {bad[0]} of episode {episode.index} cannot be scored: {what} is not finite. "
            "Discard the episode if `recorder check` reports a fault in it, or else use another model."
        )
