"""Loads a dataset by its id from the Hub at HF_ENDPOINT, and prints the number on each picture."""

import json
import sys

from lerobot.datasets.lerobot_dataset import LeRobotDataset

from tests.support.pictures import number_on

dataset = LeRobotDataset(sys.argv[1], video_backend="pyav")
rows = [dataset[row] for row in range(len(dataset))]
numbers = [number_on((row[dataset.meta.camera_keys[0]].permute(1, 2, 0) * 255).round().numpy()) for row in rows]
print(json.dumps({"episodes": dataset.num_episodes, "numbers": numbers, "task": rows[0]["task"]}))
