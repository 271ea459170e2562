"""Decodes a sample of an episode's images, or all of them."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

import av
import numpy as np
import pyarrow as pa

from recorder.dataset.quality.cameras import ImageFacts, image_facts
from recorder.errors import DatasetError
from recorder.media.decode import VideoFile, has_usual_colours
from recorder.media.sample import sampled_rows
from recorder.media.stills import decode_still
from recorder.media.thumbnails import luma_thumbnail, thumbnail
from recorder.meta.format.arrays import Array
from recorder.meta.format.schema import Feature

_NEAR_S = 0.25  # a keyframe that is this near to a sampled row stands in for it


class ClipSample(NamedTuple):
    """The images to decode from a video. A depth camera has no facts."""

    start_s: float
    length: int
    every_row: bool
    is_depth: bool

    @property
    def is_decoded(self) -> bool:
        return self.every_row or not self.is_depth


class StillFacts(NamedTuple):
    """Of a camera whose images are in the frame table."""

    decodes: bool
    size: tuple[int, int] | None
    images: ImageFacts | None


def read_clip(video: VideoFile, sample: ClipSample) -> ImageFacts | None:
    """Raises DatasetError if an image does not decode."""
    rows, thumbnails = sampled_rows(sample.length, sample.every_row), {}
    reach = 0 if sample.every_row else int(min(_NEAR_S * video.fps, (min(np.diff(rows), default=1) - 1) / 2))
    for wanted in range(sample.length) if sample.every_row else rows:
        near = _keyframe_near(video, sample.start_s, wanted, reach) if reach and 0 < wanted < rows[-1] else None
        row, frame = near or (wanted, video.frame_at(sample.start_s + wanted / video.fps))
        if frame.is_corrupt:
            raise DatasetError
        if not sample.is_depth and wanted in rows:
            thumbnails[row] = _thumbnail(video, frame)
    return image_facts(thumbnails, from_video=True) if thumbnails else None


def read_stills(column: pa.ChunkedArray, key: str, camera: Feature, every_row: bool) -> StillFacts:
    rows, thumbnails, size = sampled_rows(len(column), every_row), {}, None
    try:
        for row in range(len(column)) if every_row else () if camera.is_depth else rows:
            pixels = decode_still(column[row].as_py(), key, camera.depth_scale)
            size = pixels.shape[1], pixels.shape[0]
            if not camera.is_depth and row in rows:
                thumbnails[row] = thumbnail(pixels)
    except DatasetError:
        return StillFacts(False, size, None)
    return StillFacts(True, size, image_facts(thumbnails, from_video=True) if thumbnails else None)


def _keyframe_near(video: VideoFile, start_s: float, row: int, reach: int) -> tuple[int, av.VideoFrame] | None:
    """Any other frame needs all the frames since its keyframe to be decoded too."""
    with suppress(DatasetError):
        frame = video.keyframe_before(start_s + (row + reach) / video.fps)
        found = round(((frame.pts or 0) - video.ticks_at(start_s)) * video.tick_s * video.fps)
        if abs(found - row) <= reach:
            return found, frame
    return None


def _thumbnail(video: VideoFile, frame: av.VideoFrame) -> Array:
    if frame.format.name != "yuv420p" or not has_usual_colours(frame):
        return thumbnail(video.pixels(frame))
    plane = frame.planes[0]
    return luma_thumbnail(np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[: frame.height, : frame.width])
