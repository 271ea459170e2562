"""Serves an episode's cameras to the browser: the stored video, or single frames as JPEG."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import simplejpeg

from recorder.dataset.read.dataset import Dataset, Episode
from recorder.errors import DatasetError
from recorder.media.decode import open_video
from recorder.media.depth_colours import coloured
from recorder.meta.format.arrays import Array
from recorder.meta.format.depth import METRES
from recorder.meta.format.schema import IMAGE_PREFIX
from recorder.web.review.dataset_cache import GoneError, stamp_of

_THUMBNAIL_WIDTH = 192


def shown_cameras(dataset: Dataset) -> list[str]:
    """If the dataset has no video files at all, every camera is shown, as missing."""
    return dataset.stored_cameras or dataset.cameras


def camera_of(dataset: Dataset, key: str) -> dict[str, Any]:
    return {"key": key, "name": key.removeprefix(IMAGE_PREFIX), "size": dataset.features[key].size}


def cameras_of(episode: Episode) -> list[dict[str, Any]]:
    """Describes each camera. If its `video` is None, the page shows it frame by frame."""
    cameras = []
    for key in shown_cameras(episode.dataset):
        feature, video = episode.dataset.features[key], None
        if key in episode.entry.videos and not feature.is_depth:
            with suppress(DatasetError), open_video(path := video_file(episode, key)) as file:
                stream = file.streams.video[0]
                first_s = float((stream.start_time or 0) * (stream.time_base or 0))
                video = {"stamp": stamp_of(path), "start": first_s + episode.entry.videos[key].start_s}
        cameras.append(camera_of(episode.dataset, key) | {"video": video})
    return cameras


def video_file(episode: Episode, key: str) -> Path:
    if key not in episode.entry.videos or not (path := episode.dataset.file(episode.entry.videos[key].path)).is_file():
        raise GoneError(f"Episode {episode.index} has no video of {key}.")
    return path


def frame_jpeg(episode: Episode, key: str, row: int, width: int | None = None) -> bytes:
    """Scales the image to `width`, if that is given."""
    if not 0 <= row < len(episode):
        raise GoneError(f"Episode {episode.index} has no frame {row}.")
    return as_jpeg(rgb_of(episode, key, row, width))


def rgb_of(episode: Episode, key: str, row: int, width: int | None) -> Array:
    image = episode.frame(key, row)
    rgb = image if image.dtype == np.uint8 else coloured(image, METRES["mm"])
    if not width:
        return rgb
    size = width, max(1, width * rgb.shape[0] // rgb.shape[1])
    if rgb.shape[1] > 2 * width:  # averaging is fast only by a whole factor
        rgb = cv2.resize(rgb, (2 * size[0], 2 * size[1]), interpolation=cv2.INTER_LINEAR)
    return np.asarray(cv2.resize(rgb, size, interpolation=cv2.INTER_AREA))


def as_jpeg(rgb: Array, quality: int = 88) -> bytes:
    return bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(rgb), quality=quality, colorsubsampling="420"))


def thumbnail_jpeg(episode: Episode) -> bytes:
    """Uses the middle frame, because episodes look alike at the start."""
    cameras = sorted(shown_cameras(episode.dataset), key=lambda key: episode.dataset.features[key].is_depth)
    if not cameras:
        raise GoneError("This dataset has no cameras.")
    return frame_jpeg(episode, cameras[0], len(episode) // 2, _THUMBNAIL_WIDTH)
