"""Appends a dataset's first rows to it as a new episode, with whichever LeRobot is installed. Prints the total."""

import sys

from lerobot.datasets.lerobot_dataset import CODEBASE_VERSION, LeRobotDataset

from recorder import Dataset
from recorder.meta.format.schema import STANDARD

root, is_v3 = sys.argv[1], CODEBASE_VERSION == "v3.0"
with Dataset(root) as ours:
    columns = {key: values for key, values in ours[0].columns().items() if key not in STANDARD}
    frames = [
        {key: values[row].reshape(ours.features[key].shape) for key, values in columns.items()}
        | {key: ours[0].frame(key, row) for key in ours.cameras}
        for row in range(5)
    ]
dataset = (LeRobotDataset.resume if is_v3 else LeRobotDataset)("local/test", root=root)
for frame in frames:
    dataset.add_frame(frame | {"task": "task"}) if is_v3 else dataset.add_frame(frame, "task")
if is_v3:
    dataset.save_episode(parallel_encoding=False)
    dataset.finalize()
else:
    for key in (key for key in columns if dataset.features[key]["shape"] == (1,)):
        dataset.episode_buffer[key] = [value[0] for value in dataset.episode_buffer[key]]  # for NumPy 2.4
    dataset.save_episode()
print(LeRobotDataset("local/test", root=root).num_episodes)
