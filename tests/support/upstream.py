"""Other projects' publishers, written from their wire formats. They share no code with our decoders or simulator."""

import json
import struct
import time
from base64 import b64encode

import msgpack
import numpy as np
import zmq

from .command import Recording, until
from .pictures import BITS, jpeg, numbered
from .robot import Ticking, bound


class Playing(Ticking):
    """Sends `compose(tick, stamp)` at a steady rate: a list of messages, each of them bytes or a list of frames."""

    def __init__(self, compose, hz=30, clock_offset_s=0.0):
        super().__init__(hz)
        self.compose, self._offset = compose, clock_offset_s
        self._socket, self.endpoint = bound(self._context)
        self.port = self.endpoint.rpartition(":")[2]

    def _publish(self, tick, stamp):
        for message in self.compose(tick % 2**BITS, stamp + self._offset):
            self._socket.send_multipart(message if isinstance(message, list) else [message])


class KeyedRecording(Recording):
    """With a key channel of its own."""

    def __init__(self, root, profile, *flags):
        self._context = zmq.Context()
        self._keys, endpoint = bound(self._context, kind=zmq.XPUB)
        super().__init__(root, profile, *flags, "--endpoint", f"keys={endpoint}")

    def __exit__(self, *_):
        super().__exit__()
        self._context.destroy()

    def start(self):
        self.next("ready")
        until(lambda: self._keys.poll(0), "a subscriber to the keys")
        self.press()
        self.next("started")

    def press(self):
        self._keys.send(b"c")

    def take(self, seconds=0.4):
        self.start()
        time.sleep(seconds)
        self._keys.send(b"c")
        return self.next("committed")


def numpy_map(array):
    """As msgpack-numpy 0.4.8 writes an array or a scalar."""
    if isinstance(array, np.generic):
        return {b"nd": False, b"type": array.dtype.str, b"data": array.tobytes()}
    return {b"nd": True, b"type": array.dtype.str, b"kind": b"", b"shape": array.shape, b"data": array.tobytes()}


def packb(message):
    return msgpack.packb(message, default=numpy_map)


def jpeg_maps(picture, stamp, names):
    return {"timestamps": dict.fromkeys(names, stamp), "images": dict.fromkeys(names, b64encode(picture).decode())}


def camera_maps(tick, stamp, names):
    """RGB through OpenCV's encoder, so swapped."""
    return jpeg_maps(jpeg(numbered(tick), swapped=True), stamp, names)


def gr00t_cameras(tick, stamp):
    return [packb(camera_maps(tick, stamp, ["ego_view", "left_wrist"]))]


def lerobot_image_server(tick, stamp):
    """Its loop also sends when no camera has a new frame."""
    return [json.dumps(camera_maps(tick, stamp, names)).encode() for names in ([], ["head_camera"])]


def lerobot_g1_state(tick, _):
    motors = [{"q": tick + n / 64, "dq": -n, "tau_est": 2.0 * n, "temperature": 40.0} for n in range(35)]
    imu = {"quaternion": [1, 0, 0, 0], "gyroscope": [1, 2, 3], "accelerometer": [4, 5, 6], "rpy": [0, 0, 0]}
    data = {"motor_state": motors, "imu_state": imu | {"temperature": 50}, "wireless_remote": "AAAA", "mode_machine": 5}
    return [json.dumps({"topic": "rt/lowstate", "data": data}).encode()]


def side_by_side(tick, count):
    """Camera n shows the tick plus 100 n."""
    return jpeg(np.hstack([numbered(tick + 100 * n, (640, 480)) for n in range(count)]))


def bare_jpeg(tick, _):
    return [jpeg(numbered(tick))]


def xr_test_mode(tick, stamp):
    return [struct.pack("dI", stamp, tick) + jpeg(numbered(tick))]


def raw_arrays(tick, stamp):
    rgb, q = numbered(tick), np.full(6, tick, np.float32)
    return [packb({"t": stamp, "front": rgb, "wrist": rgb[..., ::-1], "grey": rgb[..., 1], "q": q, "target": -q})]
