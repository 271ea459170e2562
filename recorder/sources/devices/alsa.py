"""Records from ALSA through the system's own library.

PyAV's wheel has a copy of that library, but it finds neither the system's settings nor its PulseAudio and PipeWire
plugins, which is what `default` means on a desktop.
"""

from __future__ import annotations

import ctypes
import errno
import os
from functools import cache

import numpy as np
from numpy.typing import NDArray

from recorder.errors import RecorderError

_CAPTURE, _NO_WAIT, _S16_LE, _INTERLEAVED = 1, 1, 2, 3  # from alsa/pcm.h
_BUFFER_US = 500_000  # how long this process may stall without losing samples
_WAIT_MS = 200


@cache
def _library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL("libasound.so.2", ctypes.RTLD_GLOBAL)
    except OSError:
        raise RecorderError("ALSA's library is missing. Run `sudo apt install alsa-utils`") from None
    library.snd_pcm_readi.restype = ctypes.c_long
    return library


class AlsaInput:
    """Methods raise OSError."""

    def __init__(self, name: str) -> None:
        self._alsa, self._pcm = _library(), ctypes.c_void_p()
        self._alsa.snd_config_update_free_global()  # so that a card that was plugged in since is found
        self._call(self._alsa.snd_pcm_open(ctypes.byref(self._pcm), name.encode(), _CAPTURE, _NO_WAIT))

    def start(self, rate_hz: int, channels: int, block: int) -> None:
        """Asks for a wake-up after every `block` samples."""
        alsa, pcm = self._alsa, self._pcm
        self._block, self._filled = np.empty((block, channels), "<i2"), 0
        settings = ctypes.create_string_buffer(alsa.snd_pcm_hw_params_sizeof())
        period, buffer_us = ctypes.c_ulong(block), ctypes.c_uint(_BUFFER_US)
        self._call(alsa.snd_pcm_hw_params_any(pcm, settings))
        self._call(alsa.snd_pcm_hw_params_set_access(pcm, settings, _INTERLEAVED))
        self._call(alsa.snd_pcm_hw_params_set_format(pcm, settings, _S16_LE))
        self._call(alsa.snd_pcm_hw_params_set_channels(pcm, settings, channels))
        self._call(alsa.snd_pcm_hw_params_set_rate(pcm, settings, rate_hz, 0))
        self._call(alsa.snd_pcm_hw_params_set_period_size_near(pcm, settings, ctypes.byref(period), None))
        self._call(alsa.snd_pcm_hw_params_set_buffer_time_near(pcm, settings, ctypes.byref(buffer_us), None))
        self._call(alsa.snd_pcm_hw_params(pcm, settings))
        self._call(alsa.snd_pcm_start(pcm))

    def read(self) -> NDArray[np.int16] | None:
        """The next block, or None after a short wait. Raises BrokenPipeError if samples were lost."""
        rest = self._block[self._filled :]
        count = self._alsa.snd_pcm_readi(self._pcm, ctypes.c_void_p(rest.ctypes.data), ctypes.c_ulong(len(rest)))
        if count in (0, -errno.EAGAIN, -errno.EINTR):
            self._alsa.snd_pcm_wait(self._pcm, _WAIT_MS)  # the next read repeats its error
            return None
        self._filled = (self._filled + self._call(count)) % len(self._block)
        return None if self._filled else self._block.copy()

    def waiting(self) -> int:
        """How many samples were captured after the last one that was read."""
        delay = ctypes.c_long()
        self._call(self._alsa.snd_pcm_delay(self._pcm, ctypes.byref(delay)))
        return max(0, delay.value)

    def restart(self) -> None:
        self._filled = 0
        self._call(self._alsa.snd_pcm_prepare(self._pcm))
        self._call(self._alsa.snd_pcm_start(self._pcm))

    def close(self) -> None:
        self._alsa.snd_pcm_close(self._pcm)

    @staticmethod
    def _call(result: int) -> int:
        if result < 0:
            raise OSError(-result, os.strerror(-result))
        return result
