"""Episodes for the Python writer, whose rows show their number as the test robot's do."""

import numpy as np

from .pictures import SIZE, numbered

TASK = "stack the blocks"
CAMERA = "observation.images.front"
JOINTS = {"dtype": "float32", "shape": (3,), "names": ["tick", "half", "gripper"]}
FEATURES = {
    CAMERA: {"dtype": "video", "shape": (SIZE[1], SIZE[0], 3), "names": ["height", "width", "channels"]},
    "observation.state": JOINTS,
    "action": JOINTS,
}


def frame(number, features=FEATURES):
    """Image n goes with a first joint of 4 n, and the action is the state negated."""
    values = {}
    for key, feature in features.items():
        shape, dtype = feature["shape"], feature["dtype"]
        if dtype in ("video", "image"):
            values[key] = numbered(number, (shape[1], shape[0]))
        elif dtype == "string":
            values[key] = f"né {number}"
        else:
            values[key] = np.full(shape, -4 * number if key == "action" else 4 * number).astype(dtype)
    return values


def create(root, features=FEATURES, fps=30, task=TASK, **options):
    from recorder import DatasetWriter

    return DatasetWriter.create(root, fps=fps, features=features, task=task, **options)


def add(writer, numbers, features=FEATURES, **extra):
    for number in numbers:
        writer.add_frame(frame(number, features) | extra)


def write(root, *episodes, features=FEATURES, **options):
    """Each episode is a range of numbers."""
    with create(root, features, **options) as writer:
        for numbers in episodes:
            add(writer, numbers, features)
            writer.save_episode()
