"""`DIR/.recorder/`: the locks, journals and staged files of whoever is writing a dataset."""

from __future__ import annotations

import fcntl
import os
import shutil
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from recorder.errors import BusyError, DatasetError
from recorder.meta.info import INFO, read_info
from recorder.meta.typed import expanded
from recorder.writers.descriptors import sync_descriptor

LITTER = {".recorder", ".logs", ".DS_Store", "lost+found", "Thumbs.db", "desktop.ini"}


def sync(path: Path) -> None:
    """Makes a file's content, or a folder's list of names, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync_descriptor(descriptor)
    finally:
        os.close(descriptor)


def make_folder(path: Path) -> None:
    """With its parents, durably."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(exist_ok=True)
        sync(path.parent)


class Workspace:
    """Two locks guard a dataset. The command that a person ran holds the claim, and a second one is refused.
    The process that commits holds the writer's lock: a builder that outlives its recorder keeps it until
    it has finished, and the next one waits.
    """

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = expanded(root).resolve()
        if os.fsencode(self.root) != str(self.root).encode(errors="replace"):  # Arrow opens paths only as UTF-8
            raise DatasetError(f"{self.root} is not valid Unicode in this locale. Use a UTF-8 one, or rename it.")
        self.folder = self.root / ".recorder"
        self.journals = self.folder / "journal"
        self.stage = self.folder / "stage"
        self.logs = self.root / ".logs"
        self.plan = self.folder / "plan.json"
        self._owner = self.folder / "owner.txt"

    def journal_files(self) -> list[Path]:
        """In the order in which they were recorded."""
        return sorted(self.journals.glob("*.mcap"))

    def amendment_files(self) -> list[Path]:
        return sorted(self.journals.glob("*.json"))

    def has_unfinished_work(self) -> bool:
        return self.plan.exists() or bool(self.journal_files())

    def writer_lock(self) -> BaseFileLock:
        return FileLock(self.folder / "writer.lock", thread_local=False)

    def holder(self) -> str | None:
        """Who has the claim just now. Asking writes nothing."""
        try:
            self.require_no_links()
            descriptor = os.open(self.folder / "claim.lock", os.O_RDONLY | os.O_NONBLOCK)
        except (OSError, DatasetError):
            return None
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return self._owner_name() if isinstance(error, BlockingIOError) else None
        finally:
            os.close(descriptor)
        return None

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Refuses, untouched, a folder that holds anything but a dataset."""
        self._require_usable()
        is_new = not self.root.exists()
        make_folder(self.folder)
        lock = FileLock(self.folder / "claim.lock", thread_local=False)
        try:
            lock.acquire(timeout=0.2)
        except Timeout:
            raise BusyError(
                f"{self.root} is in use by {self._owner_name()}. Finish that one, or choose another folder."
            ) from None
        try:
            command = " ".join([Path(sys.argv[0]).name, *sys.argv[1:2]])
            since = time.strftime("%Y-%m-%d %H:%M:%S")
            with suppress(OSError):  # a full disk must not stop recovery
                owner = f"`{command}`, process {os.getpid()} on {socket.gethostname()} since {since}"
                self._owner.write_text(owner, errors="replace")
            yield
        finally:
            with suppress(OSError, Timeout):
                self._tidy(is_new)
            lock.release()

    def move_aside(self) -> Path | None:
        """Renames the dataset, journals and all, to make room for a new one. None if there is no dataset."""
        if not (self.root / INFO).exists() and not self.has_unfinished_work():
            return None
        stem = f"{self.root.name}.old-{time.strftime('%Y%m%d-%H%M%S')}"
        aside, copies = self.root.with_name(stem), 1
        while aside.exists():
            copies += 1
            aside = self.root.with_name(f"{stem}-{copies}")
        with self.claim(), self.writer_lock():
            try:
                self.root.rename(aside)
            except OSError as error:
                raise DatasetError(
                    f"Cannot move {self.root} aside ({error.strerror}). Choose another folder."
                ) from None
        return aside

    def require_no_links(self) -> None:
        if any(path.is_symlink() for path in (self.folder, self.journals, self.stage, self.logs, self._owner)):
            raise DatasetError(
                f"{self.folder} or {self.logs} is or holds a link, which could lead elsewhere. Remove it."
            )

    def _owner_name(self) -> str:
        owner = self._owner.read_text(errors="replace")[:300] if self._owner.exists() else ""
        return owner or "another recorder"

    def _require_usable(self) -> None:
        if self.root.exists() and not self.root.is_dir():
            raise DatasetError(f"{self.root} is a file. Choose a new or empty folder, or a dataset.")
        self.require_no_links()
        unfinished = self.has_unfinished_work()  # asked first, as a builder may be finishing the first commit
        if (self.root / INFO).exists():
            read_info(self.root)
        elif self.root.exists() and not unfinished:
            others = sorted({path.name for path in self.root.iterdir()} - LITTER)
            if others:
                raise DatasetError(
                    f"{self.root} holds {others[0]!r} and is not a LeRobot dataset. "
                    "Choose a new or empty folder, or a dataset."
                )

    def _tidy(self, remove_root: bool) -> None:
        """Leaves a plain LeRobot dataset, unless something still waits in here."""
        if not self.folder.exists():
            return
        with self.writer_lock().acquire(timeout=0):
            if self.plan.exists() or any(self.journals.glob("*")):
                return
            shutil.rmtree(self.folder)
        if remove_root:
            self.root.rmdir()
