"""Gives an episode's video a file of its own, without changing a picture."""

from __future__ import annotations

import os
import shutil
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from typing import cast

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
        source = source.resolve(strict=True)
    if link:
        try:
            os.link(source, target)
        except OSError:
            pass
        else:
            return
    shutil.copyfile(source, target)


def cut(source: Path, target: Path, start_s: float, frames: int, fps: float) -> None:
    """Copies the packets if they can stand alone, and otherwise encodes the frames again."""
    if not _copy_packets(source, target, start_s, frames, fps):
        _encode_again(source, target, start_s, frames, fps)


def _copy_packets(source: Path, target: Path, start_s: float, frames: int, fps: float) -> bool:
    with open_video(source) as video, av.open(str(target), "w", format="mp4") as output:
        stream = video.streams.video[0]
        period = 1 / fps / float(stream.time_base or 1)
        start = (stream.start_time or 0) + start_s * fps * period
        copy = output.add_stream_from_template(stream, opaque=True)
        copy.time_base = stream.time_base
        with reading(source):
            video.seek(round(start), stream=stream)
        packets, first, seen = video.demux(stream), None, set[int]()
        while len(seen) < frames:
            with reading(source):
                packet = next(packets, None)
            if packet is None or packet.pts is None or packet.dts is None:
                return False
            number = round((packet.pts - start) / period)
            if first is None and number < 0:
                continue
            if (first is None and (number or not packet.is_keyframe)) or not 0 <= number < frames or number in seen:
                return False
            first = packet.pts if first is None else first
            seen.add(number)
            # Back on the exact grid: a shared file's times drift by a tick with each episode joined to it.
            packet.pts, packet.dts = round(number * period), round(round((packet.dts - first) / period) * period)
            packet.duration, packet.stream = round(period), copy
            output.mux(packet)
    return True


def _encode_again(source: Path, target: Path, start_s: float, frames: int, fps: float) -> None:
    os.environ.setdefault("SVT_LOG", "1")
    with open_video(source) as video:
        codec = video.streams.video[0].codec_context
        name, rate = codec.codec.canonical_name, Fraction(fps).limit_denominator(1001)
    if name not in _LOSSLESS:
        raise DatasetError(f"{source} is {name}, and an episode in it does not start on a keyframe. It cannot be cut.")
    encoder, options = _LOSSLESS[name]
    with closing(VideoFile(source, fps)) as reader, av.open(str(target), "w", format="mp4") as output:
        stream = cast("av.VideoStream", output.add_stream(encoder, rate, options | {"g": "6", "bf": "0"}))
        first = reader.frame_at(start_s)
        stream.width, stream.height, stream.pix_fmt = first.width, first.height, first.format.name
        stream.codec_context.colorspace, stream.codec_context.color_range = first.colorspace, first.color_range
        for row in range(frames):
            frame = reader.frame_at(start_s + row / fps)
            stored = frame.pts, frame.time_base
            frame.pts, frame.time_base, frame.pict_type = row, 1 / rate, PictureType.NONE
            output.mux(stream.encode(frame))
            frame.pts, frame.time_base = stored  # the reader goes by them
        output.mux(stream.encode(None))
