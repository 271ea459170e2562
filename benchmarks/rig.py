"""The rig that recording is measured on: three cameras and an arm, published on loopback from this process."""

import json
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import msgpack
import numpy as np
import pybase64
import zmq

from benchmarks.footage import Clip
from benchmarks.peers.features import CAMERAS, FPS, JOINTS, TASK
from benchmarks.processes import Event, Program, recorder
from recorder.streams.sim.loopback import ANY_FREE_PORT, bind

STATE_HZ = 200


class Publisher:
    """Sends `compose(number, stamp)` at a steady rate, catching up if it is held back."""

    def __init__(self, context: zmq.Context, rate_hz: float, compose: Callable[[int, float], bytes]) -> None:
        self._socket = context.socket(zmq.PUB)
        self.endpoint = bind(self._socket, ANY_FREE_PORT)
        self._rate_hz, self._compose = rate_hz, compose
        self._began, self._began_wall = time.monotonic(), time.time()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._publish, daemon=True)
        self._thread.start()

    def number_at(self, time_ns: int) -> int:
        return round((time_ns / 1e9 - self._began_wall) * self._rate_hz)

    def stop(self) -> None:
        self._stop.set()
        self._thread.join()

    def _publish(self) -> None:
        number = 0
        while not self._stop.wait(max(0, self._began + number / self._rate_hz - time.monotonic())):
            self._socket.send(self._compose(number, self._began_wall + number / self._rate_hz))
            number += 1


class Rig:
    def __init__(self, clip: Clip, folder: Path, fps: int = FPS, names: Sequence[str] = CAMERAS) -> None:
        self._clip, self._names, self._random = clip, names, np.random.default_rng(0)
        self._context = zmq.Context()
        self.cameras = Publisher(self._context, fps, self._pictures)
        self._arm = Publisher(self._context, STATE_HZ, self._state)
        self._keys = self._context.socket(zmq.PUB)
        arm = {"endpoint": self._arm.endpoint, "protocol": "msgpack", "topic": "state", "time_field": "t"}
        profile = {
            "name": "benchmark",
            "fps": fps,
            "sources": {"cams": {"endpoint": self.cameras.endpoint, "protocol": "gr00t-camera"}, "arm": arm},
            "cameras": {name: {"source": "cams"} for name in names},
            "features": {
                key: {"parts": {"arm": {"source": "arm", "field": field, "size": JOINTS}}}
                for key, field in (("observation.state", "q"), ("action", "target"))
            },
            "controls": {"zmq_keys": bind(self._keys, ANY_FREE_PORT)},
        }
        self.profile = folder / "rig.yaml"
        self.profile.write_text(json.dumps(profile))

    def __enter__(self) -> "Rig":
        return self

    def __exit__(self, *_: object) -> None:
        self.cameras.stop()
        self._arm.stop()
        self._context.destroy()

    def record(self, root: Path, version: str = "v3.0") -> Program:
        return recorder("record", root, "--profile", self.profile, "--task", TASK, "--format", version)

    def press(self, key: str) -> float:
        """Returns the monotonic time."""
        now = time.monotonic()
        self._keys.send_string(key)
        return now

    def take(self, program: Program, seconds: float) -> tuple[float, Event]:
        """When the take was saved, and its `committed` event."""
        began = self.press("c")
        program.next("started", timeout=30)
        time.sleep(max(0, began + seconds - time.monotonic()))
        return self.press("c"), program.next("committed")

    def _pictures(self, number: int, stamp: float) -> bytes:
        wrap = pybase64.b64encode_as_string if self._clip.swapped else bytes
        images = {name: wrap(self._clip.jpeg(number, camera)) for camera, name in enumerate(self._names)}
        return msgpack.packb({"timestamps": dict.fromkeys(self._names, stamp), "images": images})

    def _state(self, _: int, stamp: float) -> bytes:
        joints, targets = self._random.normal(size=(2, JOINTS)).tolist()
        return b"state" + msgpack.packb({"t": stamp, "q": joints, "target": targets})
