"""However the bridge ends, its devices are disconnected, and nothing cuts that short."""

from __future__ import annotations

import inspect
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO

from recorder.capture.signals import STOP_SIGNALS

_PATIENCE_S = 1.0
_DEVICE = ("disconnect", "is_connected")  # what makes an attribute a part to disconnect


class Stuck(BaseException):
    """Breaks into a driver. It is no Exception, so that the driver's own retries let it through."""


class Stop:
    """A signal lets the step in hand finish, since a serial exchange that is cut in two can block the next one.

    A step that is still going a second later, such as a calibration prompt or a dead port, is broken into.
    The handlers stay until the process ends, so that a late signal finds nothing to interrupt.
    """

    def __init__(self) -> None:
        self.asked = False
        self._may_break_in = False
        signal.signal(signal.SIGALRM, self._break_in)
        for number in STOP_SIGNALS:
            signal.signal(number, self._ask)

    @contextmanager
    def breaking_in(self) -> Iterator[None]:
        with suppress(Stuck):
            try:
                self._may_break_in = True
                yield
            finally:
                self._may_break_in = False

    def leave(self) -> None:
        """Python drops its handlers as it exits, but keeps what is ignored."""
        self._may_break_in = False
        for number in (*STOP_SIGNALS, signal.SIGALRM):
            signal.signal(number, signal.SIG_IGN)

    def _ask(self, *_: object) -> None:
        if not self.asked:
            self.asked = True
            signal.setitimer(signal.ITIMER_REAL, _PATIENCE_S, _PATIENCE_S)

    def _break_in(self, *_: object) -> None:
        if self._may_break_in:
            raise Stuck


def disconnect(device: Any) -> list[str]:
    """Returns what went wrong, having tried every part.

    A LeRobot robot with one camera down says that it is not connected and refuses to disconnect, though its motors
    hold their torque. So whatever it leaves connected (buses, cameras, arms) is disconnected one by one.
    """
    problems = []
    for part, owner in _parts(device, None, set()):
        was_connected = True
        try:
            with suppress(Exception):  # one that cannot say is taken for connected
                was_connected = part.is_connected
            if was_connected or part is device:
                part.disconnect(**_torque_choice(part, owner))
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
            if id(part) not in seen and all(inspect.getattr_static(part, name, None) is not None for name in _DEVICE):
                yield from _parts(part, device, seen)


def _torque_choice(part: Any, owner: Any) -> dict[str, bool]:
    """An arm that is set to keep its torque may be holding something up."""
    choice = getattr(getattr(owner, "config", None), "disable_torque_on_disconnect", None)
    takes_it = choice is not None and "disable_torque" in inspect.signature(part.disconnect).parameters
    return {"disable_torque": bool(choice)} if takes_it else {}


class _Forgiving:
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


def forgive_lost_output() -> None:
    """A driver that prints to a closed pipe or a lost terminal would fail there, perhaps before releasing a motor."""
    sys.stdout, sys.stderr = (stream and _Forgiving(stream) for stream in (sys.stdout, sys.stderr))
