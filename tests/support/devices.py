"""Stand-ins for devices. Each lies below the real library: FFmpeg's V4L2 input, ALSA or librealsense.

A process sees them if its environment has their `env`.
"""

import ctypes.util
import os
import shutil
import struct
import subprocess
import threading
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import simplejpeg

SCRIPTS = Path(__file__).parents[1] / "scripts"
IMAGES = 30  # a camera repeats this many
CAPTURE, METADATA = 0x1, 0x800000
_SLOT_UNIT = 65536  # a multiple of any page size


def grey_level(number):
    """The left half of a camera's frame has this level, and the right half is red."""
    return 16 + number % IMAGES * 7


class V4l2Devices:
    """A folder like /dev."""

    def __init__(self, folder):
        if not (shutil.which("cc") and Path("/usr/include/linux/videodev2.h").exists()):
            pytest.skip("needs a C compiler and Linux's headers")
        self.folder, self.sysfs = folder / "dev", folder / "sysfs"
        self.folder.mkdir()
        library = folder / "v4l2_camera.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, SCRIPTS / "v4l2_camera.c"], check=True)
        self.env = {"LD_PRELOAD": str(library)}

    def plug(self, number, code="MJPG", size=(160, 120), fps=30, model="Webcam", links=(), **faults):
        """`links` are like `by-id/NAME`. `faults` may be `error`, an errno, `damaged`, an image, and `kind`."""
        frames = [b"" if n == faults.get("damaged") else _frame(code, size, grey_level(n)) for n in range(IMAGES)]
        slot = -(-max(map(len, frames)) // _SLOT_UNIT) * _SLOT_UNIT
        mode = (faults.get("kind", CAPTURE), code.encode(), *size, fps, IMAGES, slot, faults.get("error", 0))
        header = struct.pack(f"=8s32sI4s{6 + IMAGES}I", b"stand-in", model.encode(), *mode, *map(len, frames))
        (new := self.folder / "new").write_bytes(b"".join(part.ljust(slot, b"\0") for part in (header, *frames)))
        (listed := self.sysfs / f"video{number}").mkdir(parents=True, exist_ok=True)
        (listed / "name").write_text(f"{model}\n")
        for link in (self.folder / "v4l" / name for name in links):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(f"../../video{number}")
        return new.rename(self.folder / f"video{number}")

    def unplug(self, number):
        node = self.folder / f"video{number}"
        for path in [*(link for link in self.folder.glob("v4l/*/*") if link.resolve() == node.resolve()), node]:
            path.unlink()


def _frame(code, size, level):
    width, height = size
    image = np.full((height, width, 3), [255, 0, 0], np.uint8)
    image[:, : width // 2] = level
    yuv = np.full((height, width, 3), [81, 90, 240], np.uint8)  # BT.601, in its limited range
    yuv[:, : width // 2] = [round(16 + level * 219 / 255), 128, 128]
    y, u, v = yuv[:, ::2].transpose(2, 0, 1)
    planes = {
        "YUYV": [np.dstack([y, u, y, v])],
        "UYVY": [np.dstack([u, y, v, y])],
        "NV12": [yuv[..., 0], np.dstack([u, v])[::2]],
        "YU12": [yuv[..., 0], u[::2], v[::2]],
        "RGB3": [image],
        "BGR3": [image[..., ::-1]],
        "GREY": [image[..., 1]],
    }
    if code in planes:
        return b"".join(plane.tobytes() for plane in planes[code])
    jpeg = simplejpeg.encode_jpeg(image, 95, colorsubsampling="422")
    while 0 < (start := jpeg.find(b"\xff\xc4")) < jpeg.find(b"\xff\xda"):  # USB cameras send no Huffman tables
        jpeg = jpeg[:start] + jpeg[start + 2 + int.from_bytes(jpeg[start + 2 : start + 4], "big") :]
    return jpeg


class AlsaDevice:
    """ALSA's `default` input, fed through a pipe at 16 kHz. Each sample is one more than the last."""

    def __init__(self, folder):
        if not ctypes.util.find_library("asound"):
            pytest.skip("needs ALSA's library")
        os.mkfifo(pipe := folder / "microphone")
        (settings := folder / "asound.conf").write_text(
            f'pcm.default {{ type file; slave.pcm {{ type null }}; file "/dev/null"; infile "{pipe}"; format raw }}'
        )
        self.env = {"ALSA_CONFIG_PATH": str(settings)}
        self.is_silent = False
        self._pipe, self._stopping = pipe, threading.Event()
        self._thread = threading.Thread(target=self._feed)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()

    def _feed(self):
        pipe, block, start = None, 0, time.monotonic()
        while not self._stopping.wait(start + (block := block + 1) / 50 - time.monotonic()):
            try:  # as a microphone, it keeps nothing while nobody listens
                pipe = pipe or os.open(self._pipe, os.O_WRONLY | os.O_NONBLOCK)
                if not self.is_silent:
                    os.write(pipe, np.arange(320 * block, 320 * block + 320).astype("<i2").tobytes())
            except OSError:
                pipe = pipe and os.close(pipe)
        if pipe:
            os.close(pipe)


class SoftwareRealSense:
    """Its serial number is 123456. It is plugged in while `plug` exists."""

    def __init__(self, folder):
        if not find_spec("pyrealsense2"):
            pytest.skip("needs pyrealsense2")
        (site := folder / "realsense").mkdir()
        shutil.copy(SCRIPTS / "software_realsense.py", site / "sitecustomize.py")
        self.plug = site / "plug"
        self.plug.touch()
        path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
        self.env = {"PYTHONPATH": path, "REALSENSE_PLUG": str(self.plug)}
