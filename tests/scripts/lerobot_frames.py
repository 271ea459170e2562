"""Reads every row of each dataset with LeRobot, and prints how many there were."""

import json
import sys

from lerobot.datasets.lerobot_dataset import LeRobotDataset

datasets = [LeRobotDataset("local/test", root=root, video_backend="pyav") for root in sys.argv[1:]]
print(json.dumps([len({int(dataset[row]["index"]) for row in range(len(dataset))}) for dataset in datasets]))
