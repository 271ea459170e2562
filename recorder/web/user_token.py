"""The user's token, which every link to a page carries. It is kept in a file that only the user can read."""

from __future__ import annotations

import os
import re
import secrets
import stat
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from recorder.errors import RecorderError, cause_of

_REREAD_S = 0.5


def token_file() -> Path:
    if chosen := os.environ.get("RECORDER_TOKEN_FILE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "teleop-recorder/token"


def stored_token(renew: bool = False) -> str:
    """Makes a new token if there is none, or if other users could have read it."""
    try:
        path = token_file()
        if not renew and (token := _read(path)):
            return token
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(f"{path}.lock", timeout=5, mode=0o600):  # two pages may start at once
            return (None if renew else _read(path)) or _write(path)
    except (OSError, RuntimeError) as error:  # RuntimeError: the user has no home folder
        remedy = "Set RECORDER_TOKEN_FILE to a file in a folder of your own."
        raise RecorderError(f"The token cannot be kept ({cause_of(error).rstrip('.')}). {remedy}") from None


class Token:
    """A server's token. It follows the file, so that a renewal ends the old links of running pages too."""

    def __init__(self) -> None:
        self.warning: str | None = None
        self._read_at = time.monotonic()
        try:
            self.value = stored_token()
        except RecorderError as error:
            self.value, self.warning = _new_token(), f"This link lasts only for this run. {error}"

    def refresh(self) -> None:
        if not self.warning and time.monotonic() - self._read_at > _REREAD_S:
            self._read_at = time.monotonic()
            with suppress(RecorderError):
                self.value = stored_token()


def _new_token() -> str:
    return secrets.token_urlsafe(16)


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & 0o077


def _read(path: Path) -> str | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    text = path.read_text("ascii", "replace").strip() if stat.S_ISREG(status.st_mode) else "?"
    if text and not re.fullmatch(r"[\w-]{22,200}", text):  # it may be another program's file, so it is not replaced
        raise OSError(f"{path} holds something else: remove it")
    return text if _is_private(status) else None


def _write(path: Path) -> str:
    token = _new_token()
    descriptor, name = tempfile.mkstemp(dir=path.parent)
    try:
        with os.fdopen(descriptor, "w") as file:
            if not _is_private(os.fstat(descriptor)):
                raise OSError(f"other users can read every file in {path.parent}")
            file.write(f"{token}\n")
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)
    return token
