"""Gives an episode's video a file of its own, without changing a picture."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from typing import Any, cast

import av
from av.video.frame import PictureType

from recorder.dataset.video import VideoFile, open_video, reading
from recorder.errors import DatasetError

# For the rare clip that does not start on a keyframe. Several times larger, but an edit must not cost quality.
_LOSSLESS = {
    "h264": ("libx264", {"qp": "0", "preset": "veryfast"}),
    "hevc": ("libx265", {"preset": "ultrafast", "x265-params": "lossless=1:log-level=none:open-gop=0"}),
    "av1": ("libsvtav1", {"preset": "10", "svtav1-params": "lossless=1"}),
}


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
                _encode_again(source, target, start_s, frames, fps)
        except av.FFmpegError as error:
            raise DatasetError(f"An episode cannot be cut out of {source}: {error.strerror}.") from None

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


def _encode_again(source: Path, target: Path, start_s: float, frames: int, fps: float) -> None:
    os.environ.setdefault("SVT_LOG", "1")
    with open_video(source) as video:
        codec = video.streams.video[0].codec_context
        name, rate = codec.codec.canonical_name, Fraction(fps).limit_denominator(1001)
        colours = codec.color_primaries, codec.color_trc
    if name not in _LOSSLESS:
        raise DatasetError(f"{source} is {name}, and an episode in it does not start on a keyframe. It cannot be cut.")
    encoder, options = _LOSSLESS[name]
    with closing(VideoFile(source, fps)) as reader, av.open(str(target), "w", format="mp4") as output:
        stream = cast("av.VideoStream", output.add_stream(encoder, rate, options | {"g": "6", "bf": "0"}))
        first = reader.frame_at(start_s)
        context = stream.codec_context
        context.width, context.height, context.pix_fmt = first.width, first.height, first.format.name
        context.colorspace, context.color_range = first.colorspace, first.color_range
        context.color_primaries, context.color_trc = colours
        for row in range(frames):
            frame = reader.frame_at(start_s + row / fps)
            stored = frame.pts, frame.time_base
            frame.pts, frame.time_base, frame.pict_type = row, 1 / rate, PictureType.NONE
            output.mux(stream.encode(frame))
            frame.pts, frame.time_base = stored  # the reader goes by them
        output.mux(stream.encode(None))
