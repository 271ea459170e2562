"""Other projects' publishers, written from their wire formats. They share no code with our decoders or simulator."""

import base64
import json
import struct
import threading
import time

import msgpack
import numpy as np
import zmq

from .command import Recording, until
from .pictures import BITS, jpeg, numbered
from .robot import bound


class Playing:
    """Sends `compose(tick, stamp)` at a steady rate: a list of messages, each of them bytes or a list of frames."""

    def __init__(self, compose, hz=30, clock_offset_s=0.0):
        self.compose, self._hz, self._offset = compose, hz, clock_offset_s
        self._context = zmq.Context()
        self._socket, self.endpoint = bound(self._context)
        self.port = self.endpoint.rpartition(":")[2]
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._publish, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        self._context.destroy()

    def _publish(self):
        began, wall, tick = time.monotonic(), time.time() + self._offset, 0
        while not self._stop.wait(max(0, began + tick / self._hz - time.monotonic())):
            for message in self.compose(tick % 2**BITS, wall + tick / self._hz):
                self._socket.send_multipart(message if isinstance(message, list) else [message])
            tick += 1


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
        self._keys.send(b"c")
        self.next("started")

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


def camera_maps(tick, stamp, names):
    """RGB through OpenCV's encoder, so swapped."""
    text = base64.b64encode(jpeg(numbered(tick), swapped=True)).decode()
    return {"timestamps": dict.fromkeys(names, stamp), "images": dict.fromkeys(names, text)}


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


def sonic_packed(topic, **arrays):
    kinds = {"f": "f", "i": "i", "u": "u"}
    fields = [
        {"name": name, "dtype": "bool" if a.dtype == bool else f"{kinds[a.dtype.kind]}{8 * a.itemsize}"}
        | {"shape": a.shape}
        for name, a in arrays.items()
    ]
    header = json.dumps({"v": 3, "endian": "le", "count": 1, "fields": fields}).encode()
    return topic + header.ljust(1280, b"\0") + b"".join(a.tobytes() for a in arrays.values())
