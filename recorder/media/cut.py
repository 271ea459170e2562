"""Copies videos, and cuts clips out of them, without changing any image."""

from __future__ import annotations

import os
import shutil
import threading
from itertools import islice
from pathlib import Path

import av

from recorder.errors import DatasetError
from recorder.files import link_or_copy
from recorder.media.decode import VideoFile, reading
from recorder.media.lossless import encode_losslessly
from recorder.media.pool import VideoPool
from recorder.media.splice import splice

_ONE_AT_A_TIME = threading.Lock()  # threads that copy packets at the same time would swap the GIL at every packet


def copy_file(source: Path, target: Path, link: bool) -> None:
    """With `link`, makes a hard link where the file system allows it, and a copy elsewhere."""
    with reading(source):
        source = source.resolve(strict=True) if source.is_symlink() else source
        source.stat()
    if link:
        link_or_copy(source, target)
    else:
        shutil.copyfile(source, target)
        _start_writing_out(target)


def _start_writing_out(path: Path) -> None:
    """Starts writing the file to disk now, so that the commit's fsync has little left to wait for."""
    if hasattr(os, "posix_fadvise"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Cutter:
    """Cuts clips out of videos, and keeps the last source open."""

    def __init__(self) -> None:
        self._videos = VideoPool(1)

    def cut(self, source: Path, target: Path, start_s: float, frames: int, fps: float) -> None:
        """Copies the packets if they decode by themselves. Otherwise encodes some or all frames again, losslessly."""
        try:
            with self._videos.video(source, fps) as video:
                if not _copy_packets(video, target, start_s, frames) and not splice(video, target, start_s, frames):
                    encode_losslessly(video, target, start_s, frames)
        except av.FFmpegError as error:
            raise DatasetError(f"An episode cannot be cut out of {source}: {error.strerror}.") from None
        _start_writing_out(target)

    def is_keyframe(self, source: Path, seconds: float, fps: float) -> bool:
        with self._videos.video(source, fps) as video:
            return next(
                (not number and packet.is_keyframe for number, packet in video.numbered_packets(seconds)), False
            )

    def close(self) -> None:
        self._videos.close()


def _copy_packets(video: VideoFile, target: Path, start_s: float, frames: int) -> bool:
    """Returns False if the clip needs frames from outside it."""
    stream, period = video.stream, 1 / video.fps / video.tick_s
    delay, seen, duration = 0, bytearray(frames), round(period)
    with _ONE_AT_A_TIME, av.open(str(target), "w", format="mp4") as output:
        copy = output.add_stream_from_template(stream, opaque=True)
        copy.time_base = stream.time_base
        for written, (number, packet) in enumerate(islice(video.numbered_packets(start_s), frames)):
            if not written:
                if number or not packet.is_keyframe or packet.pts is None or packet.dts is None:
                    return False
                delay = max(0, round((packet.pts - packet.dts) / period))  # frames by which B-frames delay the display
            if number < written - delay or not 0 <= number < frames or seen[number]:
                return False
            # Use exact timestamps, because those in a file of many episodes drift.
            packet.pts, packet.dts = round(number * period), round((written - delay) * period)
            packet.duration, packet.stream, seen[number] = duration, copy, True
            output.mux_one(packet)
    return all(seen)
