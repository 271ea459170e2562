"""Prints all that LeRobot returns for the first and last row of each root: columns, tasks, and digests of pictures.

In the root that a second argument names, LeRobot then computes relative statistics.
"""

import hashlib
import json
import sys

from lerobot.datasets.lerobot_dataset import LeRobotDataset


def shown(dataset, key, value):
    if key in dataset.meta.camera_keys:
        return hashlib.sha1(value.numpy().tobytes()).hexdigest()
    return value if isinstance(value, str) else value.reshape(-1).tolist()


found = {}
for root in json.loads(sys.argv[1]):
    dataset = LeRobotDataset("local/test", root=root, video_backend="pyav")
    found[root] = [{key: shown(dataset, key, v) for key, v in dataset[n].items()} for n in (0, len(dataset) - 1)]
for root in sys.argv[2:]:
    from lerobot.datasets.dataset_tools import recompute_stats

    dataset = LeRobotDataset("local/test", root=root, video_backend="pyav")
    recompute_stats(dataset, relative_action=True, chunk_size=20, relative_exclude_joints=["thumb"])
print(json.dumps(found))
