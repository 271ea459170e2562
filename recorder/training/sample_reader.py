"""Builds one training sample from one row of an episode."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from recorder.media.pool import VideoPool
from recorder.meta.format.arrays import Array
from recorder.training.config import Config
from recorder.training.images import augmented, fill
from recorder.training.normaliser import Normaliser, Section
from recorder.training.source import MixtureSource, SourceEpisode

Sample = dict[str, Any]
OPEN_VIDEOS = 32


class SampleReader:
    def __init__(
        self,
        config: Config,
        normaliser: Normaliser,
        episodes: Sequence[SourceEpisode],
        *,
        state_dim: int,
        action_dim: int,
        views: int,
    ) -> None:
        """All samples have the same keys, so `episodes` must be all episodes of the mixture."""
        self.config, self._normaliser = config, normaliser
        self._state_dim, self._action_dim, self._views = state_dim, action_dim, views
        self._has_subtasks = any(item.episode.labels.subtasks_in_force for item in episodes)
        self._has_weights = any(item.source.is_scored for item in episodes)
        self._videos = VideoPool(OPEN_VIDEOS, share_decoders=True)

    def read(self, item: SourceEpisode, row: int, random: np.random.Generator | None) -> Sample:
        """Augments the images if `random` is given."""
        source, horizon = item.source, self.config.action_horizon
        rows, steps = item.rows(row, horizon), np.arange(horizon)
        chunk = rows.action[np.minimum(steps, len(rows.action) - 1)]
        sample = {
            "images": self._images(item, row, random),
            "image_mask": np.array([slot in source.views for slot in range(self._views)], bool),
            "prompt": source.dataset.tasks[int(rows.task[0])],
            **self._padded("state", rows.state[0], self._state_dim, source),
            **self._padded("action", chunk, self._action_dim, source),
            "action_is_pad": steps >= len(rows.action),
            "embodiment_id": np.int64(self._normaliser.embodiment_id(source.embodiment)),
            "dataset_name": source.name,
            "episode_index": np.int64(item.episode.index),
            "frame_index": np.int64(row),
        }
        if self._has_subtasks:
            spans = item.episode.labels.subtasks_in_force
            sample["subtask"] = next((span.name for span in spans if span.start <= row < span.end), "")
        if self._has_weights:
            sample["rabc_weight"] = np.float32(rows.weight[0])
        return sample

    def _padded(self, section: Section, raw: Array, width: int, source: MixtureSource) -> Sample:
        values, mask = (np.zeros((*raw.shape[:-1], width), dtype) for dtype in (raw.dtype, bool))
        values[..., : raw.shape[-1]] = self._normaliser.normalise(section, raw, source.embodiment)
        mask[..., : raw.shape[-1]] = np.isfinite(raw)
        return {section: values, f"{section}_mask": mask}

    def _images(self, item: SourceEpisode, row: int, random: np.random.Generator | None) -> Array | list[Array]:
        config, views = self.config, item.source.views
        dtype = np.uint8 if config.image_dtype == "uint8" else np.float32
        images: Array | list[Array]
        if rule := config.keep_aspect:
            sizes = (views[slot].size if slot in views else (rule.patch, rule.patch) for slot in range(self._views))
            images = [np.empty((3, height, width), dtype) for width, height in sizes]
        else:
            width, height = config.output_size
            images = np.empty((self._views, 3, height, width), dtype)
        for slot, image in enumerate(images):
            if slot in views:
                planes = item.source.image(self._videos, item.episode, slot, row)
                fill(image, augmented(planes, config.augment, random) if config.augment and random else planes)
            else:
                image.fill(0)
        return images
