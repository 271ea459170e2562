"""Digests of an episode's content. Renumbering the episode, or moving the dataset, does not change them."""

from __future__ import annotations

import hashlib
import json
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np

from recorder.dataset.read.dataset import Episode
from recorder.media.decode import open_video, reading

NUMBERING = ("index", "episode_index", "task_index")


def digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@cache
def method_digest() -> str:
    """Digest of the release and of all source under annotate/, which in a git clone changes between releases."""
    sources = sorted(Path(__file__).parent.rglob("[!.]*.py"))
    return digest_of([version("teleop-recorder"), *(path.read_text("utf-8") for path in sources)])


def rows_digest(episode: Episode) -> str:
    """Digest of the episode's numeric columns and task texts."""
    dataset, columns = episode.dataset, episode.columns()
    tasks = [dataset.tasks.get(number) for number in columns.get("task_index", np.zeros(0)).tolist()]
    numbers = {
        name: hashlib.sha256(values.tobytes()).hexdigest()
        for name, values in columns.items()
        if name not in NUMBERING and values.dtype != object
    }
    return digest_of([len(episode), float(dataset.fps), tasks, numbers])


def video_digest(episode: Episode, camera: str) -> str:
    """Digest of one camera's encoded frames in this episode only. Decodes nothing."""
    digest = hashlib.sha256()
    if (clip := episode.entry.videos.get(camera)) is None:
        for image in episode.table([camera])[camera]:
            digest.update(repr(image.as_py()).encode())
        return digest.hexdigest()
    path, fps = episode.dataset.file(clip.path), episode.dataset.fps
    with open_video(path) as video, reading(path):
        stream = video.streams.video[0]
        period = 1 / fps / float(stream.time_base or 1)
        start = (stream.start_time or 0) + clip.start_s * fps * period
        video.seek(round(start + period / 2), stream=stream)
        for packet in video.demux(stream):
            if packet.pts is None or packet.dts is None:
                continue
            if round((packet.dts - start) / period) >= len(episode):
                break
            if 0 <= round((packet.pts - start) / period) < len(episode):
                digest.update(packet)
    return digest.hexdigest()
