"""Reads every frame of each dataset's camera with LeRobot, in a shuffled order, and saves them as arrays.

Prints the array's path for each dataset and each way of reading. `merged` is after LeRobot has joined the videos.
"""

import json
import sys
from pathlib import Path

import numpy as np
from lerobot.datasets.lerobot_dataset import CODEBASE_VERSION, LeRobotDataset


def saved(root, backend):
    dataset = LeRobotDataset("local/test", root=root, video_backend=backend)
    [key], rows = dataset.meta.camera_keys, np.random.default_rng(0).permutation(len(dataset))
    frames = {row: (dataset[int(row)][key].permute(1, 2, 0) * 255).round().byte().numpy() for row in rows}
    np.save(path := f"{root}-{backend}.npy", [frames[row] for row in sorted(frames)])
    return path


def ways(root):
    paths = {backend: saved(root, backend) for backend in ("pyav", "torchcodec")}
    if CODEBASE_VERSION == "v3.0":
        from lerobot.datasets.aggregate import aggregate_datasets

        aggregate_datasets(["local/test"], "local/merged", [Path(root)], merged := Path(f"{root}-merged"))
        paths["merged"] = saved(merged, "torchcodec")
    return paths


if __name__ == "__main__":
    print(json.dumps({root: ways(root) for root in sys.argv[1:]}))
