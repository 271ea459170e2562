"""Selects the state and action values that show the robot's motion, and puts them on one scale."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from recorder.annotate.motion.unnamed_hands import find_hands
from recorder.dataset.compose.features import stored_features
from recorder.dataset.quality.groups import groups_of, words
from recorder.dataset.quality.measure import SPIKY, fill_non_finite
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.errors import DatasetError
from recorder.meta.format.arrays import Array
from recorder.meta.format.modality import DEFAULT_COLUMN, section_of
from recorder.meta.format.schema import stale_columns

_GRIP_WORDS = {"grip", "gripper", "grippers", "hand", "hands", "finger", "fingers", "thumb", "jaw", "claw"}
_AXES = {"x", "y", "z", "rx", "ry", "rz", "qx", "qy", "qz", "qw", "roll", "pitch", "yaw"}
_FINGERS = {"finger", "fingers", "thumb", "index", "middle", "ring", "little", "pinky"}
_MAX_COLUMN_WIDTH = 256  # a wider column is an embedding or a scan, not joints
_SMOOTH_S = 0.15
_ABOVE_NOISE = 5
_GRIP_WEIGHT = 0.6  # relative to the rest of the body


class JointColumns:
    """Reads the joint values of the state and the action as one matrix."""

    def __init__(self, dataset: Dataset) -> None:
        features = stored_features(dataset, lambda _: None)
        features = {key: feature for key, feature in features.items() if key in dataset.features}
        features = {key: f for key, f in features.items() if len(f.shape) == 1 or key in DEFAULT_COLUMN.values()}
        self.groups = groups_of(features, dataset.modality)
        found: dict[tuple[str, int], tuple[bool, str, str]] = {}
        for name, (column, indices, _) in self.groups.items():
            feature, section = features[column], section_of(column) or name.partition(".")[0]
            width = int(np.prod(feature.shape))
            names = feature.flat_names() or []
            for index in indices if width <= _MAX_COLUMN_WIDTH else ():
                label = f"{name} {names[index] if len(names) == width else ''}"
                side = " ".join(sorted({"left", "right"} & {*words(label)}))
                hand = f"{section} {side}" if _is_grip({*words(label)}) else ""
                is_main = column == DEFAULT_COLUMN[section] or DEFAULT_COLUMN[section] not in features
                if section == "action" or ((is_main or hand) and not SPIKY.search(label)):
                    found[column, index] = section == "state", hand, side
        if not found:
            raise DatasetError(
                f"{dataset.root} has no state or action to compute progress from. "
                "Use --reward-model-path to score its images."
            )
        self._indices = {column: [at for key, at in found if key == column] for column, _ in found}
        kinds = [found[column, index] for column, indices in self._indices.items() for index in indices]
        self.columns = list(dict.fromkeys(group.column for group in self.groups.values()))
        self.columns += stale_columns(dataset.features).values()  # the catch-up after stale rows is not a jump
        # For each value: whether it is state, its hand or "" for the rest of the body, and "left", "right" or "".
        self.is_state, self.hand, self.side = map(np.array, zip(*kinds, strict=True))
        self.fps = dataset.fps

    def read(self, episode: Episode) -> dict[str, Array]:
        return episode.columns(self.columns)

    def values(self, columns: dict[str, Array]) -> Array:
        chosen = [columns[key].reshape(len(columns[key]), -1)[:, indices] for key, indices in self._indices.items()]
        return fill_non_finite(np.hstack(chosen).astype(np.float64))


def _is_grip(label: set[str]) -> bool:
    """For example, `hand_thumb_yaw` closes the hand, but `hand_x` is the hand's position."""
    return bool(label & _GRIP_WORDS and (label & _FINGERS or not label & _AXES))


def smoothed(values: Array, fps: float) -> Array:
    rows = int(_SMOOTH_S * fps) | 1
    return cv2.blur(np.ascontiguousarray(values), (1, rows), borderType=cv2.BORDER_REPLICATE) if values.size else values


def velocity(values: Array) -> Array:
    """In units per row."""
    return np.asarray(np.gradient(values, axis=0)) if len(values) > 1 else np.zeros_like(values)


class GraspingLimb(NamedTuple):
    """Indices in the pose."""

    hand: Array
    arm: Array  # what moves that hand: all of the body but the other side


@dataclass(frozen=True)
class PoseScale:
    """Scales joint values to a pose vector, in which the body's whole range has length 1 in any units."""

    units: Array  # each value's usual range, or infinity if the value is only noise
    used: Array  # indices of the values that form the pose
    weights: Array
    is_gripper: Array  # for each value of the pose
    limbs: list[GraspingLimb]

    def pose(self, smooth: Array) -> Array:
        return np.asarray(smooth[:, self.used] * self.weights)


def fit_scale(joints: JointColumns, takes: Sequence[Array]) -> PoseScale:
    smooth = [smoothed(values, joints.fps) for values in takes]
    ranges = np.quantile([np.ptp(values, axis=0) for values in smooth], 0.75, axis=0)
    noise = [np.median(np.abs(np.diff(values, 2, axis=0)), axis=0) for values in takes if len(values) > 2]
    rounding = 1e-6 * np.median([np.abs(values).max(axis=0) for values in takes], axis=0)
    usual_noise = np.median(noise, axis=0) if noise else 0
    moves = (ranges > _ABOVE_NOISE * usual_noise) & (ranges > rounding)
    units, named = np.full(len(ranges), np.inf), joints.hand != ""
    for kind in (moves & (joints.is_state == state) & (named == grip) for state in (0, 1) for grip in (0, 1)):
        if kind.any():  # the lower limit keeps an arm that only sways from counting as much as the working arm
            units[kind] = np.maximum(ranges[kind], np.quantile(ranges[kind], 0.75) / 2)
    body, is_gripper = (_prefer_state(kind, joints.is_state) for kind in (moves & ~named, moves & named))
    hand = joints.hand
    if not named.any() and body.sum() > 2:
        moving, hand = np.flatnonzero(body), np.zeros(len(hand), int)
        alike = np.flatnonzero(joints.is_state == joints.is_state[moving[0]])
        speeds = np.concatenate([velocity(values[:, body] / units[body]) for values in smooth])
        for number, found in enumerate(find_hands(speeds, np.searchsorted(alike, moving), len(alike)), 1):
            hand[moving[found]] = number
        body, is_gripper = body & (hand == 0), hand > 0
    weights = np.zeros(len(ranges))
    for kind, weight in ((body, 1), (is_gripper, _GRIP_WEIGHT)):
        weights[kind] = weight / units[kind] / np.linalg.norm(ranges[kind] / units[kind])
    used = np.flatnonzero(body | is_gripper)
    limbs = []
    for own in (is_gripper & (hand == each) for each in dict.fromkeys(hand[is_gripper])):
        side = joints.side[own][0]
        arm = body & np.isin(joints.side, [side, ""]) if side else body
        limbs.append(GraspingLimb(np.flatnonzero(own[used]), np.flatnonzero(arm[used])))
    return PoseScale(units, used, weights[used], is_gripper[used], limbs)


def _prefer_state(kind: Array, is_state: Array) -> Array:
    return np.array(kind & is_state if (kind & is_state).any() else kind)
