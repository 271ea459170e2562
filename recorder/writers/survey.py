"""Reads a dataset that another tool began or added to, once, to bring the ledger and the summary up to date."""

from __future__ import annotations

import zlib
from contextlib import suppress
from functools import lru_cache
from itertools import groupby, islice
from pathlib import Path

import av
import numpy as np
import pyarrow as pa

from recorder.errors import DatasetError
from recorder.media.stills import sample_stills
from recorder.meta.format.columns import read_parquet, to_numpy
from recorder.meta.format.depth import PIX_FMT, DepthScale
from recorder.meta.format.info import Info
from recorder.meta.format.layout import Clip, Entry, Layout
from recorder.meta.format.stats import Histogram
from recorder.meta.format.summary import Summary
from recorder.meta.ledger.reconcile import Reconciled
from recorder.meta.ledger.records import Record
from recorder.writers.adoption import identified

_SAMPLES = 3  # frames of each episode and camera


def survey(layout: Layout, reconciled: Reconciled, count_discarded: bool) -> Summary:
    """It also fills in what the records lack."""
    entries, reconciled.records = reconciled.entries, identified(layout, reconciled)
    for entry, record in zip(entries, reconciled.records, strict=True):
        episode_histograms(layout, entry, record, layout.info, entry.length)
    return summarise(layout, entries, reconciled.records, count_discarded)


def summarise(layout: Layout, entries: list[Entry], records: list[Record], count_discarded: bool) -> Summary:
    summary = Summary(layout.info)
    counted = [pair for pair in zip(entries, records, strict=True) if count_discarded or pair[1].reason is None]
    for entry, record in counted:
        summary.add({}, episode_histograms(layout, entry, record, layout.info, entry.length))
    for _, sharing in groupby((entry for entry, _ in counted), lambda entry: entry.data):
        _add_rows(summary, layout, list(sharing))
    return summary


def episode_histograms(layout: Layout, entry: Entry, record: Record, wanted: Info, rows: int) -> dict[str, Histogram]:
    """From the record where it has them, and otherwise from a few frames, which then go into the record."""
    histograms = {}
    for key in countable(wanted):
        try:
            histograms[key] = Histogram.unpack(record.pixels[key], rows)
        except (KeyError, ValueError, zlib.error):
            histograms[key] = _sample_episode(layout, entry, key)
            histograms[key].rows = rows
            record.pixels = record.pixels | {key: histograms[key].pack()}
    return histograms


def countable(info: Info) -> list[str]:
    """The cameras that have statistics."""
    return [key for key, f in info.features.items() if f.is_picture and (f.is_depth or not f.is_video or 3 in f.shape)]


def _sample_episode(layout: Layout, entry: Entry, key: str) -> Histogram:
    depth = layout.info.features[key].depth_scale
    if key in entry.videos:
        return _sample(layout.root, entry.videos[key], entry.length / layout.info.fps, depth)
    path = layout.root / entry.data
    return _sample_table(_stills_in(path, key, path.stat().st_mtime_ns), key, entry.index, depth)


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


def _sample_table(table: pa.Table, key: str, episode: int, depth: DepthScale | None) -> Histogram:
    rows = np.flatnonzero(table["episode_index"].to_numpy() == episode) if key in table.column_names else np.empty(0)
    return sample_stills((table[key][row].as_py() for row in rows[:: len(rows) // _SAMPLES + 1].tolist()), depth)


def _sample(root: Path, clip: Clip, seconds: float, depth: DepthScale | None) -> Histogram:
    """Keyframes spread over the clip. A video that cannot be read is no reason to refuse new episodes."""
    histogram = Histogram(depth=depth)
    with suppress(av.FFmpegError, IndexError), av.open(str(root / clip.path), format="mp4") as video:
        video.streams.video[0].codec_context.thread_count = 1
        for n in range(_SAMPLES):
            video.seek(round((clip.start_s + seconds * (n + 0.5) / _SAMPLES) * av.time_base))
            for frame in islice(video.decode(video=0), 1):
                histogram.sample(frame.to_ndarray(format=PIX_FMT if depth else "rgb24"))
    return histogram
