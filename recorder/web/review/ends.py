"""The first and the last image of each take, for the grid and for comparing takes."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np
import simplejpeg

from recorder.dataset.check.reading.cache import ReadingCache, key_of
from recorder.dataset.read.dataset import Episode
from recorder.dataset.read.folder import stamp
from recorder.dataset.scene.pictures import TakePictures
from recorder.dataset.scene.reading import colour_cameras
from recorder.web.review.damage import unless_unreadable
from recorder.web.review.images import as_jpeg, rgb_of, shown_cameras
from recorder.web.review.kept_results import images_content

_WIDTH, _QUALITY = 192, 80


def images_key(episode: Episode, camera: str) -> Hashable:
    """Changes when the images may have changed. A renumbering keeps a video's file, and so its key."""
    clip = episode.entry.videos.get(camera)
    path = clip.path if clip else episode.entry.data
    return stamp(f"{episode.dataset.root}/{path}"), clip and clip.start_s, len(episode)


class EndImages:
    """Keeps one small JPEG for each take and camera, with the two images side by side."""

    def __init__(self, cache: ReadingCache) -> None:
        self._cache = cache
        self._known: dict[tuple[str, str], tuple[Hashable, bytes | None]] = {}

    def jpeg(self, episode: Episode, camera: str) -> bytes | None:
        """None if an image cannot be read."""
        key, known = images_key(episode, camera), self._known.get((episode.id, camera))
        if known is None or known[0] != key:
            known = self._known[episode.id, camera] = key, self._kept(episode, camera)
        return known[1]

    def pictures(self, episode: Episode) -> TakePictures:
        ends = {}
        for camera in shown_cameras(episode.dataset):  # depth is read too, which shows any damage
            if (jpeg := self.jpeg(episode, camera)) and camera in colour_cameras(episode.dataset):
                both = simplejpeg.decode_jpeg(jpeg)
                ends[camera] = both[:, :_WIDTH], both[:, _WIDTH:]
        return TakePictures.of_ends(episode.id, ends, len(episode))

    def _kept(self, episode: Episode, camera: str) -> bytes | None:
        key = key_of("ends", images_content(episode, camera))
        if (jpeg := self._cache.get(key)) is None and (jpeg := _read(episode, camera)):
            self._cache.put(key, jpeg)
        return jpeg


def _read(episode: Episode, camera: str) -> bytes | None:
    with unless_unreadable():
        return as_jpeg(np.hstack([rgb_of(episode, camera, row, _WIDTH) for row in (0, -1)]), _QUALITY)
    return None
