"""Appends a dataset's first rows to it as a new episode, with whichever LeRobot is installed. Prints the total."""

import sys

import numpy as np
from lerobot.datasets.lerobot_dataset import CODEBASE_VERSION, LeRobotDataset

NUMBERING = {"timestamp", "frame_index", "episode_index", "index", "task_index"}


def load():
    return LeRobotDataset("local/test", root=sys.argv[1], video_backend="pyav")


def frame_of(row, features):
    return {
        key: row[key].permute(1, 2, 0).numpy()
        if feature["dtype"] == "video"
        else np.asarray(row[key]).astype(feature["dtype"]).reshape(feature["shape"])
        for key, feature in features.items()
    }


dataset = load()
features = {key: feature for key, feature in dataset.features.items() if key not in NUMBERING}
frames = [frame_of(dataset[row], features) for row in range(5)]
if CODEBASE_VERSION == "v3.0":
    dataset = LeRobotDataset.resume("local/test", root=sys.argv[1])
    for frame in frames:
        dataset.add_frame(frame | {"task": "task"})
    dataset.save_episode(parallel_encoding=False)
    dataset.finalize()
else:
    for frame in frames:
        dataset.add_frame(frame, "task")
    for key in (key for key, feature in features.items() if feature["shape"] == (1,)):
        dataset.episode_buffer[key] = [value[0] for value in dataset.episode_buffer[key]]  # for NumPy 2.4
    dataset.save_episode()
print(load().num_episodes)
