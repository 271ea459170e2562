"""Prints, for each SCORE:SIGNAL of a dataset, how many frames LeRobot 0.7.1 has progress for, or why it refuses."""

import json
import sys
from pathlib import Path

import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.rewards import RABCWeights


def frames(dataset, name):
    try:
        return RABCWeights(dataset, *name.split(":"), device=torch.device("cpu")).get_stats()["num_frames"]
    except ValueError as error:
        return str(error)


root = Path(sys.argv[1])
print(json.dumps([frames(LeRobotDataset(f"local/{root.name}", root=root), name) for name in sys.argv[2:]]))
