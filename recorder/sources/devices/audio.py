"""`audio:NAME`: a microphone, by its ALSA name."""

from __future__ import annotations

import errno
import re
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from pydantic import Field

from recorder.errors import RecorderError
from recorder.meta.profile.rig import Source
from recorder.meta.user_input import UserInput
from recorder.sources.clocks import SECOND, system_less_monotonic
from recorder.sources.devices.alsa import AlsaInput
from recorder.sources.devices.base import DeviceTransport, UnpluggedError, read_endpoint, send
from recorder.sources.discovery import FoundSource
from recorder.sources.transports.driver_process import Outbox

CARDS, SYSFS = Path("/proc/asound"), Path("/sys/class/sound")
_BLOCKS_A_SECOND = 50
_SMOOTHED_BLOCKS = 2 * _BLOCKS_A_SECOND
_LATE_S, _LOST_AFTER_S = 0.05, 0.2  # readings that stay so late for so long show that a sound server lost samples
_CAUSES = {
    errno.EACCES: "you may not use it. Run `sudo usermod -aG audio $USER`, and log in again",
    errno.EBUSY: "another program or source is using it. Close that one, or use `audio:default`",
    errno.ECONNREFUSED: "the sound server is not running. Start it, or name a card that `recorder probe` lists",
}


class AudioSettings(UserInput):
    rate: int = Field(default=16_000, ge=1000, le=192_000)
    channels: int = Field(default=1, ge=1, le=32)


class SampleClock:
    """Dates samples by counting them. A reading can only be late, so the earliest of the last 2 s sets the start."""

    def __init__(self, rate_hz: int) -> None:
        self._rate_hz, self._count = rate_hz, 0
        self._starts: deque[float] = deque(maxlen=_SMOOTHED_BLOCKS)
        self._on_time_s = self._last_s = 0.0

    def date(self, samples: int, waiting: int, now_s: float) -> float:
        """The time of a block's last sample. `waiting` more had been captured by `now_s`."""
        self._count += samples
        self._starts.append(start_s := now_s - (self._count + waiting) / self._rate_hz)
        if start_s - min(self._starts) < _LATE_S:
            self._on_time_s = now_s
        elif now_s - self._on_time_s > _LOST_AFTER_S:
            self._starts = deque([start_s], _SMOOTHED_BLOCKS)
        counted_s = min(self._starts) + self._count / self._rate_hz
        # The first readings may be a burst. A stamp from the future would shift every stream on this machine's clock.
        self._last_s = min(now_s, max(counted_s, self._last_s + samples / self._rate_hz / 2))
        return self._last_s


class Microphone(DeviceTransport):
    SETTINGS = AudioSettings

    @classmethod
    def discover(cls, endpoint: str) -> list[FoundSource]:
        if read_endpoint(endpoint, AudioSettings)[0]:
            return [FoundSource(endpoint, name="microphone", about="a microphone")]
        return list(_cards("".join(endpoint.partition("?")[1:])))

    @classmethod
    def drive(cls, source: Source, outbox: Outbox) -> None:
        name, settings = read_endpoint(source.endpoint, AudioSettings)
        try:
            with closing(AlsaInput(name)) as device:
                _record(device, settings, outbox)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENODEV, errno.EBADFD):
                raise UnpluggedError from None
            raise RecorderError(_CAUSES.get(error.errno or 0, f"ALSA says: {error.strerror}")) from None


def _record(device: AlsaInput, settings: AudioSettings, outbox: Outbox) -> None:
    try:
        device.start(settings.rate, settings.channels, settings.rate // _BLOCKS_A_SECOND)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        wanted = f"rate={settings.rate}&channels={settings.channels}"
        raise RecorderError(f"it does not offer {wanted}. Ask for what it has, or use its `plughw:` name") from None
    clock = SampleClock(settings.rate)
    while True:  # without `outbox.alive`, so that a device that has stopped is opened again
        try:
            if (samples := device.read()) is not None:
                captured_s = clock.date(len(samples), device.waiting(), time.monotonic())
                send(outbox, captured_s + system_less_monotonic() / SECOND, samples=samples, rate_hz=settings.rate)
        except BrokenPipeError:
            device.restart()
            clock = SampleClock(settings.rate)


def _cards(query: str) -> Iterator[FoundSource]:
    """Each card's first input. Only a microphone that someone plugged in for its own sake is listened to."""
    inputs: dict[int, tuple[int, str]] = {}
    with suppress(OSError):
        listed = (CARDS / "pcm").read_text(errors="replace")
        for card, device, name in re.findall(r"^(\d+)-(\d+): (.*?) :.*: capture \d", listed, re.MULTILINE):
            inputs.setdefault(int(card), (int(device), name))
    for card, (device, name) in inputs.items():
        with suppress(OSError):  # it was unplugged just now
            card_id = (CARDS / f"card{card}/id").read_text().strip()
            kind = "" if (CARDS / f"card{card}/usbid").exists() else "a built-in input"
            if not kind and any(((SYSFS / f"card{card}/device").resolve().parent).glob("*/video4linux")):
                kind = "a camera's microphone"
            left_out = kind and f"it is {kind}. To record it, give its endpoint to `recorder probe`"
            endpoint = f"audio:plughw:CARD={card_id},DEV={device}{query}"
            yield FoundSource(endpoint, name="microphone", about=f"{card_id}, {name}", left_out=left_out)
