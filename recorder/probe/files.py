"""Saves the camera snapshots and the starter profile. Never overwrites a file."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import cv2

from recorder.meta.profile.text import profile_text
from recorder.probe.values import ProbedCamera

_HEADING = """\
# Written by `recorder probe`. Before you collect a dataset, check the guesses that it marked with ?, above all
# each camera's `colors` and which parts are the action. Delete what you do not need.
# docs/reference/profile.md describes every field.
"""


def save_snapshots(cameras: Mapping[str, ProbedCamera], folder: Path) -> list[str]:
    """Returns one line per camera: the snapshot's path, or why there is none."""
    lines = []
    for name, camera in cameras.items():
        if camera.latest is None:
            continue
        try:
            bgr = cv2.cvtColor(camera.latest.rgb(), cv2.COLOR_RGB2BGR)
        except ValueError:
            lines.append(f"{name}: the image is damaged, and cannot be decoded.")
        else:
            lines.append(str(_create(folder, name, ".png", cv2.imencode(".png", bgr)[1].tobytes())))
    return lines


def save_profile(profile: dict[str, Any], folder: Path) -> Path:
    return _create(folder, "rig", ".yaml", (_HEADING + profile_text(profile)).encode())


def _create(folder: Path, stem: str, suffix: str, content: bytes) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path, numbers = folder / f"{stem}{suffix}", count(2)
    while True:
        with suppress(FileExistsError), path.open("xb") as file:
            file.write(content)
            return path
        path = folder / f"{stem}-{next(numbers)}{suffix}"
