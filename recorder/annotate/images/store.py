"""Keeps the pictures that were decoded, so that a rerun decodes only new takes."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import cv2
import msgpack
import numpy as np
import simplejpeg

from recorder.annotate.digests import digest_of, video_digest
from recorder.annotate.images.moments import moments_of
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.dataset.scene.change import PICTURE_SIZE
from recorder.dataset.scene.pictures import CameraPictures
from recorder.dataset.scene.reading import colour_cameras, read_pictures
from recorder.errors import BusyError, DatasetError
from recorder.media.pool import VideoPool
from recorder.meta.ledger.content import clip_signature

_JPEG_QUALITY = 92


class PictureStore:
    """A file is named after the take's id and video, so it follows a take through edits, and is never out of date."""

    def __init__(self, shard_folder: Path, dataset: Dataset) -> None:
        cv2.setNumThreads(0)  # OpenCV's threads spin while idle, and cost more than they save on small pictures
        self.cameras = colour_cameras(dataset)
        self.decoded: set[str] = set()  # ids of the episodes that were not in the store
        self.unreadable: set[str] = set()
        self._folder, self._videos = shard_folder / "pictures", VideoPool(1, share_decoders=True)

    def pictures(self, episode: Episode) -> dict[str, CameraPictures]:
        """Leaves out a camera whose video cannot be read."""
        cameras = [key for key in self.cameras if key in episode.dataset.cameras]
        if len(episode) < 2 or not cameras:
            return {}
        rows = moments_of(episode, cameras)
        return {key: seen for key in cameras if (seen := self.pictures_at(episode, key, rows))}

    def pictures_at(self, episode: Episode, camera: str, rows: Sequence[int]) -> CameraPictures | None:
        try:
            path = self._folder / digest_of([episode.id, _content(episode, camera), list(rows), PICTURE_SIZE])[:32]
            with suppress(OSError, ValueError, TypeError):
                return _unpacked(path.read_bytes())
            packed = _packed(read_pictures(episode, camera, rows, self._videos))
        except BusyError:
            raise
        except DatasetError:
            self.unreadable.add(episode.id)
            return None
        self.decoded.add(episode.id)
        self._save(path, packed)
        return _unpacked(packed)  # so that a rerun sees the same pixels

    def close(self) -> None:
        self._videos.close()

    def _save(self, path: Path, packed: bytes) -> None:
        partial = self._folder / f".{uuid4().hex}.partial"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(packed)
            partial.replace(path)
        except OSError:  # the next run decodes them again
            with suppress(OSError):
                partial.unlink()


def _content(episode: Episode, camera: str) -> str:
    if (clip := episode.entry.videos.get(camera)) is None:
        return video_digest(episode, camera)
    return clip_signature(episode.dataset.file(clip.path), clip, episode.dataset.fps)


def _packed(seen: CameraPictures) -> bytes:
    return bytes(msgpack.packb([seen.rows, simplejpeg.encode_jpeg(np.vstack(seen.pictures), _JPEG_QUALITY)]))


def _unpacked(packed: bytes) -> CameraPictures:
    rows, jpeg = msgpack.unpackb(packed)
    return CameraPictures(rows, list(simplejpeg.decode_jpeg(jpeg).reshape(len(rows), *PICTURE_SIZE[::-1], 3)))
