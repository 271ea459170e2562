"""Safe shutdown: the bridge always disconnects its devices, and no signal interrupts the disconnect."""

from __future__ import annotations

import inspect
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO

from recorder.capture.signals import STOP_SIGNALS

_GRACE_S = 1.0
_DEVICE_ATTRIBUTES = ("disconnect", "is_connected")  # an object with both attributes is a device


class DriverInterrupt(BaseException):
    """Raised inside a driver that hangs. It is not an Exception, so the driver's retry loops do not catch it."""


class StopRequest:
    """Handles the stop signals. The current step may finish, because a cut serial exchange can block the next one.

    A step that still runs a second later, such as a calibration prompt or a read from a dead port, is interrupted.
    The handlers stay installed until the process ends, so a late signal interrupts nothing.
    """

    def __init__(self) -> None:
        self.requested = False
        self._may_interrupt = False
        signal.signal(signal.SIGALRM, self._interrupt)
        for number in STOP_SIGNALS:
            signal.signal(number, self._request)

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        with suppress(DriverInterrupt):
            try:
                self._may_interrupt = True
                yield
            finally:
                self._may_interrupt = False

    def ignore_signals(self) -> None:
        """Python removes its signal handlers during exit, but ignored signals stay ignored."""
        self._may_interrupt = False
        for number in (*STOP_SIGNALS, signal.SIGALRM):
            signal.signal(number, signal.SIG_IGN)

    def _request(self, *_: object) -> None:
        if not self.requested:
            self.requested = True
            signal.setitimer(signal.ITIMER_REAL, _GRACE_S, _GRACE_S)

    def _interrupt(self, *_: object) -> None:
        if self._may_interrupt:
            raise DriverInterrupt


def disconnect(device: Any) -> list[str]:
    """Disconnects the device and each of its parts (buses, cameras, arms). Returns the failures.

    If one camera is down, a LeRobot robot reports "not connected" and refuses to disconnect, while its motors
    still hold torque. That is why each part is disconnected separately.
    """
    problems = []
    for part, owner in _parts(device, None, set()):
        was_connected = True
        try:
            with suppress(Exception):  # if the part cannot report its state, assume that it is connected
                was_connected = part.is_connected
            if was_connected or part is device:
                part.disconnect(**_torque_argument(part, owner))
        except Exception as error:
            if was_connected:
                problems.append(f"{type(part).__name__} did not disconnect: {error}")
    return problems


def _parts(device: Any, owner: Any, seen: set[int]) -> Iterator[tuple[Any, Any]]:
    seen.add(id(device))
    held = list(getattr(device, "__dict__", {}).values())
    yield device, owner
    for value in held:
        members = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else [value]
        for part in list(members):
            if id(part) not in seen and all(
                inspect.getattr_static(part, name, None) is not None for name in _DEVICE_ATTRIBUTES
            ):
                yield from _parts(part, device, seen)


def _torque_argument(part: Any, owner: Any) -> dict[str, bool]:
    """Passes on the owner's torque setting. An arm that is configured to keep its torque may be holding a load."""
    choice = getattr(getattr(owner, "config", None), "disable_torque_on_disconnect", None)
    is_accepted = choice is not None and "disable_torque" in inspect.signature(part.disconnect).parameters
    return {"disable_torque": bool(choice)} if is_accepted else {}


class _ErrorIgnoringStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with suppress(OSError):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def ignore_output_errors() -> None:
    """A driver that prints to a closed pipe or terminal would raise there, perhaps before it releases a motor."""
    sys.stdout, sys.stderr = (stream and _ErrorIgnoringStream(stream) for stream in (sys.stdout, sys.stderr))
