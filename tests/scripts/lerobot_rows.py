"""Loads four rows of each episode with whichever LeRobot is installed.

The arguments are a JSON list of roots, and a folder. It prints each row's episode, number and action, and the file in
that folder that holds its first camera's picture.
"""

import json
import sys
from itertools import count

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset

FILES = (f"{sys.argv[2]}/{number}.npy" for number in count())


def rows(root):
    dataset, first = LeRobotDataset("local/test", root=root, video_backend="pyav"), 0
    for number in range(dataset.num_episodes):
        length = dataset.meta.episodes[number]["length"]
        for place in (0, 1, length // 2, length - 1):
            row, file = dataset[first + place], next(FILES)
            np.save(file, (row[dataset.meta.camera_keys[0]].permute(1, 2, 0) * 255).round().byte().contiguous().numpy())
            yield int(row["episode_index"]), int(row["frame_index"]), row["action"].tolist(), file
        first += length


if __name__ == "__main__":
    print(json.dumps({root: list(rows(root)) for root in json.loads(sys.argv[1])}))
