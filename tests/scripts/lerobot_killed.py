"""Records two episodes with LeRobot 0.7.1 and finishes; then resumes, saves three more, and is killed in a fourth.

With a second argument, each file that LeRobot writes is full after one episode, so that it closes them as it goes.
"""

import os
import signal
import sys

from lerobot.datasets.lerobot_dataset import LeRobotDataset

from tests.support import writing

ROWS = 12


def add(dataset, episode, save=True):
    for number in range(100 * episode, 100 * episode + ROWS):
        dataset.add_frame(writing.frame(number) | {"task": f"task {episode % 3}"})
    if save:
        dataset.save_episode(parallel_encoding=False)


if __name__ == "__main__":
    root, small_files = sys.argv[1], len(sys.argv) > 2
    dataset = LeRobotDataset.create("local/test", 30, root=root, features=writing.FEATURES)
    for episode in range(2):
        add(dataset, episode)
    dataset.finalize()
    dataset = LeRobotDataset.resume("local/test", root=root)
    if small_files:
        dataset.meta.update_chunk_settings(data_files_size_in_mb=1e-6)
    for episode in range(2, 6):
        add(dataset, episode, save=episode < 5)
    os.kill(os.getpid(), signal.SIGKILL)
