"""Datasets of any size for the suites that read them, made without encoding each episode."""

import json
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np

from benchmarks.footage import Picture
from benchmarks.peers.features import FPS, JOINTS, SIZE, TASK, VECTORS, features, video_keys
from benchmarks.processes import Program
from recorder import Dataset, DatasetWriter
from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.export import exporter
from recorder.media.encode import VideoSpec, VideoWriter
from recorder.meta.format.arrays import Array
from recorder.meta.format.info import INFO
from recorder.meta.format.schema import Encoder, Format
from recorder.meta.ledger.records import new_id

ROWS = 150
SMALL = (160, 120)  # so that thousands of episodes are decoded in a minute


def one_take(
    root: Path, pictures: Sequence[Picture], rows: int, size: tuple[int, int] = SIZE, cameras: int = 3
) -> Dataset:
    if size != SIZE:
        pictures = [cv2.resize(picture, size, interpolation=cv2.INTER_NEAREST) for picture in pictures]
    with DatasetWriter.create(root, FPS, features(cameras, size), TASK) as writer:
        for row in range(rows):
            shown = dict.fromkeys(video_keys(cameras), pictures[row % len(pictures)])
            writer.add_frame(shown | dict.fromkeys(VECTORS, np.zeros(JOINTS)))
        writer.save_episode()
    return Dataset(root)


def repeated(
    take: Dataset,
    root: Path,
    episodes: int,
    version: Format = "v3.0",
    joints: Callable[[int], Array] | None = None,
    seed: int = 0,
) -> Path:
    """Each copy has the take's pictures, and joint values of its own: `joints(number)`, or else random walks."""
    copies, random = [EpisodeCopy.of(take[0], id=new_id()) for _ in range(episodes)], np.random.default_rng(seed)
    for number, copy in enumerate(copies):
        copy.columns = {
            key: joints(number) if joints else random.standard_normal((len(copy.rows), JOINTS), np.float32).cumsum(0)
            for key in VECTORS
        }
    exporter.write(exporter.Export([take], copies, version, link=True), root, lambda _: None)
    return root


def fresh_copy(source: Path, copy: Path) -> None:
    """Links the videos, which no tool changes in place."""
    shutil.copytree(source, copy, copy_function=lambda a, b: (os.link if a.endswith(".mp4") else shutil.copy2)(a, b))


def with_shared_files(take: Dataset, root: Path, episodes: int, lerobot: Program, seed: int = 0) -> Path:
    """What LeRobot's converter makes of `repeated`. `lerobot` runs peers/editing.py."""
    lerobot.ask(
        job="convert", sources=[repeated(take, root.with_suffix(".v21"), episodes, "v2.1", seed=seed)], output=root
    )
    return root


def between_keyframes(take: Dataset, root: Path, episodes: int, lerobot: Program) -> Path:
    """Shared files with a keyframe every 7 frames, so that most episodes start between two."""
    with_shared_files(take, root, episodes, lerobot)
    sample = with_shared_files(take, root.with_name(f"{root.name} sample"), 1, lerobot)
    lerobot.ask(job="encode again", sources=[sample], output=sample)  # for the settings that it notes in `info.json`
    info, encoded = (json.loads((each / INFO).read_text()) for each in (root, sample))
    (root / INFO).write_text(json.dumps(info | {"features": encoded["features"]}))
    pictures = list(take[0].frames(video_keys()[0]))
    spec = VideoSpec.of(pictures[0].shape[1::-1], FPS, Encoder(options={"g": "7"}))
    writer = VideoWriter(uneven := root.with_suffix(".mp4"), spec)
    for picture in pictures * episodes:
        writer.write(picture)
    writer.close()
    for key in take.cameras:  # all show the same
        (video,) = root.glob(f"videos/{key}/*/*.mp4")
        shutil.copyfile(uneven, video)
    return root
