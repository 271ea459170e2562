"""Loads datasets with whichever LeRobot is installed, and prints what it read as one line of JSON.

    run_in("lerobot-0.7.1", "lerobot_load.py", root, other_root, "--rows", 20)

gives, for each root, `episodes`, `frames`, `fps`, `stats` (the features that have them) and `rows`: the first and last
row of each episode, and `--rows` more spread evenly. A row has `task` and every column as LeRobot returns it; `action`
is a window of `--window` rows, with `action_is_pad`. A picture is `{"number", "true_colours", "shape"}`.
"""

import argparse
import json

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset, LeRobotDatasetMetadata

from tests.support.pictures import has_true_colours, number_on


def described(picture):
    rgb = (picture.permute(1, 2, 0) * 255).round().numpy()
    return {"number": number_on(rgb), "true_colours": bool(has_true_colours(rgb)), "shape": rgb.shape}


def load(root, rows=12, window=3):
    meta = LeRobotDatasetMetadata("local/test", root=root)
    deltas = {"action": [step / meta.fps for step in range(window)]} if "action" in meta.features else None
    dataset = LeRobotDataset("local/test", root=root, delta_timestamps=deltas, video_backend="pyav")
    ends = np.cumsum([meta.episodes[number]["length"] for number in range(meta.total_episodes)])
    chosen = {0, *ends[:-1], *(ends - 1), *np.linspace(0, len(dataset) - 1, rows).astype(int)}

    def plain(key, value):
        return described(value) if key in meta.camera_keys else value.tolist() if hasattr(value, "tolist") else value

    return {
        "episodes": dataset.num_episodes,
        "frames": len(dataset),
        "fps": meta.fps,
        "stats": sorted(meta.stats or ()),
        "rows": [{key: plain(key, value) for key, value in dataset[int(row)].items()} for row in sorted(chosen)],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("roots", nargs="+")
    parser.add_argument("--rows", type=int, default=12)
    parser.add_argument("--window", type=int, default=3)
    arguments = parser.parse_args()
    print(json.dumps({root: load(root, arguments.rows, arguments.window) for root in arguments.roots}))
