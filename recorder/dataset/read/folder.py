"""Guards for a dataset's folder, which may be untrusted, or in the middle of a commit."""

from __future__ import annotations

import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from filelock import Timeout

from recorder.errors import BusyError, DatasetError
from recorder.meta.format.info import DISCARDED, INFO
from recorder.writers.workspace.plan import finish_plan
from recorder.writers.workspace.workspace import Workspace

Stamp = tuple[int, int, int] | None


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._folders_inside: set[str] = set()

    def file(self, relative: Path) -> Path:
        """Returns a file's full path. Raises if a link leads outside the dataset, except to the Hub's cache."""
        path = self.root / relative
        self._require_folder_inside(relative)
        with suppress(OSError):  # the code that opens the file reports this error
            if not stat.S_ISREG(path.lstat().st_mode):
                self._require_inside(path)
                if path.exists() and not path.is_file():  # opening a pipe would wait for ever
                    raise DatasetError(f"{path} is not a plain file. Put the file that belongs there in its place.")
        return path

    def is_plain_file(self, relative: Path) -> bool:
        """A quick test. If it says False, `file` decides."""
        try:
            is_inside = str(relative).rpartition(os.sep)[0] in self._folders_inside
            return is_inside and stat.S_ISREG(os.lstat(f"{self.root}/{relative}").st_mode)
        except OSError:
            return False

    def small_file(self, relative: Path, expected: Stamp, most_bytes: int) -> bytes | None:
        """Returns a file's content, with few system calls. None for a link, or a file that is larger or has changed."""
        self._require_folder_inside(relative)
        if expected is None or expected[1] > most_bytes:
            return None
        with suppress(OSError):
            descriptor = os.open(f"{self.root}/{relative}", os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
            try:
                content = os.pread(descriptor, expected[1], 0)
                return content if _stamp_of(os.fstat(descriptor)) == expected else None
            finally:
                os.close(descriptor)
        return None

    def _require_folder_inside(self, relative: Path) -> None:
        if (folder := str(relative).rpartition(os.sep)[0]) not in self._folders_inside:
            self._require_inside(self.root / folder)
            self._folders_inside.add(folder)

    def _require_inside(self, path: Path) -> None:
        real = Path(os.path.realpath(path))
        in_cache = next((above.parent for above in self.root.parents if above.name == "snapshots"), None)
        if not real.is_relative_to(self.root) and not (in_cache and real.is_relative_to(in_cache / "blobs")):
            raise DatasetError(f"{path} is a link that leads outside the dataset. Put a copy of it there.")


def holds_discards(root: Path) -> bool:
    return root.name == DISCARDED.name and (root.parent / INFO).exists()


def stamp(path: str | Path) -> Stamp:
    """Returns a value that changes when the file is replaced or modified."""
    try:
        return _stamp_of(os.stat(path))  # noqa: PTH116
    except OSError:
        return None


def _stamp_of(status: os.stat_result) -> Stamp:
    return status.st_ino, status.st_size, status.st_mtime_ns


def settle(workspace: Workspace) -> None:
    """Finishes a commit that a crash interrupted, or waits for a running commit to finish."""
    for _ in range(600):
        if not workspace.plan.exists():
            return
        workspace.require_no_links()
        try:
            with suppress(Timeout), workspace.writer_lock().acquire(timeout=0.05):
                finish_plan(workspace)
        except OSError as error:
            if not workspace.plan.exists():  # the writer finished, and removed the lock's folder
                return
            raise DatasetError(
                f"A change to {workspace.root} was interrupted, and cannot be finished ({error.strerror}). "
                "Run `recorder recover` on it, as a user who may write there."
            ) from None
    raise BusyError(f"{workspace.root} is being changed by another command. Try again when that has finished.")


def is_pattern_to_lerobot(root: Path) -> bool:
    """Returns whether LeRobot would misread the path: its `datasets` library expands wildcards and chained URLs."""
    return re.search(r"\[.+\]|::", str(root)) is not None
