"""ALOHA's HDF5 files, as ACT, Mobile ALOHA and their forks write them: one episode in each."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from recorder.errors import InputError
from recorder.sources.discovery import StatedPart
from recorder.sources.recordings.base import OUTCOME_KEYS, TASK_KEYS
from recorder.sources.recordings.rows.base import as_rate, as_task
from recorder.sources.recordings.rows.hdf5 import Hdf5Facts, Hdf5Recording, as_outcome
from recorder.sources.recordings.rows.hdf5_arrays import RowArray
from recorder.sources.recordings.rows.hdf5_file import attribute, first_text, is_group, is_hdf5, member

_JOINTS = ("waist", "shoulder", "elbow", "forearm_roll", "wrist_angle", "wrist_rotate")
_ARM_SIZE = len(_JOINTS) + 1
_STATE, _BASE = "observations/qpos", "base_action"
_FEATURES = {
    _STATE: "observation.state",
    "action": "action",
    "observations/qvel": "observation.velocity",
    "observations/effort": "observation.effort",
}
_RATE_NAMES = ("fps", "frame_rate", "frequency", "control_freq")
_TASK_NAMES = (*TASK_KEYS, "language_raw")


class AlohaFile(Hdf5Recording):
    LEADING = ("action", _STATE)
    IGNORED = ("compress_len", *_TASK_NAMES)  # each JPEG's end shows its length
    USUAL_RATE = "ALOHA, Mobile ALOHA and ACT record at 50. Many forks record at 25 or 30."

    @classmethod
    def claims(cls, path: Path) -> bool:
        """It comes last among the readers of HDF5, and says what is wrong with a file that none can read."""
        return is_hdf5(path)

    def group(self, root: Any) -> Any:
        if not is_group(member(root, "observations")):
            raise InputError(
                f"{self.path} has neither ALOHA's `observations` nor robomimic's `data`. "
                "Leave it out, or add a reader for it: see CONTRIBUTING.md."
            )
        return root

    def facts(self, root: Any, arrays: Mapping[str, RowArray]) -> Hdf5Facts:
        # ALOHA hands RGB to OpenCV, which expects BGR, and pads the JPEGs. So do RDT and RoboTwin, as strings.
        padded = {path for path, array in arrays.items() if array.shape or array.dtype.kind == "S"}
        return Hdf5Facts(
            rate_hz=as_rate(attribute(root, *_RATE_NAMES)),
            task=as_task(attribute(root, *_TASK_NAMES)) or as_task(first_text(root, *_TASK_NAMES)),
            succeeded=as_outcome(attribute(root, *OUTCOME_KEYS)),
            is_simulated=attribute(root, "sim") is True,
            knows_colors=False,
            swapped=padded,
        )

    def layout(self, root: Any, arrays: Mapping[str, RowArray]) -> list[StatedPart]:
        shapes = {path: array.shape for path, array in arrays.items() if array.kind == "numbers"}
        has_two_arms = shapes.get(_STATE) == (2 * _ARM_SIZE,)
        parts: list[StatedPart] = []
        for path, feature in _FEATURES.items():
            if has_two_arms and shapes.get(path) == shapes[_STATE]:
                parts += _two_arms(feature, path)
            elif path in shapes:
                parts.append(StatedPart(feature, "joints", path))
            else:  # a group, with an array for each arm
                inner = (each for each in shapes if each.startswith(f"{path}/"))
                parts += [StatedPart(feature, each[len(path) + 1 :], each) for each in inner]
        if _BASE in shapes:
            names = ["base_linear_velocity", "base_angular_velocity"] if shapes[_BASE] == (2,) else None
            parts.append(StatedPart("action.base", "base", _BASE, names))
        return parts


def _two_arms(feature: str, path: str) -> Iterator[StatedPart]:
    for start, side in ((0, "left"), (_ARM_SIZE, "right")):
        end, names = start + len(_JOINTS), [f"{side}_{joint}" for joint in _JOINTS]
        guess = "14 values, so named as on ALOHA" if path == _STATE and not start else ""
        yield StatedPart(feature, f"{side}_arm", path, names, range(start, end), guess=guess)
        yield StatedPart(feature, f"{side}_gripper", path, [f"{side}_gripper"], range(end, end + 1))
