"""Reads every row and picture of a dataset with LeRobot, and prints each row's first joint."""

import json
import sys

from lerobot.datasets.lerobot_dataset import LeRobotDataset

dataset = LeRobotDataset("local/killed", root=sys.argv[1], video_backend="pyav")
ticks = [dataset[row]["observation.state"][0].item() for row in range(len(dataset))]
print(json.dumps({"episodes": dataset.num_episodes, "ticks": ticks}))
