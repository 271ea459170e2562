"""Loads each dataset with whichever LeRobot is installed, appends to it, and loads it again.

The argument is a JSON object: for each root, whether to append. It prints each episode's first and last row, with a
digest for each picture, and the number of episodes afterwards.
"""

import hashlib
import json
import sys

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset

from tests.scripts.lerobot_write import append


def load(root):
    dataset = LeRobotDataset("local/test", root=root, video_backend="pyav")
    ends = np.cumsum([0, *(dataset.meta.episodes[number]["length"] for number in range(dataset.num_episodes))])
    rows = []
    for row in (dataset[int(number)] for pair in zip(ends[:-1], ends[1:] - 1, strict=True) for number in pair):
        pictures = ((row[key].permute(1, 2, 0) * 255).round().byte().numpy() for key in dataset.meta.camera_keys)
        digests = [hashlib.sha1(rgb.tobytes()).hexdigest() for rgb in pictures]
        rows.append([row["task"], row["action"].tolist(), digests])
    return rows


def check(root, extend):
    before = load(root)
    if extend:
        append(root, range(900, 903))
    return {"rows": before, "after": load(root) if extend else None}


if __name__ == "__main__":
    print(json.dumps({root: check(root, extend) for root, extend in json.loads(sys.argv[1]).items()}))
