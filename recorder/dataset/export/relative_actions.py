"""Finds actions whose meaning depends on the time between rows."""

from __future__ import annotations

import re

import numpy as np

from recorder.dataset.read.dataset import Dataset, Episode
from recorder.meta.format.arrays import Array
from recorder.meta.format.modality import DEFAULT_COLUMN

_STATE = DEFAULT_COLUMN["state"]
_STEP_WORD = re.compile(r"delta|increment|(?<![a-z])(rel|relative|d[xyz])(?![a-z])", re.IGNORECASE)
_SPEED_WORD = re.compile(r"vel|speed|twist|torque|effort", re.IGNORECASE)
_EPISODES, _FEWEST_ROWS = 8, 50
_FOLLOWS = 0.8  # a correlation


def why_relative(dataset: Dataset, key: str) -> str | None:
    """Why that action seems to be a step from the present state. A velocity can look the same."""
    feature = dataset.features.get(key)
    if feature is None:
        return None
    for name, part in dataset.modality.action.items() if dataset.modality else ():
        if (part.original_key or DEFAULT_COLUMN["action"]) == key and getattr(part, "absolute", True) is False:
            return f"modality.json says that {name} is not absolute"
    names = feature.flat_names() or []
    if named := next(filter(_STEP_WORD.search, [key, *names]), None):
        return f"it has the name {named!r}"
    if _has_vectors(dataset, key) and not _SPEED_WORD.search(key):
        for place in _following_changes(dataset, key):
            if not (names and _SPEED_WORD.search(names[place])):
                return f"{names[place] if names else f'value {place}'} follows the state's changes, and not the state"
    return None


def is_next_state(episode: Episode, key: str) -> bool:
    """Whether most of the action's moving values are exactly a value of the next row's state."""
    if not _has_vectors(episode.dataset, key) or len(episode) < 3:
        return False
    action, state = (each.astype(np.float32) for each in _vectors(episode, key))
    later = {values.tobytes() for values in state[1:].T}
    moving = [values.tobytes() for values in action[:-1].T if (values != values[0]).any()]
    return 2 * sum(values in later for values in moving) > len(moving)


def _has_vectors(dataset: Dataset, key: str) -> bool:
    features = [dataset.features.get(name) for name in (key, _STATE)]
    return all(feature and feature.is_numeric and len(feature.shape) <= 1 for feature in features)


def _vectors(episode: Episode, key: str) -> list[Array]:
    return [values.reshape(len(episode), -1) for values in episode.columns([key, _STATE]).values()]


def _following_changes(dataset: Dataset, key: str) -> list[int]:
    sample = [_vectors(episode, key) for episode in dataset.episodes[:: -(-len(dataset) // _EPISODES) or 1]]
    if sum(len(action) - 1 for action, _ in sample) < _FEWEST_ROWS:
        return []
    action, state = (np.concatenate([each[n][:-1] for each in sample]) for n in range(2))
    change = np.concatenate([np.diff(states.astype(np.float64), axis=0) for _, states in sample])
    with_change, with_state = (np.abs(_standardised(action).T @ _standardised(each)).max(1) for each in (change, state))
    return [int(place) for place in np.flatnonzero((with_change > _FOLLOWS) & (with_change > with_state + 0.2))]


def _standardised(values: Array) -> Array:
    """Each column has mean 0 and length 1, or is 0 throughout if it is constant."""
    values = np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)
    centred = values - values.mean(axis=0)
    return np.asarray(centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-9))
