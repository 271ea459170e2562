"""Encodes a camera's frames again, at another size or rate or with another encoder."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np

from recorder.errors import DatasetError
from recorder.media.decode import VideoFile, has_usual_colours
from recorder.media.encode import VideoSpec, VideoWriter
from recorder.media.lossless import samples_of
from recorder.media.resize import Framing
from recorder.media.stills import Still, decode_still, stored_pixels
from recorder.meta.format.arrays import Array
from recorder.meta.format.depth import METRES, DepthScale
from recorder.meta.format.schema import Encoder
from recorder.meta.format.stats import Histogram

Image = Array | av.VideoFrame

# At faster presets, the quality that clean footage needs would let sensor noise take most of the bytes.
COMPACT = Encoder(codec="libsvtav1", options={"preset": "6", "crf": "17", "g": "16", "svtav1-params": "enable-kf-tf=0"})
_SAMPLES = 5  # images for the statistics


def framed_video(path: Path, fps: float, times: Iterable[float], framing: Framing, is_depth: bool) -> Iterator[Image]:
    """Frames that have our videos' colour format stay in it, which is faster than RGB and rounds less."""
    with closing(VideoFile(path, fps)) as video:
        for seconds in times:
            frame = video.frame_at(seconds)
            _require_size((frame.width, frame.height), framing, str(path))
            if has_usual_colours(frame) and frame.format.name == "yuv420p" and framing.is_even:
                planes = (framing.apply(plane, divisor=2 if n else 1) for n, plane in enumerate(samples_of(frame)))
                joined = np.concatenate([plane.ravel() for plane in planes]).reshape(-1, framing.size[0])
                yield av.VideoFrame.from_ndarray(joined, format="yuv420p")
            else:
                yield framing.apply(video.pixels(frame, is_depth), is_depth)


def framed_stills(stills: Iterable[Still], where: str, framing: Framing, depth: DepthScale | None) -> Iterator[Image]:
    """Yields RGB, or the codes of the depth scale."""
    for still in stills:
        pixels = _framed_still(still, where, framing, depth)
        if depth and depth.count_clipped(pixels, METRES["mm"]):
            raise DatasetError(
                f"{where} has depths outside {depth.span}, which its video would clip. Leave it as images, "
                "or give that feature's `info` a wider `video.depth_min` and `video.depth_max`."
            )
        yield depth.codes(pixels, METRES["mm"]) if depth else pixels


def write_video(images: Iterable[Image], count: int, target: Path, spec: VideoSpec, threads: int) -> Histogram:
    """Returns the histogram of a sample of the images."""
    histogram, sampled = Histogram(rows=count, depth=spec.depth), _sampled(count)
    if spec.encoder == "libsvtav1" and threads == 1:  # it ignores FFmpeg's thread count, and would use every core
        options = dict(spec.options)
        options["svtav1-params"] = ":".join(filter(None, ["lp=1", options.get("svtav1-params")]))
        spec = replace(spec, options=tuple(options.items()))
    with closing(VideoWriter(target, spec, threads=threads)) as writer:
        for row, image in enumerate(images):
            if row in sampled:
                histogram.sample(image.to_ndarray(format="rgb24") if isinstance(image, av.VideoFrame) else image)
            writer.write(image)
    return histogram


def reframe_stills(
    stills: Iterable[Still], count: int, where: str, framing: Framing, depth: DepthScale | None
) -> tuple[list[bytes], Histogram]:
    """Stills stay lossless, and depth keeps its unit and type."""
    encoded, histogram, sampled = list[bytes](), Histogram(rows=count, depth=depth), _sampled(count)
    for row, still in enumerate(stills):
        if row in sampled:
            pixels = _framed_still(still, where, framing, depth)
            histogram.sample(depth.codes(pixels, METRES["mm"]) if depth else pixels)
        stored = stored_pixels(still, where)
        _require_size((stored.shape[1], stored.shape[0]), framing, where)
        extension = ".tiff" if stored.dtype.kind == "f" else ".png"
        encoded.append(cv2.imencode(extension, framing.apply(stored, depth is not None))[1].tobytes())
    return encoded, histogram


def _framed_still(still: Still, where: str, framing: Framing, depth: DepthScale | None) -> Array:
    pixels = decode_still(still, where, depth)
    _require_size((pixels.shape[1], pixels.shape[0]), framing, where)
    return framing.apply(pixels[..., 0] if depth else pixels, depth is not None)


def _sampled(count: int) -> set[int]:
    return {int((n + 0.5) * count / _SAMPLES) for n in range(_SAMPLES)}


def _require_size(size: tuple[int, int], framing: Framing, where: str) -> None:
    if size != framing.source:
        sizes = "{}x{}, but {}x{} is declared".format(*size, *framing.source)
        raise DatasetError(f"{where} has an image of {sizes}. `recorder check` tells what to do.")
