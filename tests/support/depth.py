"""Depth maps for tests, and a reader of depth videos written from LeRobot's formula."""

import av
import numpy as np

from .reading import read_json

KEY = "observation.images.range"
SHAPE = (48, 64)
FEATURE = {"dtype": "video", "shape": (*SHAPE, 1), "names": ["height", "width", "channels"]}
FEATURES = {KEY: FEATURE | {"info": {"is_depth_map": True}}, "action": {"dtype": "float32", "shape": (1,)}}


def depth_map(number, farthest=10_000):
    """Millimetres, in no order. The first pixel has no reading."""
    millimetres = np.random.default_rng(number).integers(200, farthest + 1, SHAPE, np.uint16)
    millimetres[0, 0] = 0
    return millimetres


def stated_error(millimetres):
    """As docs/reference/profile.md has it, for LeRobot's whole millimetres."""
    return np.where(millimetres <= 5500, 1, 2)


def read_depth(root, episode=0, key=KEY):
    """Millimetres, not rounded."""
    info = read_json(root / "meta/info.json")["features"][key]["info"]
    low, high, shift = info["video.depth_min"], info["video.depth_max"], info["video.shift"]
    with av.open(str(sorted((root / "videos" / key).rglob("*.mp4"))[episode])) as video:
        context = video.streams.video[0].codec_context
        assert (context.name, context.format.name) == ("hevc", "gray12le")
        shares = np.array([frame.to_ndarray() for frame in video.decode(video=0)]) / 4095
    if not info["video.use_log"]:
        return 1000 * (low + shares * (high - low))
    return 1000 * ((low + shift) * ((high + shift) / (low + shift)) ** shares - shift)
