"""robomimic's HDF5 files, also as LIBERO, MimicGen, RoboCasa and Isaac Lab write them: many demonstrations in each."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from recorder.errors import InputError, RecorderError
from recorder.sources.discovery import StatedPart
from recorder.sources.recordings.rows.base import as_rate, as_task, entry
from recorder.sources.recordings.rows.hdf5 import Hdf5Facts, Hdf5Recording, as_outcome
from recorder.sources.recordings.rows.hdf5_arrays import RowArray
from recorder.sources.recordings.rows.hdf5_file import attribute, is_group, is_hdf5, json_attribute, member, open_hdf5
from recorder.sources.recordings.search import natural_order

_OBS = "obs/"
# What robomimic's and LIBERO's own policies read, in their order.
_STATE = re.compile(r"obs/(robot\d+_)?(left_|right_)?(?:(eef?_pos)|(eef_quat|ee_ori)|(gripper_(?:q?pos|states)))")
_JOINTS = re.compile(r"obs/((robot\d+_)?joint_pos|joint_states)")
_XYZ = ["x", "y", "z"]


class RobomimicFile(Hdf5Recording):
    LEADING = ("actions", "states")
    IGNORED = ("next_obs", "initial_state")
    USUAL_RATE = "robosuite and LIBERO record at 20."

    @classmethod
    def claims(cls, path: Path) -> bool:
        if is_hdf5(path):
            with suppress(RecorderError, OSError), open_hdf5(path) as root:
                return is_group(member(root, "data"))
        return False

    @classmethod
    def parts(cls, path: Path) -> list[str]:
        """An empty name stands for whatever could not be listed, so that it is reported."""
        names: list[bytes] = []
        try:
            with open_hdf5(path) as root:
                data = member(root, "data")  # it closes once nothing refers to it
                data.id.links.iterate(names.append)
        except InputError:
            names.append(b"")
        found = (name.decode(errors="replace") for name in names or [b""])
        return sorted(found, key=lambda name: natural_order(Path(name)))

    def group(self, root: Any) -> Any:
        if not self.part:
            raise InputError(f"The list of demonstrations in {self.path} is empty or damaged. Check its source.")
        if not is_group(demo := member(root, f"data/{self.part}")):
            raise InputError(f"data/{self.part} in {self.path} is a link or an array, not a demonstration.")
        return demo

    def facts(self, root: Any, arrays: Mapping[str, RowArray]) -> Hdf5Facts:
        data, demo = member(root, "data"), self.group(root)
        settings, problem = _settings(data), json_attribute(data, "problem_info")
        instruction = entry(problem, "language_instruction")
        tasks = (
            entry(json_attribute(demo, "ep_meta"), "lang"),
            "".join(map(str, instruction)) if isinstance(instruction, list) else instruction,
            entry(settings, "lang"),
            entry(settings, "env_name"),
        )
        # LIBERO stores OpenGL's buffers as they are: bottom row first, and depth from 0 to 1. robomimic converts both.
        convention = attribute(data, "macros_image_convention")
        is_libero = bool(convention) or {"obs/agentview_rgb", "obs/ee_states"} <= arrays.keys()
        return Hdf5Facts(
            rate_hz=as_rate(entry(settings, "env_kwargs", "control_freq")) or _isaac_rate(entry(settings, "sim_args")),
            task=next(filter(None, map(as_task, tasks)), None),
            succeeded=as_outcome(attribute(demo, "success")),
            is_simulated=is_libero or "sim_args" in settings or "model_file" in demo.attrs,
            is_upside_down=is_libero and convention != "opencv",
            has_depth_in_metres=not is_libero,
        )

    def layout(self, root: Any, arrays: Mapping[str, RowArray]) -> list[StatedPart]:
        shapes = {path: array.shape for path, array in arrays.items() if array.kind == "numbers"}
        parts = [*_state(shapes), *_action(shapes, entry(_settings(member(root, "data")), "env_kwargs"))]
        used = {part.path for part in parts}
        joints = (path for path in shapes if _JOINTS.fullmatch(path) and path not in used)
        parts += [StatedPart("observation.joints", path.removeprefix(_OBS), path) for path in joints]
        # LeRobot's policies read this feature if it exists, and one that has cameras must not see the objects' poses.
        if "obs/object" in shapes.keys() - used and len(shapes) == len(arrays):
            parts.append(StatedPart("observation.environment_state", "object", "obs/object"))
        if shapes.get("rewards") == ():
            parts.append(StatedPart("next.reward", "reward", "rewards"))
        if shapes.get("dones") == ():
            parts.append(StatedPart("next.done", "done", "dones", dtype="bool"))
        return parts


def _settings(data: Any) -> dict[str, Any]:
    """robosuite's own recordings have only the arguments, as `env_info`."""
    if isinstance(settings := json_attribute(data, "env_args"), dict):
        return settings
    return {"env_name": attribute(data, "env"), "env_kwargs": json_attribute(data, "env_info")}


def _isaac_rate(simulation: Any) -> float | None:
    try:
        return as_rate(1 / (float(entry(simulation, "dt")) * float(entry(simulation, "decimation"))))
    except (TypeError, ValueError, ArithmeticError):
        return None


def _state(shapes: Mapping[str, tuple[int, ...]]) -> Iterator[StatedPart]:
    feature = "observation.state"
    known = [match for path, shape in shapes.items() if len(shape) == 1 and (match := _STATE.fullmatch(path))]
    observed = [path for path, shape in shapes.items() if path.startswith(_OBS) and len(shape) <= 1]
    if any(match[3] for match in known):
        for match in sorted(known, key=lambda match: (match[1] or "", match[2] or "", match.lastindex)):
            name, size = match[0].removeprefix(_OBS), shapes[match[0]][0]
            axes = _XYZ if size == 3 and not match[5] else [*_XYZ, "w"] if size == 4 and match[1] and match[4] else []
            yield StatedPart(feature, name, match[0], [f"{name}_{axis}" for axis in axes] or None)
    elif observed:
        guess = "no name is robomimic's own, so all observations are joined"
        yield from (StatedPart(feature, path.removeprefix(_OBS), path, guess=guess) for path in observed)
    elif "states" in shapes:
        yield StatedPart(feature, "simulator", "states", guess="the simulator's state, as there are no observations")


def _action(shapes: Mapping[str, tuple[int, ...]], arguments: Any) -> Iterator[StatedPart]:
    controller = entry(arguments, "controller_configs")
    kinds = entry(controller, "type"), entry(controller, "body_parts", "right", "type")  # robosuite 1.4 and 1.5
    if shapes.get("actions") == (7,) and "OSC_POSE" in kinds:
        yield StatedPart("action", "eef", "actions", [*_XYZ, "rx", "ry", "rz"], range(6))
        yield StatedPart("action", "gripper", "actions", ["gripper"], range(6, 7))
    elif "actions" in shapes:
        yield StatedPart("action", "action", "actions")
