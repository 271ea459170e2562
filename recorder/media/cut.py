"""Copies videos, and cuts clips out of them, without changing a picture."""

from __future__ import annotations

import os
import shutil
import threading
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import av

from recorder.errors import DatasetError
from recorder.files import link_or_copy
from recorder.media.decode import open_video, reading
from recorder.media.lossless import encode_again

_ONE_AT_A_TIME = threading.Lock()  # threads that all copy packets would pass the GIL to and fro at each


def copy_file(source: Path, target: Path, link: bool) -> None:
    """A link falls back to a copy across disks, and on those that have no links."""
    with reading(source):
        source = source.resolve(strict=True) if source.is_symlink() else source
        source.stat()
    if link:
        link_or_copy(source, target)
    else:
        shutil.copyfile(source, target)
        _start_writing_out(target)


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
        try:
            if not self._copy_packets(source, target, start_s, frames, fps):
                encode_again(source, target, start_s, frames, fps)
        except av.FFmpegError as error:
            raise DatasetError(f"An episode cannot be cut out of {source}: {error.strerror}.") from None
        _start_writing_out(target)

    def is_keyframe(self, source: Path, seconds: float, fps: float) -> bool:
        return next((not number and key.is_keyframe for number, key in self._packets(source, seconds, fps)), False)

    def close(self) -> None:
        if self._open:
            self._open[1].close()
        self._open = None

    def _video(self, source: Path) -> av.container.InputContainer:
        if self._open is None or self._open[0] != source:
            self.close()
            self._open = source, open_video(source)
        return self._open[1]

    def _packets(self, source: Path, start_s: float, fps: float) -> Iterator[tuple[int, av.Packet[Any]]]:
        """In the order of decoding, from the first that is not shown before `start_s`, numbered from there."""
        video = self._video(source)
        stream, has_begun = video.streams.video[0], False
        period = 1 / fps / float(stream.time_base or 1)
        start = (stream.start_time or 0) + start_s * fps * period
        with reading(source):
            video.seek(round(start + period / 2), stream=stream)
            for packet in video.demux(stream):
                if (pts := packet.pts) is None:
                    return
                number = round((pts - start) / period)
                if has_begun := has_begun or number >= 0:
                    yield number, packet

    def _copy_packets(self, source: Path, target: Path, start_s: float, frames: int, fps: float) -> bool:
        stream = self._video(source).streams.video[0]
        period = 1 / fps / float(stream.time_base or 1)
        delay, seen, duration = 0, bytearray(frames), round(period)
        with _ONE_AT_A_TIME, av.open(str(target), "w", format="mp4") as output:
            copy = output.add_stream_from_template(stream, opaque=True)
            copy.time_base = stream.time_base
            for written, (number, packet) in enumerate(islice(self._packets(source, start_s, fps), frames)):
                if not written:
                    if number or not packet.is_keyframe or packet.pts is None or packet.dts is None:
                        return False
                    delay = max(0, round((packet.pts - packet.dts) / period))  # by which B-frames hold up showing
                if number < written - delay or not 0 <= number < frames or seen[number]:
                    return False
                # Back on the exact grid, from which a shared file drifts.
                packet.pts, packet.dts = round(number * period), round((written - delay) * period)
                packet.duration, packet.stream, seen[number] = duration, copy, True
                output.mux_one(packet)
        return all(seen)
