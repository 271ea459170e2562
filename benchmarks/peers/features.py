"""What every recorder under test is asked to store."""

from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")
FPS = 30
CAMERAS = ("front", "left", "right")
SHAPE = (480, 640, 3)
JOINTS = 26
TASK = "put the cube in the bin"

VIDEOS = [f"observation.images.{name}" for name in CAMERAS]
VECTORS = ["observation.state", "action"]
FEATURES = {key: {"dtype": "video", "shape": SHAPE, "names": ["height", "width", "channels"]} for key in VIDEOS} | {
    key: {"dtype": "float32", "shape": (JOINTS,), "names": [f"joint_{n}" for n in range(JOINTS)]} for key in VECTORS
}


def played(pictures: Sequence[T], number: int, camera: int) -> T:
    """Forwards and backwards for ever, with each camera at another place."""
    last = len(pictures) - 1
    return pictures[abs((number + camera * last // 2 + last) % (2 * last) - last)]
