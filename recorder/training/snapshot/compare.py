"""Compares two snapshots."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from recorder.meta.format.arrays import Array
from recorder.training.snapshot.snapshot import PARTS, Snapshot

_SHOWN = 5


def compare(old: Snapshot, new: Snapshot, tolerance: float) -> tuple[list[str], list[str]]:
    """Returns notes on changed settings and versions, and the differences that fail the comparison.

    A number has moved if it is further from the old one than tolerance * (1 + |old|).
    """
    notes = _differing("Settings", old.facts.settings, new.facts.settings)
    notes += _differing("Versions", old.facts.versions, new.facts.versions)
    was, now = old.facts.dataset, new.facts.dataset
    changed = [f"{name} {_change_label(name, was, now)}" for name in was | now if was.get(name) != now.get(name)]
    moved = _listed("The dataset changed:", changed)
    for part in PARTS:
        before, after = old.results[part], new.results[part]
        moves = {name: _move(name, before, after) for name in before | after}
        worst = sorted((name for name in moves if moves[name][0] > tolerance), key=lambda name: (-moves[name][0], name))
        moved += _listed(f"{part}: {len(worst)} of {len(moves)} moved:", [f"{n} {moves[n][1]}" for n in worst])
    return notes, moved


def _move(name: str, before: Mapping[str, Array], after: Mapping[str, Array]) -> tuple[float, str]:
    """Returns the largest relative change in one array, and a description of that change."""
    if name not in before or name not in after:
        return np.inf, _change_label(name, before, after)
    old, new = before[name].astype(np.float64), after[name].astype(np.float64)
    if old.shape != new.shape:
        return np.inf, f"had shape {list(old.shape)}, now {list(new.shape)}"
    distances = np.nan_to_num(np.abs(new - old) / (1 + np.abs(old)), nan=np.inf)
    at = np.unravel_index(distances.argmax(), old.shape)
    place = f"at {[int(index) for index in at]} " if at else ""
    return float(distances[at]), f"{place}was {old[at]:.9g}, now {new[at]:.9g}"


def _change_label(name: str, before: Mapping[str, Any], after: Mapping[str, Any]) -> str:
    return "(new)" if name not in before else "(gone)" if name not in after else "(different)"


def _differing(what: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """Compares as JSON, in which a saved tuple has become a list."""
    pairs = {name: (json.dumps(old.get(name)), json.dumps(new.get(name))) for name in {**old, **new}}
    return _listed(f"{what} differ:", [f"{name} was {a}, now {b}" for name, (a, b) in pairs.items() if a != b])


def _listed(heading: str, items: list[str]) -> list[str]:
    rest = [f"and {len(items) - _SHOWN} more"] if len(items) > _SHOWN else []
    return [heading, *(f"  {item}" for item in (*items[:_SHOWN], *rest))] if items else []
