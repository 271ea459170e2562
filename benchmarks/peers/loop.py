"""A control loop that records a take for each request, with our Python writer or with a setting of LeRobot's."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import msgpack
import numpy as np

from benchmarks.peers.features import JOINTS, TASK, VECTORS, features, played, video_keys
from benchmarks.peers.protocol import cpu_seconds, serve


def open_writer(name: str, root: str, fps: int, stored: dict[str, Any]) -> tuple[Any, Callable[[], None]]:
    """`ours`, `default` or `fastest`, and what makes its saved episodes readable."""
    if name == "ours":
        from recorder import DatasetWriter

        writer = DatasetWriter.create(root, fps=fps, features=stored)
        return writer, writer.close

    from lerobot.configs.video import RGBEncoderConfig
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    settings: dict[str, Any] = {"streaming_encoding": True, "encoder_drop_on_full": False}
    if name == "fastest":
        settings |= {"rgb_encoder": RGBEncoderConfig(vcodec="h264", preset="ultrafast", crf=22, g=4)}
        settings |= {"encoder_threads": 1}
    dataset = LeRobotDataset.create("local/benchmark", fps, stored, root=root, **settings)
    return dataset, dataset.finalize


def decoded(data: bytes, kind: str, size: list[int]) -> Any:
    if kind == "arrays":
        return np.frombuffer(data, np.uint8).reshape(size[1], size[0], 3)
    picture = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
    return picture if kind == "swapped" else cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)


def take(root: str, file: str, kind: str, size: list[int], fps: int, numbers: list[list[int]]) -> dict[str, float]:
    """`file` is a msgpack list of `arrays`, or of `normal` or `swapped` JPEGs. `numbers` picks each camera's."""
    pictures, random = msgpack.unpackb(Path(file).read_bytes()), np.random.default_rng(0)
    videos = video_keys(len(numbers))
    writer, finish = open_writer(sys.argv[1], root, fps, features(len(numbers), size))
    began, before = time.monotonic(), cpu_seconds()
    for row in range(len(numbers[0])):
        time.sleep(max(0, began + row / fps - time.monotonic()))
        frame = {key: random.standard_normal(JOINTS, np.float32) for key in VECTORS}
        shown = {key: decoded(played(pictures, numbers[n][row], n), kind, size) for n, key in enumerate(videos)}
        writer.add_frame(frame | shown | {"task": TASK})
    stopped = time.monotonic()
    writer.save_episode()
    finish()
    return {"cpu_s": cpu_seconds() - before, "began": began, "stopped": stopped, "readable": time.monotonic()}


if __name__ == "__main__":
    cv2.setNumThreads(1)  # its idle pool would be charged to the writer
    serve(take)
