"""The simulator's arm at work, seen by cameras whose images are older than their stamps say."""

from functools import lru_cache

import numpy as np

from recorder.sim.world.motion import PickAndPlace
from recorder.sim.world.scene import draw

SIZE = (160, 120)
TAKE_S = 4.8  # one pick and place, with a rest at each end
JOINTS = ["pan", "lift", "elbow", "flex", "roll", "grip"]


@lru_cache(64)
def _cycle(number):
    return PickAndPlace(number)


def world_at(seconds):
    """A new cycle begins every TAKE_S, with other places and another pace."""
    number, since = divmod(seconds, TAKE_S)
    return _cycle(int(number)).at(since - 0.2)


def state_at(seconds):
    return list(world_at(seconds).joints)


def action_at(seconds):
    """The state follows it by `TARGET_LEAD_S`."""
    return list(world_at(seconds).targets)


def image_at(seconds, view="front", size=SIZE):
    """RGB. For a hidden lag, stamp `image_at(seconds - lag_s)` with `seconds`. The views are `scene.View`."""
    return draw(world_at(seconds), view, size, seconds)


def features(cameras, size=SIZE):
    joints = {"dtype": "float32", "shape": (len(JOINTS),), "names": JOINTS}
    video = {"dtype": "video", "shape": (size[1], size[0], 3), "names": ["height", "width", "channels"]}
    return {"observation.state": joints, "action": joints} | {f"observation.images.{name}": video for name in cameras}


def write_lagging(root, lags_ms, takes=10, fps=30, size=SIZE, first=0, **options):
    """A dataset with a camera for each entry of `lags_ms`. A camera's name starts with its view: `wrist_2`."""
    from recorder import DatasetWriter

    with DatasetWriter.create(root, fps, features(lags_ms, size), "put the cube in the bin", **options) as writer:
        for take in range(first, first + takes):
            for seconds in take * TAKE_S + np.arange(int(TAKE_S * fps)) / fps:
                images = {
                    f"observation.images.{name}": image_at(seconds - lag / 1000, name.split("_")[0], size)
                    for name, lag in lags_ms.items()
                }
                writer.add_frame(images | {"observation.state": state_at(seconds), "action": action_at(seconds)})
            writer.save_episode()
    return root
