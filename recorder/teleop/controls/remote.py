"""Keys from `recorder send`: a socket for each running recorder, in a folder that only its user can enter."""

from __future__ import annotations

import os
import socket
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from recorder.capture.commands import Command, Keymap
from recorder.errors import InputError, RecorderError

_LARGEST = 16_384
_WHO = b"\0"  # is answered with the dataset's root
_TAKEN, _UNKNOWN = b"taken", b"unknown"
_PATIENCE_S = 5


def _folder() -> Path:
    # Not under $XDG_RUNTIME_DIR or $TMPDIR, which a service and a shell of the same user need not agree on.
    folder = Path(os.environ.get("RECORDER_SOCKETS") or f"/tmp/teleop-recorder-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    facts = folder.lstat()
    if not stat.S_ISDIR(facts.st_mode) or facts.st_uid != os.getuid() or facts.st_mode & 0o077:
        raise RecorderError(f"{folder} is open to other users. Remove it, or name another in RECORDER_SOCKETS.")
    return folder


@contextmanager
def _bound(suffix: str) -> Iterator[socket.socket]:
    path = _folder() / f"{os.getpid()}.{suffix}"
    path.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as endpoint:
        try:
            endpoint.bind(str(path))
        except OSError as error:
            remedy = "Name another folder, with a short path, in RECORDER_SOCKETS."
            raise RecorderError(f"Cannot make a socket in {path.parent} ({error}). {remedy}") from None
        try:
            yield endpoint
        finally:
            path.unlink(missing_ok=True)


class RemoteKeys:
    can_ask = False

    def __init__(self, endpoint: socket.socket, root: Path, keymap: Keymap) -> None:
        endpoint.setblocking(False)
        self.pollable = endpoint.fileno()
        self._endpoint, self._root, self._keymap = endpoint, root, keymap

    def is_settled(self, now_ns: int) -> bool:
        return True

    def read(self, now_ns: int) -> list[Command]:
        try:
            key, sender = self._endpoint.recvfrom(_LARGEST)
        except BlockingIOError:
            return []
        commands = self._keymap.commands([key.decode(errors="replace")])
        with suppress(OSError, TypeError):  # the sender has not waited
            self._endpoint.sendto(bytes(self._root) if key == _WHO else _TAKEN if commands else _UNKNOWN, sender)
        return commands


@contextmanager
def remote_keys(root: Path, keymap: Keymap) -> Iterator[RemoteKeys]:
    with _bound("recorder") as endpoint:
        yield RemoteKeys(endpoint, root, keymap)


def send(keys: list[str], root: Path | None) -> None:
    """To the recorder on `root`, or else to the only one that runs."""
    with _bound("sender") as endpoint:
        endpoint.settimeout(_PATIENCE_S)

        def ask(address: Path, question: bytes) -> bytes:
            endpoint.sendto(question[:_LARGEST], str(address))
            while (answer := endpoint.recvfrom(_LARGEST))[1] != str(address):
                pass  # a late one, from another recorder
            return answer[0]

        running = {}
        for address in _folder().glob("*.recorder"):
            try:
                running[Path(os.fsdecode(ask(address, _WHO)))] = address
            except (ConnectionRefusedError, FileNotFoundError):
                address.unlink(missing_ok=True)  # of one that was killed
            except TimeoutError:
                if root is None:
                    raise RecorderError(f"The recorder with process id {address.stem} does not answer.") from None
        address = _choose(running, root)
        for key in keys:
            try:
                answer = ask(address, os.fsencode(key))
            except (TimeoutError, ConnectionRefusedError, FileNotFoundError):
                raise RecorderError(f"The recorder ended or hung before it had taken the key {key!r}.") from None
            if answer != _TAKEN:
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
