"""A 30 fps loop that feeds one episode to LeRobot or to our Python writer, printing the recorder's events.

Arguments: WRITER ROOT FILE KIND. FILE is a msgpack list of pictures for each row; KIND says what they are.
It waits for a line after `ready` and after `committed`, so that it can be measured at those moments.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import msgpack
import numpy as np

from benchmarks.peers.features import FEATURES, FPS, JOINTS, SHAPE, TASK, VECTORS, VIDEOS


def _jpeg(data: bytes) -> Any:
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)


DECODERS: dict[str, Callable[[bytes], Any]] = {
    "swapped": _jpeg,
    "normal": lambda data: cv2.cvtColor(_jpeg(data), cv2.COLOR_BGR2RGB),
    "arrays": lambda data: np.frombuffer(data, np.uint8).reshape(SHAPE),
}


def open_writer(
    name: str, root: str, fps: int = FPS, features: dict[str, Any] = FEATURES
) -> tuple[Any, Callable[[], None]]:
    """The writer, and what makes its saved episodes readable."""
    if name == "ours":
        from recorder import DatasetWriter

        writer = DatasetWriter.create(root, fps=fps, features=features)
        return writer, writer.close

    from lerobot.configs.video import RGBEncoderConfig
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    settings: dict[str, Any] = {"streaming_encoding": True, "encoder_drop_on_full": False}
    if name == "fastest":
        settings |= {"rgb_encoder": RGBEncoderConfig(vcodec="h264", preset="ultrafast", crf=22, g=4)}
        settings |= {"encoder_threads": 1}
    dataset = LeRobotDataset.create("local/benchmark", fps, features, root=root, **settings)
    return dataset, dataset.finalize


def tell(event: str, **fields: object) -> None:
    print(json.dumps({"event": event, **fields}), flush=True)


def main(name: str, root: str, file: str, kind: str) -> None:
    cv2.setNumThreads(1)  # its idle pool would be charged to the writer
    writer, finish = open_writer(name, root)
    random, decode = np.random.default_rng(0), DECODERS[kind]
    tell("ready")
    input()
    began, reading_s = time.monotonic(), 0.0
    with Path(file).open("rb") as stream:
        rows, number = msgpack.Unpacker(stream), 0
        while True:
            before = time.thread_time()
            pictures = next(rows, None)
            reading_s += time.thread_time() - before
            if pictures is None:
                break
            time.sleep(max(0, began + number / FPS - time.monotonic()))
            frame = {key: random.standard_normal(JOINTS, np.float32) for key in VECTORS}
            writer.add_frame(frame | dict(zip(VIDEOS, map(decode, pictures), strict=True)) | {"task": TASK})
            number += 1
    tell("stopped")
    writer.save_episode()
    finish()
    tell("committed", reading_s=reading_s)
    input()


if __name__ == "__main__":
    main(*sys.argv[1:])
