"""`DIR/.recorder/`: the locks, journals and staged files of the command that is writing a dataset."""

from __future__ import annotations

import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from recorder.errors import DatasetError, for_a_person
from recorder.files import is_at, path_of, sync_descriptor
from recorder.meta.format.info import INFO, read_info
from recorder.meta.user_input import expanded
from recorder.writers.workspace.claim import LOCK, OWNER, acquire_claim, holder
from recorder.writers.workspace.journal_names import BACKLOG, FRAMES, MESSAGES
from recorder.writers.workspace.score_updates import update_scores

IGNORED_NAMES = {".recorder", ".logs", ".DS_Store", "lost+found", "Thumbs.db", "desktop.ini"}


def sync(path: Path) -> None:
    """Makes a file's content, or a folder's list of names, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync_descriptor(descriptor)
    finally:
        os.close(descriptor)


def make_folder(path: Path) -> None:
    """Makes the folder and its parents, and syncs their names."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(exist_ok=True)
        sync(path.parent)


class Workspace:
    """Two locks guard a dataset. The command that a person ran holds the claim, and the process that commits holds
    the writer's lock. A builder that outlives its recorder keeps the writer's lock, so the next builder waits.
    """

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self._set_root(expanded(root).resolve())
        self.moves = 0  # how often `follow` has changed the root
        self.lost_root: Path | None = None  # the dataset that `follow` could not find again
        self._pinned: int | None = None  # descriptor of the claim's file, which moves with the dataset
        self._following = threading.Lock()

    def journal_files(self) -> list[Path]:
        """The journals of the recorder and of the Python writer, oldest first."""
        return self._in_journals(MESSAGES, FRAMES)

    def amendment_files(self) -> list[Path]:
        return self._in_journals(".json")

    def has_unfinished_work(self) -> bool:
        return self.plan.exists() or bool(self.journal_files())

    def writer_lock(self) -> BaseFileLock:
        return FileLock(self.folder / "writer.lock", thread_local=False)

    def holder(self) -> str | None:
        """The command that would block an edit, or delay it for long. Writes nothing."""
        try:
            self.require_no_links()
        except (OSError, DatasetError):
            return None
        return holder(self.folder)

    @contextmanager
    def claim(
        self, *, is_edit: bool = False, tell: Callable[[str], None] = lambda _: None, wait_for_scores: bool = True
    ) -> Iterator[None]:
        """Holds the claim. Raises if the folder is neither empty nor a dataset. An edit waits for other edits.

        Afterwards the default scores are brought up to date, if the dataset has any.
        """
        with ExitStack() as self._held:
            self._acquire(is_edit, tell)
            yield
        update_scores(self.root, tell, wait=wait_for_scores)

    @contextmanager
    def pinned(self) -> Iterator[None]:
        """Keeps the claim's file open, to detect a move of the dataset. The parent process may hold the claim."""
        self._pinned = descriptor = os.open(self.folder / LOCK, os.O_RDONLY)
        try:
            yield
        finally:
            self._pinned = None
            os.close(descriptor)

    def is_in_place(self) -> bool:
        return self._pinned is None or is_at(self._pinned, self.folder / LOCK)

    def require_in_place(self) -> None:
        """Raises if the dataset has moved, because the old path may now hold another command's dataset."""
        if not self.is_in_place():
            raise DatasetError(f"{self.root} was moved or deleted while in use. Run the command on its new place.")

    def follow(self) -> None:
        """Updates the root if the dataset was renamed. If the dataset is gone, claims a new folder next to its path."""
        with self._following:
            if not self.is_in_place():
                if not self._locate():
                    self.lost_root = self.lost_root or self.root
                    self._set_root(_unused_name(self.lost_root, "rescued"))
                    self._acquire(False, lambda _: None)
                self.moves += 1

    def describe_move(self) -> str:
        if self.lost_root:
            return f"{self.lost_root} was deleted, replaced or moved to another disk. Takes now go to {self.root}."
        return f"The dataset was moved. Takes follow it to {self.root}."

    def move_aside(self) -> Path | None:
        """Renames the dataset with its journals, to free the path. Returns the new path, or None if no dataset."""
        if not (self.root / INFO).exists() and not self.has_unfinished_work():
            return None
        aside, old = _unused_name(self.root, "old"), Workspace(self.root)
        with old.claim(wait_for_scores=False), old.writer_lock():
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

    def _set_root(self, root: Path) -> None:
        if os.fsencode(root) != str(root).encode(errors="replace"):  # Arrow opens paths only as UTF-8
            raise DatasetError(f"{root} is not valid Unicode in this locale. Use a UTF-8 one, or rename it.")
        self.root = root
        self.folder = root / ".recorder"
        self.journals = self.folder / "journal"
        self.stage = self.folder / "stage"
        self.logs = root / ".logs"
        self.plan = self.folder / "plan.json"
        self._owner = self.folder / OWNER

    def _in_journals(self, *suffixes: str) -> list[Path]:
        try:
            return sorted(path for path in self.journals.iterdir() if path.suffix in suffixes)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return []

    def _acquire(self, is_edit: bool, tell: Callable[[str], None]) -> None:
        def prepare() -> None:
            self._require_usable()
            make_folder(self.folder)

        made = None if os.path.lexists(self.root) else self.root
        try:
            claim = acquire_claim(self.folder, is_edit, prepare, tell)
        except OSError as error:
            raise DatasetError(for_a_person(error)) from None
        self._held.callback(claim.release)
        self._held.enter_context(self.pinned())
        self._held.callback(self._tidy, made)

    def _locate(self) -> bool:
        found = None if self._pinned is None else path_of(self._pinned)
        if found is None or found.parts[-2:] != (self.folder.name, LOCK):
            return False
        self._set_root(found.parents[1])
        return True

    def _require_usable(self) -> None:
        if self.root.exists() and not self.root.is_dir():
            raise DatasetError(f"{self.root} is a file. Choose a new or empty folder, or a dataset.")
        self.require_no_links()
        unfinished = self.has_unfinished_work()  # checked first, because a builder may be finishing the first commit
        if (self.root / INFO).exists():
            read_info(self.root)
        elif self.root.exists() and not unfinished:
            others = sorted({path.name for path in self.root.iterdir()} - IGNORED_NAMES)
            if others:
                raise DatasetError(
                    f"{self.root} holds {others[0]!r} and is not a LeRobot dataset. "
                    "Choose a new or empty folder, or a dataset."
                )

    def _tidy(self, made: Path | None) -> None:
        """Removes `.recorder/`, unless it still holds a journal or a plan."""
        with suppress(OSError, Timeout, DatasetError):
            if self._pinned is None or not (self.is_in_place() or self._locate()):
                return
            self._owner.unlink(missing_ok=True)
            with self.writer_lock().acquire(timeout=0):
                if self.plan.exists() or any(path.suffix != BACKLOG for path in self.journals.glob("*")):
                    return
                for path in set(self.folder.iterdir()) - {self.folder / LOCK}:
                    (shutil.rmtree if path.is_dir() and not path.is_symlink() else os.unlink)(path)
            (self.folder / LOCK).unlink()  # last, because another command may then claim the folder
            self.folder.rmdir()
            if made == self.root:
                self.root.rmdir()


def _unused_name(root: Path, kind: str) -> Path:
    stem = f"{root.name}.{kind}-{time.strftime('%Y%m%d-%H%M%S')}"
    unused, copies = root.with_name(stem), 1
    while unused.exists():
        copies += 1
        unused = root.with_name(f"{stem}-{copies}")
    return unused
