"""Cuts the idle ends off an export's episodes. It cuts at keyframes, so that no image is encoded again."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np

from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.compose.language import LANGUAGE, language_column
from recorder.dataset.read.dataset import Episode
from recorder.errors import InputError
from recorder.media.decode import open_video, reading
from recorder.meta.format.arrays import Array
from recorder.meta.format.picked_rows import Rows, rows_from
from recorder.meta.ledger.content import content_of_rows, identifying_columns
from recorder.meta.ledger.excerpt import Excerpt
from recorder.text import Tell, counted

OUTCOMES = ("next.done", "next.success", "next.reward", "is_last", "is_terminal")
_START = "is_first"


def trim_idle(copies: Sequence[EpisodeCopy], only: Literal["start", "end"] | None, tell: Tell) -> None:
    """An episode that never moves stays whole."""
    keyframes, left = lru_cache(32)(_keyframe_times), 0
    for copy in copies:
        episode, auto = copy.episode, copy.episode.labels.auto
        if auto is None and not episode.dataset.holds_discards:
            folder = shlex.quote(str(episode.dataset.root))
            raise InputError(f"Episode {episode.index} has no idle spans yet. First run: recorder annotate {folder}")
        start = max((span.end for span in auto.idle if span.start == 0), default=0) if auto else 0
        end = min((s.start for s in auto.idle if s.end == len(episode)), default=len(episode)) if auto else 0
        if start < end and only:
            start, end = (start, len(episode)) if only == "start" else (0, end)
        if start < end and end - start < len(episode):
            cuts = _possible_cuts(episode, keyframes)
            keep_rows(copy, range(cuts[cuts <= start].max(), cuts[cuts >= end].min()))
            left += len(copy.rows) - (end - start)
        elif LANGUAGE in episode.dataset.features:
            copy.columns[LANGUAGE] = language_column(copy)
    cut = sum(len(copy.episode) - len(copy.rows) for copy in copies)
    rest = f" That leaves {left}, because it cuts only at keyframes." if left else ""
    tell(f"Cutting off {counted(cut, 'idle frame')}.{rest}")


def keep_rows(copy: EpisodeCopy, rows: Rows, excerpt: Excerpt | None = None) -> None:
    """Cuts the copy down to these rows of its episode. Its labels, outcomes and timed messages follow."""
    if rows == copy.rows and not excerpt:
        return
    record, episode = copy.record, copy.episode
    record.labels = record.labels.within(rows_from(rows.start - copy.rows.start, rows))
    start_s = (episode.record.excerpt.start_s if episode.record.excerpt else 0) + rows.start / episode.dataset.fps
    record.excerpt = (excerpt or record.excerpt or excerpt_of(episode)).model_copy(update={"start_s": start_s})
    copy.rows = rows
    _carry_outcomes(copy)
    if LANGUAGE in copy.episode.dataset.features:
        copy.columns[LANGUAGE] = language_column(copy)


def excerpt_of(episode: Episode) -> Excerpt:
    """Where the episode lies in its take, also if it is the whole take."""
    if (record := episode.record).excerpt:
        return record.excerpt.model_copy(update={"take": record.take})
    if record.has_own_id:
        return Excerpt(take=record.id)
    if record.earlier_rows:  # so that it is the same before and after a reshape
        return Excerpt(take=record.id, rows=record.earlier_rows[0])
    keys = identifying_columns(episode.dataset.features)
    return Excerpt(take=record.id, rows=(record.content or content_of_rows([*episode.columns(keys).values()])).rows)


def _possible_cuts(episode: Episode, keyframes: Callable[[Path], Array]) -> Array:
    """The episode's two ends, and the rows that are a keyframe in every camera."""
    dataset, rows = episode.dataset, np.arange(len(episode))
    for clip in (clip for key, clip in episode.entry.videos.items() if key in dataset.stored_cameras):
        times = keyframes(dataset.file(clip.path)) - clip.start_s
        rows = np.intersect1d(rows, (times * dataset.fps).round().astype(int))
    return np.asarray(np.union1d(rows, [0, len(episode)]))


def _keyframe_times(path: Path) -> Array:
    with open_video(path) as video, reading(path):
        stream = video.streams.video[0]
        ticks = [packet.pts for packet in video.demux(stream) if packet.is_keyframe and packet.pts is not None]
        first, tick_s = stream.start_time or 0, float(stream.time_base or 0)
    return np.array([(tick - first) * tick_s for tick in ticks])


def _carry_outcomes(copy: EpisodeCopy) -> None:
    """Moves a success, end or start flag from the rows that are left out to the nearest row that stays."""
    features, rows = copy.episode.dataset.features, np.asarray(copy.rows)
    for key in (key for key in OUTCOMES if key in features and features[key].is_numeric):
        values = copy.episode[key][: None if copy.ends_take else copy.rows.stop]
        copy.columns[key] = np.maximum.reduceat(values, rows)
        if key == "is_last" and not copy.ends_take:
            copy.columns[key][-1] = 1
    if _START in features and features[_START].is_numeric:
        copy.columns[_START] = copy.episode[_START][[0, *rows[1:]]]
