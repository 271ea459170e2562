"""Cuts the idle spans off an export's episodes, at keyframes, so that no picture has to be encoded again."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np

from recorder.dataset.compose.language import LANGUAGE, language_column
from recorder.dataset.compose.parts import EpisodeCopy
from recorder.dataset.export.exporter import Export
from recorder.dataset.read.dataset import Episode
from recorder.errors import InputError
from recorder.media.decode import open_video, reading
from recorder.meta.format.arrays import Array

_OUTCOMES = ("next.done", "next.success", "next.reward", "is_last", "is_terminal")


def trim_idle(export: Export) -> int:
    """Returns how many frames that cuts off. An episode that never moves stays whole."""
    keyframes = lru_cache(32)(_keyframe_times)
    for part in export.parts:
        episode, auto = part.episode, part.episode.labels.auto
        if auto is None and not episode.dataset.holds_discards:
            folder = shlex.quote(str(episode.dataset.root))
            raise InputError(f"Episode {episode.index} has no idle spans yet. First run: recorder annotate {folder}")
        start = max((span.end for span in auto.idle if span.start == 0), default=0) if auto else 0
        end = min((s.start for s in auto.idle if s.end == len(episode)), default=len(episode)) if auto else 0
        if start < end and end - start < len(episode):
            cuts = _possible_cuts(episode, keyframes)
            part.rows = range(cuts[cuts <= start].max(), cuts[cuts >= end].min())
            part.record.labels = part.record.labels.within(part.rows)
            _carry_outcomes(part)
        if LANGUAGE in episode.dataset.features:
            part.columns[LANGUAGE] = language_column(part)
    return sum(len(part.episode) - len(part.rows) for part in export.parts)


def _possible_cuts(episode: Episode, keyframes: Callable[[Path], Array]) -> Array:
    """Its two ends, and the rows that are a keyframe of every camera."""
    dataset, rows = episode.dataset, np.arange(len(episode))
    for clip in episode.entry.videos.values():
        if (path := dataset.file(clip.path)).exists():
            rows = np.intersect1d(rows, ((keyframes(path) - clip.start_s) * dataset.fps).round().astype(int))
    return np.asarray(np.union1d(rows, [0, len(episode)]))


def _keyframe_times(path: Path) -> Array:
    with open_video(path) as video, reading(path):
        stream = video.streams.video[0]
        ticks = [packet.pts for packet in video.demux(stream) if packet.is_keyframe and packet.pts is not None]
        first, tick_s = stream.start_time or 0, float(stream.time_base or 0)
    return np.array([(tick - first) * tick_s for tick in ticks])


def _carry_outcomes(part: EpisodeCopy) -> None:
    """A success or an end that is marked on a row which goes is marked on the last row that stays."""
    features, rows = part.episode.dataset.features, part.rows
    for key in (key for key in _OUTCOMES if key in features and features[key].is_numeric):
        values = part.episode[key]
        part.columns[key] = np.concatenate([values[rows.start : rows.stop - 1], [values[rows.stop - 1 :].max(axis=0)]])
