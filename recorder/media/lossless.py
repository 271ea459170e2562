"""Losslessly encodes a clip whose packets cannot be copied. The file grows, but an edit must not lose quality."""

from __future__ import annotations

import os
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import cast

import av
import numpy as np
from av.video.frame import PictureType

from recorder.errors import DatasetError
from recorder.media.decode import VideoFile
from recorder.media.encode import encode_frame
from recorder.meta.format.arrays import Array

_SVT = {"preset": "10", "svtav1-params": "lossless=1"}
# Each encoder's output is verified, because SVT-AV1 3.0's lossless mode is off by one level in some frames.
_ENCODERS = {
    "h264": [("libx264", {"qp": "0", "preset": "veryfast"})],
    "hevc": [
        ("libx265", {"preset": "ultrafast", "x265-params": "lossless=1:log-level=none:open-gop=0:repeat-headers=1"})
    ],
    "av1": [
        ("libsvtav1", _SVT),
        ("libaom-av1", {"cpu-used": "8", "crf": "0", "lag-in-frames": "0", "aom-params": "lossless=1"}),
        ("libsvtav1", _SVT | {"g": "1"}),
    ],
}


def encode_losslessly(reader: VideoFile, target: Path, start_s: float, frames: int) -> None:
    os.environ.setdefault("SVT_LOG", "1")
    context, rate = reader.stream.codec_context, Fraction(reader.fps).limit_denominator(1001)
    codec, colours = context.codec.canonical_name, (context.color_primaries, context.color_trc)
    times = [start_s + row / reader.fps for row in range(frames)]
    for encoder, options in (each for each in _ENCODERS.get(codec, ()) if each[0] in av.codecs_available):
        with suppress(av.FFmpegError), av.open(str(target), "w", format="mp4") as output:
            stream = cast("av.VideoStream", output.add_stream(encoder, rate, {"g": "6", "bf": "0"} | options))
            stream.codec_context.color_primaries, stream.codec_context.color_trc = colours
            _encode(reader, times, stream, output, 1 / rate)
        if _is_exact(reader, times, target):
            return
    raise DatasetError(
        f"The episode at {start_s:.2f} s of {reader.path} needs frames of its neighbours, and no encoder here keeps "
        f"this {codec} video exactly. Keep that file's episodes together, in v3.0."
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
            output.mux(encode_frame(stream, frame))
        finally:
            frame.pts, frame.time_base = stored  # the reader finds its position from these
    output.mux(stream.encode(None))


def _is_exact(reader: VideoFile, times: list[float], target: Path) -> bool:
    same = 0
    with suppress(av.FFmpegError, IndexError), av.open(str(target), format="mp4") as video:
        for seconds, frame in zip(times, video.decode(video=0), strict=False):
            same += is_same_frame(frame, reader.frame_at(seconds))
    return same == len(times)


def is_same_frame(one: av.VideoFrame, two: av.VideoFrame) -> bool:
    return all(map(np.array_equal, samples_of(one), samples_of(two)))


def samples_of(frame: av.VideoFrame) -> list[Array]:
    """Returns the bytes of each plane, without the padding at the end of each line."""
    width = (frame.format.components[0].bits + 7) // 8
    return [
        np.frombuffer(cast("bytes", p), np.uint8).reshape(p.height, p.line_size)[:, : p.width * width]
        for p in frame.planes
    ]
