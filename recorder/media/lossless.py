"""Encodes the rare clip that cannot be cut out as packets. Several times larger, but an edit must not cost quality."""

from __future__ import annotations

import os
from contextlib import closing, suppress
from fractions import Fraction
from pathlib import Path
from typing import cast

import av
import numpy as np
from av.video.frame import PictureType

from recorder.errors import DatasetError
from recorder.media.decode import VideoFile, open_video
from recorder.meta.format.arrays import Array

_SVT = {"preset": "10", "svtav1-params": "lossless=1"}
# Tried in turn, and checked: SVT-AV1 3.0 is off by a level in some frames that it calls lossless.
_ENCODERS = {
    "h264": [("libx264", {"qp": "0", "preset": "veryfast"})],
    "hevc": [("libx265", {"preset": "ultrafast", "x265-params": "lossless=1:log-level=none:open-gop=0"})],
    "av1": [
        ("libsvtav1", _SVT),
        ("libaom-av1", {"cpu-used": "8", "crf": "0", "lag-in-frames": "0", "aom-params": "lossless=1"}),
        ("libsvtav1", _SVT | {"g": "1"}),
    ],
}


def encode_again(source: Path, target: Path, start_s: float, frames: int, fps: float) -> None:
    os.environ.setdefault("SVT_LOG", "1")
    with open_video(source) as video:
        context = video.streams.video[0].codec_context
        codec, colours = context.codec.canonical_name, (context.color_primaries, context.color_trc)
    times = [start_s + row / fps for row in range(frames)]
    with closing(VideoFile(source, fps)) as reader:
        for encoder, options in (each for each in _ENCODERS.get(codec, ()) if each[0] in av.codecs_available):
            with suppress(av.FFmpegError), av.open(str(target), "w", format="mp4") as output:
                rate = Fraction(fps).limit_denominator(1001)
                stream = cast("av.VideoStream", output.add_stream(encoder, rate, {"g": "6", "bf": "0"} | options))
                stream.codec_context.color_primaries, stream.codec_context.color_trc = colours
                _encode(reader, times, stream, output, 1 / rate)
            if _is_exact(reader, times, target):
                return
    raise DatasetError(
        f"The episode at {start_s:.2f} s of {source} does not stand alone there, and no encoder here keeps this "
        f"{codec} video exactly. Keep that file's episodes together, in v3.0."
    )


def _encode(
    reader: VideoFile, times: list[float], stream: av.VideoStream, output: av.container.OutputContainer, tick: Fraction
) -> None:
    first, context = reader.frame_at(times[0]), stream.codec_context
    context.width, context.height, context.pix_fmt = first.width, first.height, first.format.name
    context.colorspace, context.color_range = first.colorspace, first.color_range
    for row, frame in enumerate(map(reader.frame_at, times)):
        stored = frame.pts, frame.time_base
        try:
            frame.pts, frame.time_base, frame.pict_type = row, tick, PictureType.NONE
            output.mux(stream.encode(frame))
        finally:
            frame.pts, frame.time_base = stored  # the reader goes by them
    output.mux(stream.encode(None))


def _is_exact(reader: VideoFile, times: list[float], target: Path) -> bool:
    same = 0
    with suppress(av.FFmpegError, IndexError), av.open(str(target), format="mp4") as video:
        for seconds, frame in zip(times, video.decode(video=0), strict=False):
            same += all(map(np.array_equal, _samples(frame), _samples(reader.frame_at(seconds))))
    return same == len(times)


def _samples(frame: av.VideoFrame) -> list[Array]:
    """The bytes of each plane, without the padding of its lines."""
    width = (frame.format.components[0].bits + 7) // 8
    return [
        np.frombuffer(cast("bytes", p), np.uint8).reshape(p.height, p.line_size)[:, : p.width * width]
        for p in frame.planes
    ]
