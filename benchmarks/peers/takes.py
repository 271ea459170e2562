"""Records take after take with LeRobot or our Python writer, each of another shape, and tells what each cost.

Argument: WRITER. Each line of input is the JSON of `take`'s other arguments.
"""

import json
import resource
import sys
import tempfile
import time
from pathlib import Path

import cv2
import msgpack
import numpy as np

from benchmarks.peers.control_loop import DECODERS, open_writer, tell
from benchmarks.peers.features import FEATURES, JOINTS, TASK, VECTORS, VIDEOS, played


def cpu_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def take(name: str, file: str, raw: bool, size: list[int], cameras: int, fps: int, rows: int) -> None:
    """`file` is a msgpack list of JPEGs or, if `raw`, of RGB arrays' bytes."""
    pictures, shape = msgpack.unpackb(Path(file).read_bytes()), (size[1], size[0], 3)
    decode = (lambda data: np.frombuffer(data, np.uint8).reshape(shape)) if raw else DECODERS["normal"]
    videos = [f"observation.images.camera_{n}" for n in range(cameras)]
    features = {key: FEATURES[VIDEOS[0]] | {"shape": shape} for key in videos} | {key: FEATURES[key] for key in VECTORS}
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory(dir=Path(file).parent) as folder:
        writer, finish = open_writer(name, f"{folder}/dataset", fps, features)
        began, before = time.monotonic(), cpu_seconds()
        for number in range(rows):
            time.sleep(max(0, began + number / fps - time.monotonic()))
            frame = {key: random.standard_normal(JOINTS, np.float32) for key in VECTORS}
            shown = {key: decode(played(pictures, number, camera)) for camera, key in enumerate(videos)}
            writer.add_frame(frame | shown | {"task": TASK})
        writer.save_episode()
        finish()
        cost = {"cpu_s": cpu_seconds() - before, "wall_s": time.monotonic() - began}
    tell("committed", **cost)


if __name__ == "__main__":
    cv2.setNumThreads(1)  # its idle pool would be charged to the writer
    for line in sys.stdin:
        take(sys.argv[1], **json.loads(line))
