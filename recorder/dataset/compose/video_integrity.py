"""Checks videos for damage without decoding them, so that a broken video is never copied."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np
from av.bitstream import BitStreamFilterContext

from recorder.dataset.read.dataset import Dataset, Episode
from recorder.errors import DatasetError
from recorder.media.decode import open_video
from recorder.media.sample_table import intact_frame_times
from recorder.meta.format.arrays import Array
from recorder.meta.format.layouts.base import Clip
from recorder.meta.ledger.content import checksum
from recorder.writers.adoption import needs_repair

_UNPROBED = {"codec_whitelist": "none"}  # otherwise opening a video decodes a frame
# FFmpeg filters that split a codec's packets into their units, and fail on a damaged packet.
_SPLITTERS = {"h264": "h264_mp4toannexb", "hevc": "hevc_mp4toannexb"}
_SPLITTERS |= dict.fromkeys(("av1", "vp9"), "filter_units=remove_types=999")
_WITHOUT_ZERO_RUNS = ("h264", "hevc")  # these escape every run of zeros. In any codec, no frame starts with a run
_ZEROS = bytes(16)


def require_whole_videos(episodes: Iterable[Episode], cameras: Iterable[str]) -> None:
    """Raises unless each row has its frame. A video with frames of no listed episode goes in `damaged_files`."""
    users: dict[tuple[Dataset, str, Path], list[Episode]] = defaultdict(list)
    keys = list(cameras)
    for episode in dict.fromkeys(episodes):
        for key in (key for key in keys if key in episode.entry.videos):
            users[episode.dataset, key, episode.entry.videos[key].path].append(episode)
    listed = {dataset: _listed_frames(dataset) for dataset in {dataset for dataset, _, _ in users}}
    for (dataset, key, name), sharing in users.items():
        with dataset.reading(name):
            times = _frame_times(dataset, key, sharing)
        for episode in sharing:
            if times is not None and (found := _frames_of(times, episode.entry.videos[key], episode)) != len(episode):
                rows = f"the {len(episode)} rows of episode {episode.index}"
                raise needs_repair(dataset.root, f"{dataset.root / name} has {found} frames for {rows}")
        if times is not None and len(times) > listed[dataset][name]:
            dataset.damaged_files = {*dataset.damaged_files, name}


def videos_with_unlisted_frames(dataset: Dataset) -> list[Path]:
    """Looks only at shared videos, which an edit may cut. Unlisted frames may be all that is left of a take."""
    later = {clip.path for episode in dataset for clip in episode.entry.videos.values() if clip.start_s}
    listed, found = _listed_frames(dataset), []
    for name in sorted(name for name in later if dataset.file(name).exists()):
        with open_video(dataset.file(name), **_UNPROBED) as video:
            stream = video.streams.video[0]
            frames = stream.frames or sum(packet.pts is not None for packet in video.demux(stream))
        found += [name] if frames > listed[name] else []
    return found


def valid_packet_times(path: Path) -> Array:
    """The sorted times of the complete packets, in seconds. Raises DatasetError if a packet is damaged."""
    with open_video(path, **_UNPROBED, fflags="+noparse+nofillin") as video:  # an mp4's index has all that we need
        stream, ticks = video.streams.video[0], []
        try:
            codec = stream.codec_context.codec.canonical_name
            searched = None if codec in _WITHOUT_ZERO_RUNS else len(_ZEROS)
            splitter = BitStreamFilterContext(_SPLITTERS[codec], stream) if codec in _SPLITTERS else None
            if (times := intact_frame_times(path, codec, stream.codec_context.extradata or b"")) is not None:
                return times
            for packet in video.demux(stream):
                if (pts := packet.pts) is None or packet.is_corrupt or packet.is_discard:
                    continue
                if _ZEROS in bytes(memoryview(packet)[:searched]):
                    raise DatasetError(f"{path} is damaged: a frame is overwritten with zeros.")
                ticks.append(pts)
                if splitter:
                    splitter.filter(packet)
        except av.FFmpegError as error:
            raise DatasetError(f"{path} is damaged ({error.strerror}).") from None
        return np.sort(np.array(ticks, np.int64)) * float(stream.time_base or 0)


def is_as_recorded(path: Path, recorded: str | None) -> bool:
    """Compares with the recorded checksum. False for an unknown file; raises if only the file's middle has changed."""
    now = checksum(path) if recorded else ""
    if recorded and now != recorded and now.partition(" ")[0] == recorded.partition(" ")[0]:
        raise DatasetError(f"{path} is damaged: its checksum is not the one that it was recorded with.")
    return now == recorded


def _frame_times(dataset: Dataset, key: str, sharing: list[Episode]) -> Array | None:
    """None if the file belongs to one episode and is unchanged since it was recorded."""
    first = sharing[0]
    path, recorded = dataset.file(first.entry.videos[key].path), first.record.checksums.get(key)
    try:
        if len(sharing) == 1 and not first.entry.videos[key].start_s and is_as_recorded(path, recorded):
            return None
        times = valid_packet_times(path)
    except DatasetError as error:
        problem = str(error).partition(". `")[0].rstrip(".")
        raise needs_repair(dataset.root, problem, "Put back a good copy, or run") from None
    return np.asarray(times - times[:1].sum())


def _frames_of(times: Array, clip: Clip, episode: Episode) -> int:
    edges = np.array([clip.start_s, clip.start_s + episode.seconds]) - 0.5 / episode.dataset.fps
    return int(np.diff(np.searchsorted(times, edges))[0])


def _listed_frames(dataset: Dataset) -> dict[Path, int]:
    frames: dict[Path, int] = defaultdict(int)
    for episode in dataset:
        for clip in episode.entry.videos.values():
            frames[clip.path] += len(episode)
    return frames
