"""Keys from `recorder send`. Each recorder listens on a Unix socket, in a folder that only its user can access."""

from __future__ import annotations

import os
import socket
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from recorder.capture.commands import Command, Keymap
from recorder.capture.inputs import Keys
from recorder.errors import InputError, RecorderError

_MAX_BYTES = 16_384
_ASK_ROOT = b"\0"  # the recorder answers with its dataset's root
_ACCEPTED, _UNKNOWN = b"taken", b"unknown"
_TIMEOUT_S = 5


def _folder() -> Path:
    # Not under $XDG_RUNTIME_DIR or $TMPDIR: those can differ between a service and a shell of the same user.
    folder = Path(os.environ.get("RECORDER_SOCKETS") or f"/tmp/teleop-recorder-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise RecorderError(f"{folder} is open to other users. Remove it, or set RECORDER_SOCKETS to another folder.")
    return folder


@contextmanager
def own_socket(role: Literal["recorder", "sender"]) -> Iterator[socket.socket]:
    path = _folder() / f"{os.getpid()}.{role}"
    path.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as endpoint:
        try:
            endpoint.bind(str(path))
        except OSError as error:
            remedy = "Set RECORDER_SOCKETS to another folder, with a short path."
            raise RecorderError(f"Cannot make a socket in {path.parent} ({error}). {remedy}") from None
        try:
            yield endpoint
        finally:
            path.unlink(missing_ok=True)


class RemoteKeys(Keys):
    def __init__(self, endpoint: socket.socket, root: Path, keymap: Keymap) -> None:
        endpoint.setblocking(False)
        self.pollable = endpoint.fileno()
        self._endpoint, self._root, self._keymap = endpoint, root, keymap

    def read(self, now_ns: int) -> list[Command]:
        try:
            key, sender = self._endpoint.recvfrom(_MAX_BYTES)
        except BlockingIOError:
            return []
        commands = self._keymap.commands([key.decode(errors="replace")])
        answer = bytes(self._root) if key == _ASK_ROOT else _ACCEPTED if commands else _UNKNOWN
        with suppress(OSError, TypeError):  # the sender did not wait for the answer
            self._endpoint.sendto(answer, sender)
        return commands


def send(keys: list[str], root: Path | None) -> None:
    """Sends the keys to the recorder of the dataset `root`. Without `root`, exactly one recorder must be running."""
    with own_socket("sender") as endpoint:
        endpoint.settimeout(_TIMEOUT_S)

        def ask(address: Path, question: bytes) -> bytes:
            endpoint.sendto(question[:_MAX_BYTES], str(address))
            while (answer := endpoint.recvfrom(_MAX_BYTES))[1] != str(address):
                pass  # a late answer from another recorder
            return answer[0]

        running = {}
        for address in _folder().glob("*.recorder"):
            try:
                running[Path(os.fsdecode(ask(address, _ASK_ROOT)))] = address
            except (ConnectionRefusedError, FileNotFoundError):
                address.unlink(missing_ok=True)  # left by a recorder that was killed
            except TimeoutError:
                if root is None:
                    raise RecorderError(f"The recorder with process id {address.stem} does not answer.") from None
        address = _choose(running, root)
        for key in keys:
            try:
                answer = ask(address, os.fsencode(key))
            except (TimeoutError, ConnectionRefusedError, FileNotFoundError):
                raise RecorderError(f"The recorder ended or hung before it accepted the key {key!r}.") from None
            if answer != _ACCEPTED:
                raise InputError(f"The recorder has no key {key!r}. `recorder record --help` lists them.")


def _choose(running: dict[Path, Path], root: Path | None) -> Path:
    names = ", ".join(map(str, running))
    if root is None and len(running) > 1:
        raise InputError(f"Several recorders are running, on {names}. Choose one with --dir.")
    address = running.get(root.expanduser().resolve()) if root else next(iter(running.values()), None)
    if address is None:
        others = f" There is one on {names}." if running else " Start `recorder record` first, as this user."
        raise RecorderError(f"No recorder is running{f' on {root}' if root else ''}.{others}")
    return address
