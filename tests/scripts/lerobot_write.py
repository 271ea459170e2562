"""Writes datasets with whichever LeRobot is installed. The argument is a JSON list of jobs; one result each is printed.

A job is a function below and its arguments. `leave_open` hands our own writer tensors and never closes it.
"""

import json
import sys
from pathlib import Path

import PIL.Image
import torch
from lerobot.datasets.lerobot_dataset import CODEBASE_VERSION, LeRobotDataset

from tests.support import writing

TASK = "their task"


def save(dataset, numbers):
    standard = ("timestamp", "frame_index", "episode_index", "index", "task_index")
    features = {key: feature for key, feature in dataset.features.items() if key not in standard}
    for number in numbers:
        if CODEBASE_VERSION == "v3.0":
            dataset.add_frame(writing.frame(number, features) | {"task": TASK})
        else:
            dataset.add_frame(writing.frame(number, features), TASK)
    if CODEBASE_VERSION == "v3.0":
        dataset.save_episode(parallel_encoding=False)
        dataset.finalize()
    else:
        for key in (
            key for key, feature in features.items() if feature["shape"] == (1,) and feature["dtype"] != "string"
        ):
            # Its check wants arrays of one value, which NumPy 2.4 no longer lets its writer convert.
            dataset.episode_buffer[key] = [value[0] for value in dataset.episode_buffer[key]]
        dataset.save_episode()


def create(root, features, numbers):
    features = {key: feature | {"shape": tuple(feature["shape"])} for key, feature in features.items()}
    save(LeRobotDataset.create("local/test", 30, root=root, features=features), numbers)


def append(root, numbers):
    opened = LeRobotDataset.resume if CODEBASE_VERSION == "v3.0" else LeRobotDataset
    save(opened("local/test", root=root), numbers)


def merge(root, sources):
    from lerobot.datasets.dataset_tools import merge_datasets

    merge_datasets([LeRobotDataset("local/test", root=source) for source in sources], "local/merged", Path(root))


def delete(root, source, episodes):
    from lerobot.datasets.dataset_tools import delete_episodes

    delete_episodes(LeRobotDataset("local/test", root=source), episodes, Path(root))


def carry_on(root, features, numbers):
    """With our writer. Importing LeRobot has registered its Arrow types, so its files read differently here."""
    writing.write(root, numbers, features=features)


def leave_open(root):
    writer = writing.create(root)
    for number in range(20):
        frame = writing.frame(number)
        picture = frame[writing.CAMERA]
        writer.add_frame(
            {
                writing.CAMERA: PIL.Image.fromarray(picture)
                if number % 2
                else torch.from_numpy(picture).permute(2, 0, 1) / 255,
                "observation.state": torch.tensor(frame["observation.state"], requires_grad=True),
                "action": torch.tensor(frame["action"], dtype=torch.bfloat16),
            }
        )


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (create, append, merge, delete, carry_on, leave_open)}
    print(json.dumps([jobs[name](*arguments) for name, *arguments in json.loads(sys.argv[1])]))
