"""What every recorder under test is asked to store."""

from collections.abc import Sequence
from typing import Any, TypeVar

T = TypeVar("T")
FPS = 30
SIZE = (640, 480)
JOINTS = 26
TASK = "put the cube in the bin"
VECTORS = ["observation.state", "action"]


def camera_names(cameras: int = 3) -> list[str]:
    return [f"camera_{n}" for n in range(cameras)]


def video_keys(cameras: int = 3) -> list[str]:
    return [f"observation.images.{name}" for name in camera_names(cameras)]


def features(cameras: int = 3, size: Sequence[int] = SIZE) -> dict[str, Any]:
    video = {"dtype": "video", "shape": (size[1], size[0], 3), "names": ["height", "width", "channels"]}
    vector = {"dtype": "float32", "shape": (JOINTS,), "names": [f"joint_{n}" for n in range(JOINTS)]}
    return {key: dict(video) for key in video_keys(cameras)} | {key: dict(vector) for key in VECTORS}


def played(pictures: Sequence[T], number: int, camera: int) -> T:
    """Forwards and backwards for ever, with each camera at another place."""
    last = len(pictures) - 1
    return pictures[abs((number + camera * last // 2 + last) % (2 * last) - last)]
