"""Checks that a commit can move its staged files into a folder."""

from __future__ import annotations

import errno
import os
from pathlib import Path

from recorder.errors import DatasetError
from recorder.writers.workspace.workspace import Workspace

_LONGEST_NAME_BYTES = 255


def require_writable(workspace: Workspace, folder: Path) -> None:
    """The folder need not exist yet. This check writes nothing."""
    existing, names = workspace.root, folder.relative_to(workspace.root).parts
    for name in names:
        if len(os.fsencode(name)) > _LONGEST_NAME_BYTES:
            raise DatasetError(f"{name!r} is too long for a folder's name. Shorten it.")
    for name in names:
        if not os.path.lexists(existing / name):
            break
        existing /= name
        if not existing.is_dir():
            raise DatasetError(f"{existing} is a file or a broken link, where a folder must be. Move it away.")
        if not existing.resolve().is_relative_to(workspace.root) or _on_another_mount(existing, workspace.folder):
            raise DatasetError(
                f"{existing} leads outside the dataset, by a link or a mount. Put a copy of that folder there. "
                "To use another disk, move the whole dataset to it."
            )
    if not os.access(existing, os.R_OK | os.W_OK | os.X_OK):
        raise DatasetError(f"You may not write to {existing}. Change its permissions, or use another folder.")


def _on_another_mount(folder: Path, stage: Path) -> bool:
    """Two mounts of one disk share `st_dev`. But Linux refuses a rename between them, even of an absent file."""
    try:
        (stage / ".absent").rename(folder / ".absent")
    except OSError as error:
        if error.errno == errno.EXDEV:
            return True
    return folder.stat().st_dev != stage.stat().st_dev
