"""Saves snapshots and the starter profile, each under a name that was free."""

from __future__ import annotations

import io
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

import cv2
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from recorder.probe.topics import HeardCamera

_HEADING = """\
# Written by `recorder probe`, and records as it is. Before you collect a dataset, check:
# - each camera's `colors` (normal or swapped), against its snapshot;
# - which parts are state and which are action, which was guessed from their names. Drop those that you do not need;
# - `fps`. And give each part `names` in place of `size`, if you know them.
# docs/profiles.md describes every field.
"""


def save_snapshots(cameras: Mapping[str, HeardCamera], folder: Path) -> list[str]:
    """Returns a line about each."""
    lines = []
    for name, camera in cameras.items():
        if camera.latest is None:
            continue
        try:
            bgr = cv2.cvtColor(camera.latest.rgb(), cv2.COLOR_RGB2BGR)
        except ValueError:
            lines.append(f"{name}: its picture is damaged, and would not decode.")
        else:
            lines.append(str(_create(folder, name, ".png", cv2.imencode(".png", bgr)[1].tobytes())))
    return lines


def save_profile(profile: dict[str, Any], folder: Path) -> Path:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 10**6
    yaml.dump(_styled(profile), text)
    return _create(folder, "rig", ".yaml", (_HEADING + text.getvalue()).encode())


def _styled(value: Any) -> Any:
    """With each camera and part on one line."""
    if not isinstance(value, dict):
        return value
    entries = CommentedMap({key: _styled(child) for key, child in value.items()})
    if isinstance(value.get("source"), str):
        entries.fa.set_flow_style()
    return entries


def _create(folder: Path, stem: str, suffix: str, content: bytes) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    numbers = count(2)
    path = folder / f"{stem}{suffix}"
    while True:
        try:
            with path.open("xb") as file:
                file.write(content)
            return path
        except FileExistsError:
            path = folder / f"{stem}-{next(numbers)}{suffix}"
