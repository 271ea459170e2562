"""What the transports of devices share: settings in the endpoint, stamps and the form of a message."""

from __future__ import annotations

import re
import time
from typing import Annotated, Any, TypeVar

import msgpack
from pydantic import BeforeValidator

from recorder.errors import InputError, RecorderError
from recorder.meta.profile.rig import Rate, Size, Source
from recorder.meta.user_input import UserInput, explained
from recorder.sources.clocks import SECOND, system_less_monotonic
from recorder.sources.protocols.payloads import pack_array
from recorder.sources.transports.driver import DriverTransport
from recorder.sources.transports.driver_process import Outbox

_PACKER = msgpack.Packer(default=pack_array)  # one for the process, so that its buffer is not made anew for each frame
_FRESH_S = (-0.02, 1)  # the age on arrival that shows which clock a driver uses
_POSSIBLE_S = (-0.02, 60)  # a frame may wait in the driver for as long as this process stalls
_DECIDED_AFTER_S = 1


class UnpluggedError(RecorderError):
    def __init__(self) -> None:
        super().__init__("it is not plugged in. `recorder probe` lists the devices that are")


def _size(typed: Any) -> Any:
    if not (sides := re.fullmatch(r"(\d+)x(\d+)", str(typed).lower())):
        raise ValueError(f"{typed!r} is not a size. Write it like 1280x720.")
    return sides.groups()


class VideoSettings(UserInput):
    size: Annotated[Size, BeforeValidator(_size)] | None = None
    fps: Rate | None = None


Settings = TypeVar("Settings", bound=UserInput)


def read_endpoint(endpoint: str, kind: type[Settings]) -> tuple[str, Settings]:
    """Splits `SCHEME:DEVICE?NAME=VALUE&...` into the device and its settings."""
    device, _, query = endpoint.partition(":")[2].partition("?")
    pairs = [setting.partition("=")[::2] for setting in query.split("&") if setting]
    if len(dict(pairs)) < len(pairs):
        raise InputError(f"{endpoint} gives a setting twice. Keep one.")
    with explained(endpoint):
        return device.strip(), kind.model_validate(dict(pairs))


class DeviceTransport(DriverTransport):
    PROTOCOL, TIME_FIELD, IS_DEVICE = "device", "time", True
    SETTINGS: type[UserInput]

    def __init__(self, source: Source, has_images: bool) -> None:
        if not read_endpoint(source.endpoint, self.SETTINGS)[0]:
            raise InputError(f"{source.endpoint!r} names no device. `recorder probe` lists this machine's.")
        super().__init__(source, has_images)


def send(outbox: Outbox, time_s: float, **fields: object) -> None:
    outbox.send([_PACKER.pack({"time": time_s, **fields})])


class DriverClock:
    """Turns a driver's stamps into Unix time, which shows the recorder that they are on its own clock.

    Most drivers stamp on the monotonic clock, and some in Unix time. Any other stamp is replaced by the arrival time.
    """

    def __init__(self) -> None:
        self._is_monotonic: bool | None = None
        self._first_s: float | None = None

    def unix_s(self, stamp_s: float) -> float | None:
        """None for a frame to drop: the first ones may have waited for the device to open."""
        monotonic = time.monotonic()
        unix = monotonic + system_less_monotonic() / SECOND
        ages = {True: monotonic - stamp_s, False: unix - stamp_s}
        if self._is_monotonic is not None:
            age = ages[self._is_monotonic]
            return unix - age if _POSSIBLE_S[0] <= age <= _POSSIBLE_S[1] else unix
        self._first_s = self._first_s or monotonic
        if monotonic - self._first_s > _DECIDED_AFTER_S and not _is_fresh(min(ages.values(), key=abs)):
            return unix
        for is_monotonic, age in ages.items():
            if _is_fresh(age):
                self._is_monotonic = is_monotonic
                return unix - age
        return None


def _is_fresh(age_s: float) -> bool:
    return _FRESH_S[0] <= age_s <= _FRESH_S[1]
