"""Resizes and augments images. An image here is three planes of uint8: red, green and blue."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from math import ceil, floor, sqrt
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from recorder.media.decode import rgb_options
from recorder.meta.format.arrays import Array
from recorder.meta.profile.rig import Size
from recorder.training.config import Augment, KeepAspect

_LUMA = np.array([0.299, 0.587, 0.114])
_YIQ = np.array([_LUMA, [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])
_FROM_YIQ = np.linalg.inv(_YIQ)


def size_in_patches(size: Size, long_side: int | None, rule: KeepAspect) -> Size:
    """Shrinks a size to `long_side`, then rounds it to whole patches within the pixel bounds, as Qwen does."""
    longest, patch = max(size), rule.patch
    sides = [max(1, side * min(long_side or longest, longest) // longest) for side in size]
    area = sides[0] * sides[1]
    columns, rows = (max(1, round(side / patch)) for side in sides)
    if rows * columns * patch**2 > rule.max_pixels:
        columns, rows = (max(1, floor(side / sqrt(area / rule.max_pixels) / patch)) for side in sides)
    elif rows * columns * patch**2 < rule.min_pixels:
        columns, rows = (ceil(side * sqrt(rule.min_pixels / area) / patch) for side in sides)
    most = rule.max_pixels // patch**2  # a very narrow image, or bounds that are close together, can still exceed this
    rows = min(rows, most)
    return min(columns, most // rows) * patch, rows * patch


@cache
def _one_thread() -> dict[str, Any]:
    """Newer versions of av scale on all cores unless told not to. The loader's workers already use those cores."""
    option: dict[str, Any] = {"threads": 1}
    try:
        av.VideoFrame(2, 2).reformat(**option)
    except TypeError:  # av 15 has no such option, and uses one thread
        return {}
    return option


@cache
def _converts_alike_to_planes(size: Size, colorspace: int, color_range: int) -> bool:
    """Whether yuv420p gives the same pixels in gbrp as in rgb24. That depends on FFmpeg's version and on the CPU."""
    frame, random = av.VideoFrame(*size, "yuv420p"), np.random.default_rng(0)
    frame.colorspace, frame.color_range = colorspace, color_range
    for plane in frame.planes:
        plane.update(random.bytes(plane.buffer_size))
    return np.array_equal(_through_rgb24(frame, VideoReformatter()), _through_gbrp(frame, VideoReformatter()))


def _through_rgb24(frame: av.VideoFrame, converter: VideoReformatter) -> Sequence[Array]:
    return cv2.split(converter.reformat(frame, format="rgb24", **rgb_options(frame), **_one_thread()).to_ndarray())


def _through_gbrp(frame: av.VideoFrame, converter: VideoReformatter, **resizing: Any) -> Sequence[Array]:
    rgb = converter.reformat(frame, format="gbrp", **resizing, **rgb_options(frame), **_one_thread())
    width, height = rgb.width, rgb.height
    green, blue, red = (np.frombuffer(memoryview(p), np.uint8).reshape(height, -1)[:, :width] for p in rgb.planes)
    return red, green, blue


def planes_of(frame: av.VideoFrame, size: Size, converter: VideoReformatter) -> Sequence[Array]:
    """Converts the colours and resizes in one step. At the video's own size, the pixels equal LeRobot's."""
    if size != (frame.width, frame.height):
        return _through_gbrp(frame, converter, width=size[0], height=size[1], interpolation="BICUBIC")
    if frame.format.name == "yuv420p" and _converts_alike_to_planes(size, frame.colorspace, frame.color_range):
        return _through_gbrp(frame, converter)
    return _through_rgb24(frame, converter)


def augmented(planes: Sequence[Array], limits: Augment, random: np.random.Generator) -> Sequence[Array]:
    """Crops and rotates in one warp, then changes the colours with one matrix."""
    cv2.setNumThreads(0)  # the loader's workers already run in parallel
    height, width = planes[0].shape
    kept = sqrt(random.uniform(limits.crop, 1))
    middle = np.array([width - 1, height - 1]) / 2
    centre = middle + random.uniform(-1, 1, 2) * middle * (1 - kept)
    warp = cv2.getRotationMatrix2D(centre.tolist(), random.uniform(-1, 1) * limits.rotation, 1 / kept)
    warp[:, 2] += middle - centre
    rgb = cv2.warpAffine(cv2.merge(list(planes)), warp, (width, height), borderMode=cv2.BORDER_REPLICATE)

    spread = np.array([limits.brightness, limits.contrast, limits.saturation])
    brightness, contrast, saturation = 1 + random.uniform(-1, 1, 3) * spread
    turn = random.uniform(-1, 1) * limits.hue * 2 * np.pi
    cos, sin = saturation * np.cos(turn), saturation * np.sin(turn)
    colours = _FROM_YIQ @ np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]]) @ _YIQ
    grey = np.full(3, _LUMA @ cv2.mean(rgb)[:3])
    return cv2.split(cv2.transform(rgb, brightness * np.column_stack([contrast * colours, (1 - contrast) * grey])))


def fill(image: Array, planes: Sequence[Array]) -> None:
    """Copies the planes into `image`. A float image gets values from 0 to 1."""
    for channel, plane in zip(image, planes, strict=True):
        channel[:] = plane
        if image.dtype != np.uint8:
            channel /= np.float32(255)  # faster than dividing the bytes, which NumPy would convert piece by piece
