"""A small dataset with every kind of column, whose values tell their row and their place."""

import numpy as np

from recorder.dataset.check.run import check

from .reading import read_json
from .writing import CAMERA, FEATURES, create, frame

STATE, WRIST, GRIP, NOTE = "observation.state", "observation.images.wrist", "observation.grip", "note"
NAMES = ["left_shoulder", "left_elbow", "left_gripper", "right_shoulder", "right_elbow"]
VECTOR = {"dtype": "float32", "shape": (5,), "names": NAMES}
COLUMNS = {
    CAMERA: FEATURES[CAMERA],
    WRIST: FEATURES[CAMERA],
    STATE: VECTOR,
    "action": VECTOR,
    GRIP: {"dtype": "int64", "shape": (1,)},
    NOTE: {"dtype": "string", "shape": (1,)},
}
SLICES = {"left": {"start": 0, "end": 3, "rotation_type": "axis_angle"}, "right": {"start": 3, "end": 5}}
MODALITY = {
    "state": SLICES,
    "action": SLICES,
    "video": {"front": {"original_key": CAMERA}, "wrist": {"original_key": WRIST}},
    "annotation": {"human.task_description": {"original_key": "task_index"}},
}


def row(number, features=COLUMNS):
    """Place p of the state holds `10 * number + p`, and the action is its negative. The wrist shows `number + 500`."""
    values = frame(number, features)
    for key, feature in features.items():
        if feature["shape"][0] > 1 and len(feature["shape"]) == 1:
            vector = 10 * number + np.arange(feature["shape"][0])
            values[key] = (-vector if key == "action" else vector).astype(feature["dtype"])
    return values | ({WRIST: frame(number + 500, features)[WRIST]} if WRIST in features else {})


def recorded(root, *takes, features=COLUMNS, **options):
    """Each take is a range of numbers."""
    with create(root, features, **options) as writer:
        for numbers in takes or (range(4), range(10, 15)):
            for number in numbers:
                writer.add_frame(row(number, features))
            writer.save_episode()
    return root


def slices(root, section="state"):
    entries = read_json(root / "meta/modality.json")[section]
    return {name: (entry["start"], entry["end"]) for name, entry in entries.items()}


def complaints(root):
    """What `check` finds, but for what it thinks of the takes' motion and pictures."""
    found = check(root).findings
    return [f"{f.code}: {f.message}" for f in found if f.level == "fault" or f.code != "take"]
