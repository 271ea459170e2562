"""The image statistics of the episodes that are being composed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.read.dataset import Episode
from recorder.media.sample import EpisodeImages, sample_histogram
from recorder.media.stills import still_scale
from recorder.meta.format.arrays import Array
from recorder.meta.format.depth import METRES
from recorder.meta.format.fitted_histogram import fitted_histogram
from recorder.meta.format.info import Info
from recorder.meta.format.stats import QUANTILES, Histogram, Stats, valid_rgb_stats
from recorder.writers.appender import NumberedEpisode
from recorder.writers.survey import (
    JOINT_SAMPLES,
    StoredCamera,
    cameras_with_stats,
    episode_histogram,
    joint_histogram,
    sampling_pool,
)

_MOST_ROWS = 0.8  # a copy with a smaller share of its episode is sampled anew
_SAMPLES = 3


class ImageStats:
    """An episode's statistics come from its record, else from another tool's entry, else from sampled frames.

    All episodes with another tool's entry share one histogram, for the dataset's statistics. It is fitted to the
    entries if it can be, and else sampled. That keeps a large merge fast.
    """

    def __init__(self, copies: Sequence[EpisodeCopy], info: Info) -> None:
        self._copies, self._cameras, self._videos = copies, cameras_with_stats(info), sampling_pool(info)
        self._stored = _stored_stats(copies, [key for key in self._cameras if not info.features[key].is_depth])
        self._joint: dict[str, tuple[Histogram, Stats]] = {}

    def fill(self, copy: EpisodeCopy, rows: NumberedEpisode) -> None:
        episode = copy.episode
        for key in (key for key in self._cameras if key not in copy.images):
            if copy.rows.stop - copy.rows.start < _MOST_ROWS * len(episode):
                rows.histograms[key] = histogram = _own_sample(copy, key)
                copy.record.pixels = copy.record.pixels | {key: histogram.pack()}
            elif (stored := self._stored.get((episode, key))) and not _is_replaced(copy, key):
                joint, sampled = self._joint_histogram(key)
                rows.histograms[key] = Histogram(joint.counts, rows.length)
                lacking = [name for name in QUANTILES if name not in stored]
                inside = (
                    np.clip([sampled[name] for name in lacking], stored["min"], stored["max"]).tolist()
                    if lacking
                    else []
                )
                quantiles = dict(zip(lacking, inside, strict=True))
                rows.stored_stats[key] = sampled | quantiles | stored | {"count": [rows.length]}
            else:
                if key not in copy.record.pixels:
                    _require_inside(copy, key)
                layout, entry, stored_key = _stored_camera(episode, key)
                histogram = episode_histogram(self._videos, layout, entry, copy.record, key, rows.length, stored_key)
                rows.histograms[key] = histogram

    def close(self) -> None:
        self._videos.close()

    def _joint_histogram(self, key: str) -> tuple[Histogram, Stats]:
        if key not in self._joint:
            copies = [copy for copy in self._copies if self._stored.get((copy.episode, key)) and key not in copy.images]
            copies = [copy for copy in copies if copy.record.reason is None] or copies
            stored = [self._stored[copy.episode, key] or {} for copy in copies]
            sample, joint = partial(self._sample, copies, key), None
            if not any(_is_replaced(copy, key) for copy in copies):
                joint = fitted_histogram(stored, [len(copy.rows) for copy in copies], partial(sample, _SAMPLES))
            joint = joint or sample(JOINT_SAMPLES)
            self._joint[key] = joint, joint.stats()
        return self._joint[key]

    def _sample(self, copies: Sequence[EpisodeCopy], key: str, count: int) -> Histogram:
        for copy in {(copy.episode.dataset, _file_of(copy, key)): copy for copy in copies}.values():
            _require_inside(copy, key)
        return joint_histogram(self._videos, [_stored_camera(copy.episode, key) for copy in copies], count)


def _own_sample(copy: EpisodeCopy, key: str) -> Histogram:
    feature, rows = copy.episode.dataset.features[key], copy.rows_of(key)
    depth = feature.depth_scale if feature.is_video else still_scale(feature.depth_scale)

    def read(row: int) -> Array:
        image = copy.episode.frame(key, rows[row])
        return depth.codes(image, METRES["mm"]) if depth else image

    histogram = sample_histogram([EpisodeImages(len(rows), read)], _SAMPLES, depth)
    histogram.rows = len(rows)
    return histogram


def _stored_stats(copies: Sequence[EpisodeCopy], keys: list[str]) -> dict[tuple[Episode, str], Stats | None]:
    """Another tool's statistics, by episode and camera. A repair does not trust the list that holds them."""
    lacking = [(copy.episode, key) for copy in copies for key in keys if key not in copy.record.pixels]
    lacking = [(episode, key) for episode, key in lacking if episode.dataset.damage is None]
    names = {
        dataset: {key: dataset.stored_key(key) or key for key in keys} for dataset in {e.dataset for e, _ in lacking}
    }
    listed = {dataset: dataset.layout.episode_stats(stored.values()) for dataset, stored in names.items()}
    return {(e, k): valid_rgb_stats(listed[e.dataset].get(e.index, {}).get(names[e.dataset][k])) for e, k in lacking}


def _stored_camera(episode: Episode, key: str) -> StoredCamera:
    """The files know a renamed camera by its old key."""
    entry, stored_key = episode.entry, episode.dataset.stored_key(key) or key
    if stored_key != key:
        entry = replace(entry, videos={stored_key: entry.videos[key]} if key in entry.videos else {})
    return episode.dataset.layout, entry, stored_key


def _require_inside(copy: EpisodeCopy, key: str) -> None:
    """Raises if the file that would be sampled is a link that leads outside its dataset."""
    copy.episode.dataset.file(_file_of(copy, key))


def _file_of(copy: EpisodeCopy, key: str) -> Path:
    entry = copy.episode.entry
    return entry.videos[key].path if key in entry.videos else entry.data


def _is_replaced(copy: EpisodeCopy, key: str) -> bool:
    """Returns whether the video has changed since the ledger last saw it, which makes stored statistics stale."""
    before, now = copy.episode.record.content, copy.record.content
    return bool(before and now and key in before.videos and before.videos[key] != now.videos.get(key))
