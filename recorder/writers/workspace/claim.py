"""The claim: a lock held by the command that is changing a dataset, and a file that names this command."""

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

from filelock import BaseFileLock, FileLock, Timeout

from recorder.errors import BusyError

LOCK = "claim.lock"
OWNER = "owner.txt"
UPDATER = "recorder's score update"  # the command name of that process
_WANTED = "wanted"
_EDIT = "edit by "
_POLL_S = 0.02
_HAND_OVER_S = 0.5  # the owner file may still name the previous holder for this long
_SHORT_EDIT_S = 5


def acquire_claim(
    folder: Path, is_edit: bool, prepare: Callable[[], None], tell: Callable[[str], None]
) -> BaseFileLock:
    """Waits for an edit, because an edit ends by itself. Raises BusyError if a recording holds the claim.

    `prepare` makes the folder before each attempt, because each holder removes the folder when it finishes.
    """
    lock, told = FileLock(folder / LOCK, thread_local=False), False
    began = waiting_since = time.monotonic()
    while True:
        try:
            prepare()
            lock.acquire(timeout=0)
            break
        except (FileNotFoundError, FileExistsError):
            if time.monotonic() - waiting_since > _SHORT_EDIT_S:
                raise
        except Timeout:
            name, editor = _read_owner(folder)
            now = time.monotonic()
            if UPDATER in name:
                with suppress(OSError):
                    (folder / _WANTED).touch()
            if editor and editor != _this_thread() and (is_edit or now - began < _SHORT_EDIT_S):
                waiting_since = now
                if not told and now - began > 1:
                    tell(f"Waiting for {name} to finish.")
                    told = True
            elif now - waiting_since > (_HAND_OVER_S if name else _SHORT_EDIT_S):
                raise BusyError(
                    f"{folder.parent} is in use by {name or 'another recorder'}. "
                    "Finish that command, or choose another folder."
                ) from None
        time.sleep(_POLL_S)
    command = " ".join([Path(sys.argv[0]).name, *sys.argv[1:2]]).replace("\n", " ")[:200]
    owner = f"`{command}`, process {os.getpid()} on {socket.gethostname()} since {time.strftime('%F %T')}"
    with suppress(OSError):  # a full disk must not stop recovery
        (folder / _WANTED).unlink(missing_ok=True)
        (folder / OWNER).write_text(owner + f"\n{_EDIT}{_this_thread()}" * is_edit, errors="replace")
    return lock


def holder(folder: Path) -> str | None:
    """The command that holds the claim, unless it is an edit that has just begun. Writes nothing."""
    try:
        descriptor = os.open(folder / LOCK, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        name, editor = _read_owner(folder)
        with suppress(OSError):
            if UPDATER in name:  # it gives way
                return None
            if not editor or time.time() - (folder / OWNER).stat().st_mtime > _SHORT_EDIT_S:
                return name or None
    except OSError:
        pass
    finally:
        os.close(descriptor)
    return None


def is_updater() -> bool:
    return sys.argv == [UPDATER]


def is_claim_wanted(folder: Path) -> bool:
    """Whether this process holds the claim, and another is waiting for it."""
    return (folder / _WANTED).exists() and _read_owner(folder)[1].startswith(f"{socket.gethostname()} {os.getpid()} ")


def _this_thread() -> str:
    return f"{socket.gethostname()} {os.getpid()} {threading.get_ident()}"


def _read_owner(folder: Path) -> tuple[str, str]:
    """The holder's name, and its thread if it is an edit. Both are empty between two holders."""
    try:
        name, _, editor = (folder / OWNER).read_text(errors="replace").partition(f"\n{_EDIT}")
    except OSError:
        return "", ""
    return name[:400], editor
