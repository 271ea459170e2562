"""The lock of the command that is changing a dataset, and a note of which command that is."""

from __future__ import annotations

import fcntl
import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from recorder.errors import BusyError

LOCK = "claim.lock"
OWNER = "owner.txt"
_EDIT = "edit by "
_POLL_S = 0.02
_HAND_OVER_S = 0.5  # the note may still name the last holder for a moment
_SHORT_EDIT_S = 5


class Claim:
    """An edit ends by itself, so others wait for it. A recording does not, so others are refused."""

    def __init__(self, folder: Path, is_edit: bool) -> None:
        self._folder, self._is_edit = folder, is_edit
        self._lock = FileLock(folder / LOCK, thread_local=False)

    def acquire(self, prepare: Callable[[], None], tell: Callable[[str], None]) -> None:
        """`prepare` makes the folder, which each holder removes as it leaves."""
        began = hopeful_at = time.monotonic()
        told = False
        while True:
            try:
                prepare()
                self._lock.acquire(timeout=0)
                break
            except (FileNotFoundError, FileExistsError):
                if time.monotonic() - hopeful_at > _SHORT_EDIT_S:
                    raise
            except Timeout:
                name, editor = _read_owner(self._folder)
                now = time.monotonic()
                if editor and editor != _this_thread() and (self._is_edit or now - began < _SHORT_EDIT_S):
                    hopeful_at = now
                    if not told and now - began > 1:
                        tell(f"Waiting for {name} to finish.")
                        told = True
                elif now - hopeful_at > (_HAND_OVER_S if name else _SHORT_EDIT_S):
                    raise BusyError(
                        f"{self._folder.parent} is in use by {name or 'another recorder'}. "
                        "Finish that one, or choose another folder."
                    ) from None
            time.sleep(_POLL_S)
        command = " ".join([Path(sys.argv[0]).name, *sys.argv[1:2]]).replace("\n", " ")[:200]
        owner = f"`{command}`, process {os.getpid()} on {socket.gethostname()} since {time.strftime('%F %T')}"
        with suppress(OSError):  # a full disk must not stop recovery
            (self._folder / OWNER).write_text(owner + f"\n{_EDIT}{_this_thread()}" * self._is_edit, errors="replace")

    def release(self) -> None:
        self._lock.release()


def holder(folder: Path) -> str | None:
    """Who has the claim just now, unless it is an edit that has only just begun. Asking writes nothing."""
    try:
        descriptor = os.open(folder / LOCK, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        name, editor = _read_owner(folder)
        with suppress(OSError):
            if not editor or time.time() - (folder / OWNER).stat().st_mtime > _SHORT_EDIT_S:
                return name or None
    except OSError:
        pass
    finally:
        os.close(descriptor)
    return None


def _this_thread() -> str:
    return f"{socket.gethostname()} {os.getpid()} {threading.get_ident()}"


def _read_owner(folder: Path) -> tuple[str, str]:
    """The holder's name, and its thread if it is an edit. Both are empty while the claim changes hands."""
    try:
        name, _, editor = (folder / OWNER).read_text(errors="replace").partition(f"\n{_EDIT}")
    except OSError:
        return "", ""
    return name[:400], editor
