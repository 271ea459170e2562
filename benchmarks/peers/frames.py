"""Times one encoding for each request, with our tools or LeRobot's. Imports are done beforehand."""

import logging
import shutil
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.peers.protocol import serve

Tools = dict[str, Callable[..., object]]


def ours() -> Tools:
    from recorder import export_dataset

    logging.disable(logging.WARNING)

    def encode(source: str, output: str, encoder: str | None = None) -> None:
        export_dataset(source, output, encoder=encoder, to_video=True)

    return {"encode": encode, "to_video": encode}


def lerobot() -> Tools:
    from lerobot.configs.video import rgb_encoder_defaults
    from lerobot.datasets.dataset_tools import convert_image_to_video_dataset, reencode_dataset
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    def encode(source: str, output: str, **_: Any) -> None:
        shutil.copytree(source, output)  # as `lerobot-edit-dataset` does, since the function works in place
        reencode_dataset(LeRobotDataset("local/bench", root=output), rgb_encoder_defaults())

    def to_video(source: str, output: str, **_: Any) -> None:
        convert_image_to_video_dataset(LeRobotDataset("local/bench", root=source), Path(output), "local/video")

    return {"encode": encode, "to_video": to_video}


def measure(tools: Tools, job: str, **arguments: Any) -> dict[str, float]:
    began = time.perf_counter()
    tools[job](**arguments)
    return {"seconds": time.perf_counter() - began}


if __name__ == "__main__":
    serve(partial(measure, {"ours": ours, "lerobot": lerobot}[sys.argv[1]]()))
