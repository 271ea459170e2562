"""Prints, for each root and episode, digests of the action and the images that LeRobot returns for the given rows."""

import hashlib
import json
import sys

from lerobot.datasets.lerobot_dataset import LeRobotDataset


def digests(root, rows):
    dataset, found, first = LeRobotDataset("local/test", root=root, video_backend="pyav"), [], 0
    for number in range(dataset.num_episodes):
        length = dataset.meta.episodes[number]["length"]
        items = [dataset[first + row % length] for row in rows]
        keys = ["action", *dataset.meta.camera_keys]
        found.append({key: [hashlib.sha1(item[key].numpy().tobytes()).hexdigest() for item in items] for key in keys})
        first += length
    return found


print(json.dumps({root: digests(root, rows) for root, rows in json.loads(sys.argv[1]).items()}))
