"""Which of a dataset's values tell how the robot moves, and a scale on which they can be compared."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from recorder.dataset.compose.features import real_features
from recorder.dataset.quality.groups import groups_of, words
from recorder.dataset.quality.measure import SPIKY, held_finite
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.errors import DatasetError
from recorder.meta.format.arrays import Array
from recorder.meta.format.modality import DEFAULT_COLUMN, section_of
from recorder.meta.format.schema import stale_columns

_GRIP_WORDS = {"grip", "gripper", "grippers", "hand", "hands", "finger", "fingers", "thumb", "jaw", "claw"}
_AXES = {"x", "y", "z", "rx", "ry", "rz", "qx", "qy", "qz", "qw", "roll", "pitch", "yaw"}
_FINGERS = {"finger", "fingers", "thumb", "index", "middle", "ring", "little", "pinky"}
_WIDEST = 256  # a wider column is an embedding or a scan
_SMOOTH_S = 0.15
_ABOVE_NOISE = 5
_GRIP_WEIGHT = 0.6  # against the rest of the body
_ALONE, _OFTEN = 0.95, 0.2  # a value's share of the motion, and the share of its travel for which it has that


class Joints:
    """The numbers of the state and the action, side by side."""

    def __init__(self, dataset: Dataset) -> None:
        features = real_features(dataset, lambda _: None)
        features = {key: feature for key, feature in features.items() if key in dataset.features}
        self.groups = groups_of(features, dataset.modality)
        found: dict[tuple[str, int], tuple[bool, str]] = {}
        for name, (column, places) in self.groups.items():
            feature, section = features[column], section_of(column) or name.partition(".")[0]
            width = int(np.prod(feature.shape))
            names = feature.flat_names() or []
            for place in places if width <= _WIDEST else ():
                said = f"{name} {names[place] if len(names) == width else ''}"
                hand = " ".join([section, *sorted({"left", "right"} & {*words(said)})])
                hand = hand if _is_grip({*words(said)}) else ""
                is_main = column == DEFAULT_COLUMN[section] or DEFAULT_COLUMN[section] not in features
                if section == "action" or ((is_main or hand) and not SPIKY.search(said)):
                    found[column, place] = section == "state", hand
        if not found:
            raise DatasetError(
                f"{dataset.root} has no state or action to tell progress from. --reward-model-path goes by pictures."
            )
        self._places = {column: [at for key, at in found if key == column] for column, _ in found}
        kinds = [found[column, place] for column, places in self._places.items() for place in places]
        self.columns = list(dict.fromkeys(group.column for group in self.groups.values()))
        self.columns += stale_columns(dataset.features).values()  # catching up after those is no jump
        self.is_state = np.array([is_state for is_state, _ in kinds])
        self.hand = np.array([hand for _, hand in kinds])  # empty for the rest of the body
        self.fps = dataset.fps

    def read(self, episode: Episode) -> dict[str, Array]:
        return episode.columns(self.columns)

    def values(self, columns: dict[str, Array]) -> Array:
        chosen = [columns[key].reshape(len(columns[key]), -1)[:, places] for key, places in self._places.items()]
        return held_finite(np.hstack(chosen).astype(np.float64))


def _is_grip(said: set[str]) -> bool:
    """`hand_x` tells where the hand is, and `hand_thumb_yaw` how it closes."""
    return bool(said & _GRIP_WORDS and (said & _FINGERS or not said & _AXES))


def smoothed(values: Array, fps: float) -> Array:
    rows = int(_SMOOTH_S * fps) | 1
    return cv2.blur(np.ascontiguousarray(values), (1, rows), borderType=cv2.BORDER_REPLICATE) if values.size else values


def velocity(values: Array) -> Array:
    """For each row."""
    return np.asarray(np.gradient(values, axis=0)) if len(values) > 1 else np.zeros_like(values)


@dataclass(frozen=True)
class PoseScale:
    """Turns values into a pose, in which the body's whole range has a length of 1, whatever its units."""

    units: Array  # of every value: its usual range, or infinity if it only ever shows noise
    used: Array  # the places of those that make up the pose
    weights: Array
    grips: Array  # whether each value of the pose is of a hand
    hands: list[Array]  # places in the pose

    def pose(self, smooth: Array) -> Array:
        pose: Array = smooth[:, self.used] * self.weights
        return pose


def fit_scale(joints: Joints, takes: Sequence[Array]) -> PoseScale:
    smooth = [smoothed(values, joints.fps) for values in takes]
    ranges = np.quantile([np.ptp(values, axis=0) for values in smooth], 0.75, axis=0)
    bends = [np.median(np.abs(np.diff(values, 2, axis=0)), axis=0) for values in takes if len(values) > 2]
    rounding = 1e-6 * np.median([np.abs(values).max(axis=0) for values in takes], axis=0)
    moves = ranges > np.maximum(_ABOVE_NOISE * np.median(bends or [ranges * 0], axis=0), rounding)
    units, named = np.full(len(ranges), np.inf), joints.hand != ""
    for kind in (moves & (joints.is_state == state) & (named == grip) for state in (0, 1) for grip in (0, 1)):
        if kind.any():  # the floor keeps an arm that merely sways from counting as much as one that works
            units[kind] = np.maximum(ranges[kind], np.quantile(ranges[kind], 0.75) / 2)
    body, grips = (_state_first(kind, joints.is_state) for kind in (moves & ~named, moves & named))
    hand = joints.hand
    if not named.any() and body.sum() > 2:
        grips[body] = _moves_alone([values[:, body] / units[body] for values in smooth])
        body, hand = body & ~grips, np.arange(len(hand))
    weights = np.zeros(len(ranges))
    for kind, weight in ((body, 1), (grips, _GRIP_WEIGHT)):
        weights[kind] = weight / units[kind] / np.linalg.norm(ranges[kind] / units[kind])
    used = np.flatnonzero(body | grips)
    hands = [np.flatnonzero(grips[used] & (hand[used] == each)) for each in dict.fromkeys(hand[grips])]
    return PoseScale(units, used, weights[used], grips[used], hands)


def _state_first(kind: Array, is_state: Array) -> Array:
    return np.array(kind & is_state if (kind & is_state).any() else kind)


def _moves_alone(takes: Sequence[Array]) -> Array:
    """Without names, a gripper is known by working while the rest stands still."""
    steps = np.abs(np.concatenate([velocity(values) for values in takes]))
    alone = steps**2 > _ALONE * (steps**2).sum(axis=1, keepdims=True)
    found: Array = (steps * alone).sum(axis=0) > _OFTEN * steps.sum(axis=0)
    return found if found.sum() <= len(found) / 2 else np.zeros_like(found)
