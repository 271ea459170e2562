"""Asks Video4Linux which cameras there are, and what they offer. The layouts are those of linux/videodev2.h."""

from __future__ import annotations

import errno
import fcntl
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from recorder.sources.devices.modes import USUAL_FPS, USUAL_SIZE, VideoMode

DEVICES, SYSFS = Path("/dev"), Path("/sys/class/video4linux")
# By V4L2's code, best first: our name, and FFmpeg's.
FORMATS = {
    b"MJPG": ("mjpeg", "mjpeg"),
    b"JPEG": ("mjpeg", "mjpeg"),
    b"YUYV": ("yuyv", "yuyv422"),
    b"UYVY": ("uyvy", "uyvy422"),
    b"NV12": ("nv12", "nv12"),
    b"YU12": ("yuv420", "yuv420p"),
    b"RGB3": ("rgb", "rgb24"),
    b"BGR3": ("bgr", "bgr24"),
    b"GREY": ("grey", "gray"),
}
_READ, _READ_WRITE = 2, 3
_QUERYCAP = _READ, 0, struct.Struct("=16x32s32x4xII12x")  # card, capabilities, device_caps
_ENUM_FMT = _READ_WRITE, 2, struct.Struct("=II4x32x4s16x")  # index, type, pixelformat
_ENUM_FRAMESIZES = _READ_WRITE, 74, struct.Struct("=I4sI6I8x")  # index, pixel_format, type, one size or a range
_ENUM_FRAMEINTERVALS = _READ_WRITE, 75, struct.Struct("=I4sIII6I8x")  # also width and height, before the type
_CAPTURE = _DISCRETE = 1
_OUTPUT, _HAS_DEVICE_CAPS = 2, 0x80000000


def nodes(folder: Path) -> list[Path]:
    return sorted(folder.glob("video[0-9]*"), key=lambda node: (len(node.name), node.name))


def model(node: Path) -> str | None:
    """The camera's name. None for other nodes: a camera's metadata, a codec or an output."""
    with _opened(node) as device:
        if not (answer := _ask(device, _QUERYCAP, b"", 0, 0)):
            return None
    card, of_all_nodes, own = answer
    capabilities = own if of_all_nodes & _HAS_DEVICE_CAPS else of_all_nodes
    name = card.partition(b"\0")[0].decode(errors="replace").strip() or "camera"
    return name if capabilities & (_CAPTURE | _OUTPUT) == _CAPTURE else None


def listed_name(node: Path) -> str:
    """The node's name, without opening it. Empty if it is not known."""
    with suppress(OSError):
        return (SYSFS / node.name / "name").read_text(errors="replace").strip()
    return ""


def modes(node: Path, size: tuple[int, int] | None = None, fps: float | None = None) -> list[VideoMode]:
    """In the formats that we read. Where the driver gives a range or nothing, the nearest to `size` and `fps`."""
    with _opened(node) as device:
        offered = {answer[2] for answer in _listed(device, _ENUM_FMT, _CAPTURE, b"")}
        return [
            VideoMode(name, each, rate)
            for code, (name, _) in FORMATS.items()
            if code in offered
            for each in list(_sizes(device, code, size or USUAL_SIZE)) or [size or USUAL_SIZE]
            for rate in list(_rates(device, code, each, fps or USUAL_FPS)) or [0]
        ]


def stable_path(node: Path) -> Path:
    """A link that finds this camera again after it was unplugged, or else the node itself. It never waits."""
    by_id, by_port = (_links(node.parent / "v4l" / folder) for folder in ("by-id", "by-path"))
    if any(listed_name(other) == listed_name(node) for other in by_port.keys() - by_id.keys()):
        by_id = {}  # cameras of one model with no serial numbers compete for one link
    return by_id.get(node.resolve()) or by_port.get(node.resolve()) or node


def _links(folder: Path) -> dict[Path, Path]:
    """By their targets. Of several, the first in order: udev's later forms of a name sort after the usual one."""
    return {link.resolve(): link for link in sorted(folder.glob("*"), reverse=True)}


def _sizes(device: int, code: bytes, wanted: tuple[int, int]) -> Iterator[tuple[int, int]]:
    for _, _, kind, *sides in _listed(device, _ENUM_FRAMESIZES, code, *[0] * 7):
        if kind != _DISCRETE:
            yield _within(wanted[0], *sides[:3]), _within(wanted[1], *sides[3:])
        elif sides[0] and sides[1]:
            yield sides[0], sides[1]


def _within(wanted: int, least: int, most: int, step: int) -> int:
    side = min(max(wanted, least), most)
    return side - (side - least) % (step or 1)


def _rates(device: int, code: bytes, size: tuple[int, int], wanted: float) -> Iterator[float]:
    for _, _, _, _, kind, *fractions in _listed(device, _ENUM_FRAMEINTERVALS, code, *size, *[0] * 7):
        fastest, slowest = (fractions[n + 1] / (fractions[n] or 1) for n in (0, 2))
        yield fastest if kind == _DISCRETE else min(max(wanted, slowest), fastest)


def _listed(device: int, request: tuple[int, int, struct.Struct], *values: object) -> Iterator[tuple[Any, ...]]:
    for index in count():
        if not (answer := _ask(device, request, index, *values)):
            return
        yield answer


def _ask(device: int, request: tuple[int, int, struct.Struct], *values: object) -> tuple[Any, ...] | None:
    """None at the end of a list, or if the device does not know the request."""
    direction, number, layout = request
    try:
        code = direction << 30 | layout.size << 16 | ord("V") << 8 | number
        return layout.unpack(fcntl.ioctl(device, code, layout.pack(*values)))
    except OSError as error:
        if error.errno in (errno.EINVAL, errno.ENOTTY):
            return None
        raise


@contextmanager
def _opened(node: Path) -> Iterator[int]:
    device = os.open(node, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        yield device
    finally:
        os.close(device)
