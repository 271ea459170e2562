"""Reads episodes that another tool wrote, to bring the ledger and the dataset's statistics up to date."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from contextlib import closing
from functools import lru_cache, partial
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow as pa

from recorder.errors import DatasetError
from recorder.media.pool import VideoPool
from recorder.media.sample import EpisodeImages, sample_histogram
from recorder.media.stills import decode_still, still_scale
from recorder.meta.format.arrays import Array
from recorder.meta.format.columns import read_parquet, to_numpy
from recorder.meta.format.depth import METRES
from recorder.meta.format.info import Info
from recorder.meta.format.layouts.base import Entry, Layout
from recorder.meta.format.stats import Histogram
from recorder.meta.format.summary import Summary
from recorder.meta.ledger.reconcile import Reconciled
from recorder.meta.ledger.records import Record
from recorder.writers.adoption import with_current_content

_EPISODE_SAMPLES = 3  # frames of each camera, for one episode's statistics
JOINT_SAMPLES = 24  # frames of each camera, for all episodes that need no statistics of their own

StoredCamera = tuple[Layout, Entry, str]  # one episode's images


def sampling_pool(info: Info) -> VideoPool:
    return VideoPool(max(1, len(info.videos)), share_decoders=True)


def survey(layout: Layout, reconciled: Reconciled, count_discarded: bool) -> Summary:
    """Summarises the dataset, and fills in the content and histograms that its records lack."""
    entries, reconciled.records = reconciled.entries, with_current_content(layout, reconciled)
    with closing(sampling_pool(layout.info)) as videos:
        for entry, record in zip(entries, reconciled.records, strict=True):
            for key in cameras_with_stats(layout.info):
                episode_histogram(videos, layout, entry, record, key, entry.length)
    return summarise(layout, entries, reconciled.records, count_discarded)


def summarise(layout: Layout, entries: list[Entry], records: list[Record], count_discarded: bool) -> Summary:
    summary = Summary(layout.info)
    counted = [pair for pair in zip(entries, records, strict=True) if count_discarded or pair[1].reason is None]
    with closing(sampling_pool(layout.info)) as videos:
        for key in cameras_with_stats(layout.info):
            for entry, record in counted:
                if key in record.pixels:
                    summary.add({}, {key: episode_histogram(videos, layout, entry, record, key, entry.length)})
            if others := [(layout, entry, key) for entry, record in counted if key not in record.pixels]:
                summary.add({}, {key: joint_histogram(videos, others)})
    for _, sharing in groupby((entry for entry, _ in counted), lambda entry: entry.data):
        _add_rows(summary, layout, list(sharing))
    return summary


def cameras_with_stats(info: Info) -> list[str]:
    return [key for key, f in info.features.items() if f.is_camera and (f.is_depth or not f.is_video or 3 in f.shape)]


def episode_histogram(
    videos: VideoPool, layout: Layout, entry: Entry, record: Record, key: str, rows: int, stored_key: str = ""
) -> Histogram:
    """Returns the record's histogram of a camera. If it has none, samples one and stores it in the record."""
    try:
        return Histogram.unpack(record.pixels[key], rows)
    except (KeyError, ValueError, zlib.error):
        histogram = joint_histogram(videos, [(layout, entry, stored_key or key)], _EPISODE_SAMPLES)
        histogram.rows, record.pixels = rows, record.pixels | {key: histogram.pack()}
        return histogram


def joint_histogram(videos: VideoPool, episodes: Sequence[StoredCamera], count: int = JOINT_SAMPLES) -> Histogram:
    """Samples one histogram for all the episodes, at a cost that does not grow with their number."""
    feature = episodes[0][0].info.features[episodes[0][2]]
    depth = feature.depth_scale if feature.is_video else still_scale(feature.depth_scale)
    images = [EpisodeImages(each[1].length, partial(_image, videos, *each)) for each in episodes]
    histogram = sample_histogram(images, count, depth)
    histogram.rows = sum(each.length for each in images)
    return histogram


def _image(videos: VideoPool, layout: Layout, entry: Entry, key: str, row: int) -> Array:
    """From a video, this returns the keyframe before the row, which is the cheapest frame to decode."""
    depth, fps = layout.info.features[key].depth_scale, layout.info.fps
    if clip := entry.videos.get(key):
        with videos.video(layout.root / clip.path, fps, key) as video:
            return video.pixels(video.keyframe_before(clip.start_s + row / fps), depth is not None)
    path, depth = layout.root / entry.data, still_scale(depth)
    table = _stills_in(path, key, path.stat().st_mtime_ns)
    rows = np.flatnonzero(table["episode_index"].to_numpy() == entry.index) if key in table.column_names else ()
    pixels = decode_still(table[key][int(rows[row])].as_py() if row < len(rows) else None, str(path), depth)
    return depth.codes(pixels, METRES["mm"]) if depth else pixels


@lru_cache(1)
def _stills_in(path: Path, key: str, _changed_ns: int) -> pa.Table:
    return read_parquet(path, ["episode_index", key])


def _add_rows(summary: Summary, layout: Layout, entries: list[Entry]) -> None:
    path = layout.root / entries[0].data
    numeric = {key: feature for key, feature in layout.info.columns.items() if feature.is_numeric}
    table = read_parquet(path, list(numeric))
    try:
        columns = {key: to_numpy(table[key], numeric[key]) for key in table.column_names}
        wanted = np.isin(columns["episode_index"].ravel(), [entry.index for entry in entries], kind="sort")
    except (ValueError, KeyError) as error:
        raise DatasetError(f"{path} does not match the declared features ({error}). Use another folder.") from None
    if wanted.any():
        summary.add({key: values[wanted] for key, values in columns.items()}, {})
