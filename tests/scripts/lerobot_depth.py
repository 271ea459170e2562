"""LeRobot makes a depth dataset with parameters of its own, we add to it, and it reads that one and one of ours."""

import json
import sys
from pathlib import Path

import numpy as np
from lerobot.configs import DepthEncoderConfig
from lerobot.datasets.lerobot_dataset import LeRobotDataset

from recorder import DatasetWriter
from tests.support.depth import FEATURES, KEY, depth_map

ours, theirs = map(Path, sys.argv[1:])
encoder = DepthEncoderConfig(depth_min=0.1, depth_max=3.0, use_log=False)
dataset = LeRobotDataset.create("local/test", 30, root=theirs, features=FEATURES, depth_encoder=encoder)
for number in range(4):
    metres = depth_map(number, 3000)[..., None].astype(np.float32) / 1000
    dataset.add_frame({KEY: metres, "action": np.float32([number]), "task": "theirs"})
dataset.save_episode(parallel_encoding=False)
dataset.finalize()
with DatasetWriter.create(theirs, 30, FEATURES, "ours") as writer:
    for number in range(4, 12):
        writer.add_frame({KEY: depth_map(number, 3000), "action": number})
    writer.save_episode()

means = []
for root in (ours, theirs):
    dataset = LeRobotDataset("local/test", root=root)
    np.save(root.with_suffix(".npy"), [dataset[row][KEY].numpy() for row in range(len(dataset))])
    means.append(np.asarray(dataset.meta.stats[KEY]["mean"]).tolist())
print(json.dumps(means))
