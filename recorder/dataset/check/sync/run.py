"""The entry point: samples a dataset, and measures its lags."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import groupby, pairwise
from math import ceil

import numpy as np

from recorder.dataset.check.findings import Report
from recorder.dataset.check.sync.compare import ComparedRows, Comparer
from recorder.dataset.check.sync.remedy import remedy
from recorder.dataset.check.sync.report import Batch, BatchLags, Lag, SyncReport, agreed
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.errors import BusyError, DatasetError
from recorder.media.thumbnails import thumbnail
from recorder.meta.format.arrays import Array
from recorder.text import Progress, Tell

_SAMPLE_S = 240
_LEAST_SAMPLE_S = 60  # of each batch
_CLIP_S = 15
_THREADS = 8


def check_sync(root: str | os.PathLike[str], checked: Report, tell: Tell, progress: Progress) -> SyncReport | None:
    """None if one of the faults that `check` found keeps the dataset from opening."""
    try:
        with Dataset(root) as dataset:
            return measure_sync(dataset, progress)
    except DatasetError as error:
        if checked.sound or isinstance(error, BusyError):
            raise
        tell("Sync cannot be measured until the faults are repaired.")
        return None


def measure_sync(dataset: Dataset, progress: Progress = lambda *_: None) -> SyncReport:
    """Uses the kept episodes. Skips what cannot be read, which `check` reports."""
    modality = None
    with suppress(DatasetError):
        modality = dataset.modality
    comparer, kept = Comparer(dataset.features, modality, dataset.fps), dataset.kept
    by_latencies = defaultdict(list)
    for episode in kept:
        by_latencies[frozenset(episode.record.latencies_s.items())].append(episode)
    groups = list(by_latencies.values()) or [[]]
    seconds = max(_SAMPLE_S / len(groups), _LEAST_SAMPLE_S)
    samples = [_sample(episodes, seconds, dataset.fps, comparer.stride) for episodes in groups]
    batches, states, done = [], [], 0
    with ThreadPoolExecutor(min(_THREADS, os.cpu_count() or 1)) as threads:
        for episodes, sample in zip(groups, samples, strict=True):
            clips: list[ComparedRows] = []
            for read in threads.map(partial(_read, comparer), sample):
                clips += read
                progress(done := done + 1, sum(map(len, samples)))
            delays = comparer.camera_delays(clips, dataset.stored_cameras)
            batches.append(Batch([e.index for e in episodes], episodes[0].record.latencies_s if kept else {}, delays))
            states.append(comparer.state_delays(clips))
    dataset.require_unedited()
    report = SyncReport(
        sync={name: Lag.of(agreed([batch.delays[name] for batch in batches])) for name in batches[0].delays},
        state_lag={name: Lag.of(agreed([state[name] for state in states])) for name in states[0]},
        sync_remedy=remedy(batches, comparer.sources, dataset.fps, has_raw=all(episode.raw for episode in kept)),
    )
    for batch, state in zip(batches, states, strict=True) if len(batches) > 1 else ():
        sync, state_lag = ({name: Lag.of(each) for name, each in found.items()} for found in (batch.delays, state))
        lags = BatchLags(episodes=batch.episodes, latencies_s=batch.latencies_s, sync=sync, state_lag=state_lag)
        report.sync_groups.append(lags)
    return report


def _sample(episodes: Sequence[Episode], seconds: float, fps: float, stride: int) -> list[tuple[Episode, list[range]]]:
    """Cuts the episodes into clips, and picks about `seconds` of them, evenly from first to last."""
    clips = [(episode, rows) for episode in episodes for rows in _cut(len(episode), fps, stride)]
    rows = sum(len(rows) for _, rows in clips) * stride
    count = min(len(clips), ceil(len(clips) * seconds * fps / max(rows, 1)))
    picked = (clips[int((n + 0.5) * len(clips) / count)] for n in range(count))
    return [(episode, [rows for _, rows in own]) for episode, own in groupby(picked, lambda clip: clip[0])]


def _cut(length: int, fps: float, stride: int) -> Iterator[range]:
    count = ceil(length / (_CLIP_S * fps)) if length > max(fps, 2 * stride) else 0
    return (range(a, b, stride) for a, b in pairwise(length * n // max(count, 1) for n in range(count + 1)))


def _read(comparer: Comparer, sampled: tuple[Episode, list[range]]) -> list[ComparedRows]:
    episode, clips = sampled[0], []
    with suppress(DatasetError):
        columns = episode.columns(comparer.columns)
        for rows in sampled[1]:
            thumbnails = {}
            for key in episode.dataset.stored_cameras:
                with suppress(DatasetError):
                    thumbnails[key] = [thumbnail(_as_rgb(episode.frame(key, row))) for row in rows]
            clips.append(comparer.clip(columns, thumbnails, rows))
    return clips


def _as_rgb(image: Array) -> Array:
    """Depth becomes grey levels, with 5 cm as black and 10 m as white."""
    if image.dtype == np.uint8:
        return image
    levels = 48 * np.log(np.nan_to_num(image[::2, ::2]).clip(50, 10_000) / 50)
    return np.repeat(np.asarray(levels, np.uint8), 3, axis=2)
