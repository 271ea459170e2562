"""Reads samples at random, with our loader or with LeRobot's, for each request."""

import os
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.peers.features import FPS
from benchmarks.peers.protocol import serve

HORIZON = 50


def opened(reader: str, root: str, size: list[int]) -> Any:
    """`reader` is `ours`, `ours without torch`, or one of LeRobot's decoders."""
    if reader.startswith("ours"):
        from recorder.training import Mixture

        samples = Mixture(root, image_size=size, action_horizon=HORIZON, validation_share=0).train
        if reader != "ours":
            return samples
        from recorder.training.batches import Tensors

        return Tensors(samples)
    from lerobot.datasets import LeRobotDataset
    from torchvision.transforms import v2

    chunk = {"action": [step / FPS for step in range(HORIZON)]}
    resize = v2.Resize(size, v2.InterpolationMode.BICUBIC)  # which does nothing to a picture of that size
    return LeRobotDataset("local/bench", root, delta_timestamps=chunk, image_transforms=resize, video_backend=reader)


def measure(reader: str, root: str, size: list[int], warm_up: int, count: int) -> dict[str, float]:
    os.environ["HF_DATASETS_CACHE"] = str(Path(root).with_name("arrow"))
    began = time.process_time()
    samples = opened(reader, root, size)
    opening_s = time.process_time() - began
    for turn, number in enumerate(np.random.default_rng(0).integers(len(samples), size=warm_up + count).tolist()):
        if turn == warm_up:
            began = time.process_time()
        samples[number]
    return {"rate": count / (time.process_time() - began), "opening_s": opening_s}


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"  # as in a DataLoader's worker
    serve(measure)
