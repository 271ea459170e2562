"""Publishes a made-up arm and camera. Record it with: recorder record my_dataset --profile publisher --task wave"""

import time

import numpy as np

from recorder import Publisher


def read_robot(step: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Your joints, their targets and an RGB picture go here. It also keeps the pace, as a camera's read would."""
    time.sleep(1 / 30)
    joints, targets = np.sin(np.array([[step, 2 * step], [step + 1, 2 * step + 2]]) / 30)
    return joints, targets, np.full((120, 160, 3), step % 256, np.uint8)


with Publisher("tcp://127.0.0.1:5590", fps=30) as publisher:
    for step in range(30 * 3600):
        joints, targets, picture = read_robot(step)
        publisher.send({"observation.state": joints, "action": targets, "front": picture})
