"""The data for the page's timeline, reduced to a size that does not grow with the episode."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from recorder.dataset.quality.groups import groups_of
from recorder.dataset.query.outcomes import INTERVENTION
from recorder.dataset.read.dataset import Episode
from recorder.meta.format.arrays import Array, first_sightings, runs
from recorder.meta.format.schema import CAPTURE_PREFIX, Feature, stale_columns, window_times_column
from recorder.web.review.dataset_cache import DatasetVersion, GoneError

BUCKETS = 600
LEVELS = 1000  # from a chart's `low` to its `high`
_MOST_LINES = 64  # of one group
_LARGEST = 1e300


def reduced(values: Array, buckets: int = BUCKETS) -> Array:
    """Returns each bucket's lowest and highest value, highest first if it falls. NaN if it has no finite value."""
    values = np.clip(np.where(np.isfinite(values), values, np.nan).astype(np.float64), -_LARGEST, _LARGEST)
    if len(values) <= 2 * buckets:
        return values
    edges = np.arange(buckets + 1) * len(values) // buckets
    low, high = np.fmin.reduceat(values, edges[:-1]), np.fmax.reduceat(values, edges[:-1])
    falls = values[edges[:-1]] > values[edges[1:] - 1]
    pairs = np.stack([np.where(falls, high, low), np.where(falls, low, high)], axis=1)
    return pairs.reshape(2 * buckets, *values.shape[1:])


def stretches(flags: Array, buckets: int = BUCKETS) -> list[list[int]]:
    """Returns the start and end of each run of true rows. Runs less than a bucket apart are joined."""
    edges = np.ravel(runs(flags.astype(bool)))
    apart = edges[2::2] - edges[1:-1:2] > len(flags) // buckets
    keep = np.concatenate([[True], np.repeat(apart, 2), [True]])[: len(edges)]
    spans: list[list[int]] = edges[keep].reshape(-1, 2).tolist()
    return spans


def timeline(version: DatasetVersion, episode: Episode) -> dict[str, Any]:
    dataset = episode.dataset
    columns = {key: v.reshape(len(v), -1) for key, v in episode.columns().items() if v.dtype != object and v.size}
    parts: dict[str, list[tuple[str, list[str], Array]]] = defaultdict(list)
    for name, (key, places, _) in groups_of(dataset.info.columns, dataset.modality).items():
        if key in columns:
            section, _, part = name.partition(".")
            lines = _lines(dataset.features[key], columns[key], places, columns.get(window_times_column(key)))
            parts["" if part == section else part].append((section, *lines))
    if unnamed := parts.pop("", None):
        parts["other" if parts else "all"] = unnamed
    progress = [("state", [name], values[:, None]) for name, values in _progress(version, episode)]
    helped = [[span.start, span.end] for span in episode.labels.interventions]
    return {
        "progress": _chart("progress", progress, (0, 1)) if progress else None,
        "charts": [_chart(part, sides) for part, sides in parts.items()],
        "has_windows": any(_is_signal_window(*each) for each in dataset.features.items()),
        "stale": {
            stream: stretches(columns[key][:, 0])
            for stream, key in stale_columns(columns).items()
            if columns[key].any()
        },
        "interventions": helped or (stretches(columns[INTERVENTION][:, 0]) if INTERVENTION in columns else []),
    }


def windows(episode: Episode, row: int) -> list[dict[str, Any]]:
    """A chart of each window's samples in one row, as a policy gets them."""
    if not 0 <= row < len(episode):
        raise GoneError(f"Episode {episode.index} has no frame {row}.")
    charts = []
    for key, feature in episode.dataset.info.columns.items():
        if _is_signal_window(key, feature):
            samples = episode[key][row].reshape(feature.shape[0], -1)
            lines = _lines(feature.sample, samples, list(range(samples.shape[1])), None)
            charts.append(_chart(key.removeprefix("observation."), [("state", *lines)]) | {"samples": len(samples)})
    return charts


def _is_signal_window(key: str, feature: Feature) -> bool:
    return feature.is_window and not key.startswith(CAPTURE_PREFIX)  # the samples' times are windows too


def _lines(feature: Feature, values: Array, places: list[int], times: Array | None) -> tuple[list[str], Array]:
    """The names and the points of a group's lines."""
    if feature.is_window:
        values = _extremes(values.reshape(len(values), feature.shape[0], -1), times)
        feature, places = feature.sample, list(range(values.shape[1]))
    if len(feature.shape) > 1 and len(places) > _MOST_LINES:
        values = values[:, places]
        ends = [np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)]
        return ["lowest", "highest"], np.column_stack(ends)
    names, shown = feature.flat_names() or [], places[:_MOST_LINES]
    return [names[place] if place < len(names) else str(place) for place in shown], values[:, shown]


def _extremes(windows: Array, times: Array | None) -> Array:
    """Two points for each row: the lowest and the highest of its new samples, so that no impact is hidden."""
    is_shown = np.ones(windows.shape[:2], bool) if times is None else first_sightings(times)
    is_shown[0], is_shown[:, -1] = False, True
    new, starts = windows[is_shown], np.cumsum([0, *np.count_nonzero(is_shown[:-1], axis=1).tolist()])
    low, high = np.fmin.reduceat(new, starts), np.fmax.reduceat(new, starts)
    falls = new[starts] > windows[:, -1]
    return np.stack([np.where(falls, high, low), np.where(falls, low, high)], axis=1).reshape(-1, windows.shape[2])


def _progress(version: DatasetVersion, episode: Episode) -> Iterator[tuple[str, Array]]:
    for by_episode in () if version.is_in_discarded(episode) else version.scores:
        if (table := by_episode.get(episode.index)) is None:
            continue
        rows = table["frame_index"].to_numpy()
        inside = (rows >= 0) & (rows < len(episode))
        for column in table.schema:
            if "progress" in column.name and pa.types.is_floating(column.type):
                values = np.full(len(episode), np.nan)
                values[rows[inside]] = table[column.name].to_numpy()[inside]
                yield column.name, values


def _chart(name: str, sides: list[tuple[str, list[str], Array]], covering: tuple[float, ...] = ()) -> dict[str, Any]:
    """The state and action lines of one chart share a scale."""
    points = [reduced(values) for _, _, values in sides]
    known = np.concatenate([covering, *(each[~np.isnan(each)] for each in points)])
    low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 0.0)
    lines = []
    for (section, labels, _), each in zip(sides, points, strict=True):
        share = (each - low) / (high - low) if high > low else each * 0 + 0.5
        levels = np.nan_to_num(np.rint(share * LEVELS), nan=-1).astype(int).T.tolist()
        lines += [{"side": section, "name": n, "levels": line} for n, line in zip(labels, levels, strict=True)]
    return {"name": name, "low": low, "high": high, "lines": lines}
