"""One publisher of a two-armed rig: `bimanual_rig.py NAME ENDPOINT START`. Each value shows when it was captured."""

import json
import sys
import time

import numpy as np
import zmq

from tests.support.pictures import BITS, jpeg, numbered
from tests.support.upstream import packb

JOINTS = ["base", "shoulder", "elbow", "forearm", "wrist", "flange"]
AUDIO_HZ, BLOCK = 16_000, 320
RATES = {"follower_left": 200, "follower_right": 200, "leader_left": 125, "leader_right": 125}
RATES |= {"side": 15, "top": 30, "wrist": 60, "ft": 500, "tactile": 120, "mic": AUDIO_HZ / BLOCK}
ARM_NUMBERS = {"follower_left": 1, "follower_right": 2, "leader_left": 3, "leader_right": 4}


def message(name, n, stamp, elapsed):
    """The frames after the topic."""
    if name in ARM_NUMBERS:
        q = [elapsed, ARM_NUMBERS[name], 0.1, 0.2, 0.3, 0.4]
        return [packb({"t": stamp, "epoch": int(stamp), "seq": n, "joint_names": JOINTS, "q": q, "gripper": 0.5})]
    if name == "ft":
        pair = {"sec": int(stamp), "nanosec": int(stamp % 1 * 1e9)}
        return [json.dumps({"stamp": pair, "fx": float(n), "fy": 0, "fz": 9.8, "tx": 0, "ty": 0, "tz": 0}).encode()]
    if name == "tactile":
        return [packb({"time_us": int(stamp * 1e6), "taxels": (np.arange(256).reshape(16, 16) + n).astype(np.uint16)})]
    if name == "mic":
        samples = (np.arange((n - 1) * BLOCK, n * BLOCK) % 2**15).astype(np.int16)
        return [packb({"t": stamp, "sample_rate": AUDIO_HZ, "pcm": samples})]
    picture = jpeg(numbered(n % 2**BITS))
    if name == "wrist":
        return [json.dumps({"stamp_ns": int(stamp * 1e9), "frame": n, "width": 96, "height": 64}).encode(), picture]
    return [packb({"t": stamp, "image": picture, "intrinsics": {"fx": 80.0, "fy": 81.0, "cx": 48.0, "cy": 32.0}})]


def phase_s(name):
    """No two are triggered together."""
    return list(RATES).index(name) * 0.0013


def publish(name, endpoint, start):
    socket = zmq.Context().socket(zmq.PUB)
    socket.bind(endpoint)
    n = int((time.time() - start) * RATES[name])
    while True:
        n += 1
        elapsed = n / RATES[name] + phase_s(name)
        time.sleep(max(0, start + elapsed - time.time()))
        socket.send_multipart([name.encode(), *message(name, n, start + elapsed, elapsed)])


if __name__ == "__main__":
    publish(sys.argv[1], sys.argv[2], float(sys.argv[3]))
