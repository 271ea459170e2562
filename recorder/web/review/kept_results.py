"""Keeps what the background check has read, so that the next launch of the page need not read it again."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

from recorder.dataset.check.reading.cache import ReadingCache, key_of
from recorder.dataset.read.dataset import Episode
from recorder.dataset.read.folder import Stamp, stamp
from recorder.meta.ledger.content import signature

Value = TypeVar("Value")


def kept_result(cache: ReadingCache, kind: TypeAdapter[Value], question: object, find: Callable[[], Value]) -> Value:
    """None stands for a failure to read, and is not kept."""
    if (known := cache.get(key := key_of(question))) is not None:
        return kind.validate_json(known)
    if (found := find()) is not None:
        with suppress(ValueError):  # a name is not Unicode
            cache.put(key, kind.dump_json(found))
    return found


def rows_content(episode: Episode) -> object:
    return _file_content(episode, episode.entry.data), episode.index, len(episode)


def images_content(episode: Episode, camera: str) -> object:
    """A renumbering does not change it. A checksum would cost the page a reading of every whole video."""
    clip, dataset = episode.entry.videos.get(camera), episode.dataset
    place = (_file_content(episode, clip.path), clip.start_s, len(episode)) if clip else rows_content(episode)
    feature = dataset.features[camera]
    return place, camera, dataset.fps, feature.is_depth and feature.video_info


def _file_content(episode: Episode, name: Path) -> object:
    path = f"{episode.dataset.root}/{name}"
    return _signed(path, stamp(path))


@lru_cache(256)
def _signed(path: str, status: Stamp) -> tuple[Stamp, str]:
    return status, signature(path)
