"""Gives an episode's video a file of its own, without changing a picture."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av

from recorder.dataset.lossless import encode_again
from recorder.dataset.video import open_video, reading
from recorder.errors import DatasetError
from recorder.writers.plan import Plan


def copy_file(source: Path, target: Path, link: bool) -> None:
    """A link falls back to a copy across disks, and on those that have no links."""
    with reading(source):
        source = source.resolve(strict=True) if source.is_symlink() else source
        source.stat()
    if link:
        try:
            os.link(source, target)
        except OSError:
            pass
        else:
            return
    shutil.copyfile(source, target)
    _start_writing_out(target)


def keep_copy(plan: Plan, path: Path, place: Path) -> None:
    """Of a file that the plan is about to replace or delete."""
    copy_file(path, staged := plan.new_file(), link=True)
    plan.put(place, staged)


def _start_writing_out(path: Path) -> None:
    """So that the disk works while the rest is composed, and the commit's sync has little left to wait for."""
    if hasattr(os, "posix_fadvise"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Cutter:
    """Keeps its last source open, as opening one reads its whole index. For one thread at a time."""

    def __init__(self) -> None:
        self._open: tuple[Path, av.container.InputContainer] | None = None

    def cut(self, source: Path, target: Path, start_s: float, frames: int, fps: float) -> None:
        """Copies the packets if they can stand alone, and otherwise encodes the frames again."""
        if self._open is None or self._open[0] != source:
            self.close()
            self._open = source, open_video(source)
        try:
            if not _copy_packets(self._open[1], source, target, start_s, frames, fps):
                encode_again(source, target, start_s, frames, fps)
        except av.FFmpegError as error:
            raise DatasetError(f"An episode cannot be cut out of {source}: {error.strerror}.") from None
        _start_writing_out(target)

    def close(self) -> None:
        if self._open:
            self._open[1].close()
        self._open = None


def _copy_packets(
    video: av.container.InputContainer, source: Path, target: Path, start_s: float, frames: int, fps: float
) -> bool:
    stream = video.streams.video[0]
    period = 1 / fps / float(stream.time_base or 1)
    start = (stream.start_time or 0) + start_s * fps * period
    with av.open(str(target), "w", format="mp4") as output:
        copy = output.add_stream_from_template(stream, opaque=True)
        copy.time_base = stream.time_base
        delay, seen = 0, set[int]()
        for packet in _packets(video, source, round(start + period / 2)):
            if packet.pts is None or packet.dts is None:
                return False
            number = round((packet.pts - start) / period)
            if number < 0 and not seen:
                continue
            if not seen:
                delay = max(0, round((packet.pts - packet.dts) / period))  # by which B-frames hold up showing
                if number or not packet.is_keyframe:
                    return False
            if not max(0, len(seen) - delay) <= number < frames or number in seen:
                return False
            # Back on the exact grid: a shared file's times drift by a tick with each episode joined to it.
            packet.pts, packet.dts = round(number * period), round((len(seen) - delay) * period)
            packet.duration, packet.stream = round(period), copy
            output.mux_one(packet)
            seen.add(number)
            if len(seen) == frames:
                return True
    return False


def _packets(video: av.container.InputContainer, source: Path, ticks: int) -> Iterator[av.Packet[Any]]:
    with reading(source):
        video.seek(ticks, stream=video.streams.video[0])
        yield from video.demux(video=0)
