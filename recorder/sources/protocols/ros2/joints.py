"""Finds the joints' names for a list of values in a message."""

from __future__ import annotations

from typing import Any

from recorder.sources.fields import Fields, find

STATE_FIELDS = ("position", "velocity", "effort", "acceleration")  # beside `name`, as in JointState
POINT_FIELDS = ("positions", "velocities", "accelerations", "effort")  # below `joint_names`, as in JointTrajectory


def joint_names(fields: Fields, path: str) -> list[str] | None:
    """None if the values at `path` are not one for each joint, or the publisher has left the names out."""
    *steps, last = path.split(".")
    for depth in range(len(steps), -1, -1):
        holder = find(fields, ".".join(steps[:depth])) if depth else fields
        if isinstance(holder, dict):
            if last in STATE_FIELDS and depth == len(steps) and _are_names(holder.get("name")):
                return list(holder["name"])
            if last in (*POINT_FIELDS, *STATE_FIELDS) and _are_names(holder.get("joint_names")):
                return list(holder["joint_names"])
    return None


def _are_names(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], str)
