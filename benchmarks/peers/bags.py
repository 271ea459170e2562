"""The usual conversion script: `rosbags` reads each bag, pairs by arrival, and feeds LeRobot's streaming encoder."""

import sys
import time
from pathlib import Path

import numpy as np
from rosbags.highlevel import AnyReader

from benchmarks.peers.features import FPS, TASK, VECTORS, features, video_keys
from benchmarks.peers.loop import decoded, open_writer
from benchmarks.peers.protocol import serve


def convert(bags: list[str], root: str, topics: dict[str, str]) -> dict[str, float]:
    """`topics` has the feature of each topic. The time leaves out this script's imports."""
    began, frames = time.perf_counter(), 0
    dataset, finish = open_writer(sys.argv[1], root, FPS, features())
    for bag in bags:
        latest = {}
        with AnyReader([Path(bag)]) as reader:
            for connection, _, data in reader.messages():
                key = topics[connection.topic]
                latest[key] = reader.deserialize(data, connection.msgtype)
                if key == video_keys()[-1] and len(latest) == len(topics):
                    frame = {key: np.float32(latest[key].position) for key in VECTORS}
                    frame |= {key: decoded(latest[key].data, "normal", []) for key in video_keys()}
                    dataset.add_frame(frame | {"task": TASK})
                    frames += 1
        dataset.save_episode()
    finish()
    return {"seconds": time.perf_counter() - began, "frames": frames}


if __name__ == "__main__":
    import lerobot.datasets.lerobot_dataset  # noqa: F401

    serve(convert)
