"""Sizing and augmenting. Pictures here are three planes of uint8: red, green and blue."""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil, floor, sqrt
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from recorder.meta.format.arrays import Array
from recorder.training.config import Augment, KeepAspect

Size = tuple[int, int]  # height, width
_LUMA = np.array([0.299, 0.587, 0.114])
_YIQ = np.array([_LUMA, [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])
_FROM_YIQ = np.linalg.inv(_YIQ)
_ONE_THREAD: dict[str, Any] = {"threads": 1} if "threads" in (VideoReformatter.reformat.__doc__ or "") else {}


def fitted(size: Size, long_side: int | None, rule: KeepAspect) -> Size:
    """Shrunk to the long side, then rounded to patches within the pixel bounds, as Qwen's processor would."""
    longest, patch = max(size), rule.patch
    sides = [max(1, side * min(long_side or longest, longest) // longest) for side in size]
    area = sides[0] * sides[1]
    rows, columns = (max(1, round(side / patch)) for side in sides)
    if rows * columns * patch**2 > rule.max_pixels:
        rows, columns = (max(1, floor(side / sqrt(area / rule.max_pixels) / patch)) for side in sides)
    elif rows * columns * patch**2 < rule.min_pixels:
        rows, columns = (ceil(side * sqrt(rule.min_pixels / area) / patch) for side in sides)
    most = rule.max_pixels // patch**2  # a strip, or bounds close together, can still be over
    rows = min(rows, most)
    return rows * patch, min(columns, most // rows) * patch


def planes_of(frame: av.VideoFrame, size: Size, converter: VideoReformatter) -> Sequence[Array]:
    """Converts the colours and resizes in one step. At the video's own size, the pixels are LeRobot's exactly."""
    height, width = size
    if size == (frame.height, frame.width):
        return cv2.split(converter.reformat(frame, format="rgb24", **_ONE_THREAD).to_ndarray())
    planes = converter.reformat(frame, width, height, "gbrp", interpolation="BICUBIC", **_ONE_THREAD).planes
    green, blue, red = (np.frombuffer(memoryview(p), np.uint8).reshape(height, -1)[:, :width] for p in planes)
    return red, green, blue


def augmented(planes: Sequence[Array], limits: Augment, random: np.random.Generator) -> Sequence[Array]:
    """One warp for the crop and the rotation, and one matrix for all changes of colour."""
    cv2.setNumThreads(0)  # workers run side by side instead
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
    """Floats go from 0 to 1."""
    for channel, plane in zip(image, planes, strict=True):
        if image.dtype == np.uint8:
            channel[:] = plane
        else:
            np.divide(plane, np.float32(255), out=channel)
