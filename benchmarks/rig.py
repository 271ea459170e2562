"""The rig that recording is measured on: cameras and an arm, published on loopback from this process."""

import heapq
import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgpack
import numpy as np
import pybase64
import zmq

from benchmarks.footage import Clip
from benchmarks.peers.features import FPS, JOINTS, TASK, camera_names, played
from benchmarks.processes import Event, Program, recorder
from recorder.meta.profile.profile import load_profile
from recorder.sim.loopback import ANY_FREE_PORT, bind
from recorder.sim.packers import PACKERS
from recorder.sim.simulator import Simulator

STATE_HZ = 200
# What the real `g1_debug` holds besides the fields that are recorded. It must be unpacked all the same.
UNUSED_DEBUG_FIELDS = {"body_dq": 29, "hand_dq": 14, "motor_temperature": 58, "imu": 10, "display": 110}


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
    """JPEG cameras and a 200 Hz arm, until a `send_` method adds to them or replaces them."""

    def __init__(self, clip: Clip, folder: Path, fps: int = FPS, cameras: int = 3) -> None:
        self._clip, self._fps, self._names = clip, fps, camera_names(cameras)
        self._random, self._held = np.random.default_rng(0), ExitStack()
        self._context = zmq.Context()
        self._held.callback(self._context.destroy)
        self.cameras = self._publish(fps, self._pictures)
        self._arm = self._publish(STATE_HZ, self._state)
        self._keys = self._context.socket(zmq.PUB)
        self.profile = folder / "rig.yaml"
        self.settings: dict[str, Any] = {
            "name": "benchmark",
            "fps": fps,
            "sources": {
                "cams": {"endpoint": self.cameras.endpoint, "protocol": "gr00t-camera"},
                "arm": _stamped(self._arm) | {"topic": "state"},
            },
            "cameras": {name: {"source": "cams"} for name in self._names},
            "features": {
                key: {"parts": {"arm": {"source": "arm", "field": field, "size": JOINTS}}}
                for key, field in (("observation.state", "q"), ("action", "target"))
            },
            "controls": {"zmq_keys": bind(self._keys, ANY_FREE_PORT)},
        }

    def __enter__(self) -> "Rig":
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def send_arrays(self, arrays: list[Any], **settings: object) -> None:
        """In place of the JPEGs."""

        def compose(number: int, stamp: float) -> bytes:
            shown = {name: played(arrays, number, camera) for camera, name in enumerate(self._names)}
            return PACKERS["msgpack"]({"t": stamp} | shown)

        self.cameras.stop()
        self.cameras = self._publish(self._fps, compose)
        self.settings["sources"]["cams"] = _stamped(self.cameras)
        self.settings["cameras"] = {name: {"source": "cams", **settings} for name in self._names}

    def send_h264(self, streams: list[list[bytes]]) -> None:
        """In place of the JPEGs. Each camera's packets are played in a loop."""

        def compose(number: int, stamp: float) -> bytes:
            sent = {name: packets[number % len(packets)] for name, packets in zip(self._names, streams, strict=True)}
            return msgpack.packb({"timestamps": dict.fromkeys(self._names, stamp), "images": sent})

        self.cameras.stop()
        self.cameras = self._publish(self._fps, compose)
        self.settings["sources"]["cams"]["endpoint"] = self.cameras.endpoint

    def send_torques(self) -> None:
        """At 1 kHz, beside the arm."""
        values = self._random.normal(size=(1000, JOINTS)).tolist()
        fast = self._publish(1000, lambda n, stamp: msgpack.packb({"t": stamp, "torque": values[n % len(values)]}))
        self.settings["sources"]["fast"] = _stamped(fast)
        part = {"source": "fast", "field": "torque", "size": JOINTS}
        self.settings["features"]["observation.effort"] = {"parts": {"torque": part}}

    def send_sonic(self) -> None:
        """In place of the arm. The simulator plays everything of that profile but the cameras."""
        self._arm.stop()
        profile = load_profile("g1_sonic")
        sources = {name: source for name, source in profile.sources.items() if name != "cameras"}
        sources["g1_debug"] = dict(sources["g1_debug"]) | {"expect": sources["g1_debug"].expect | UNUSED_DEBUG_FIELDS}
        simulator = self._held.enter_context(Simulator(profile.changed(sources=sources, cameras={}), free_ports=True))
        places = {name: source.endpoint for name, source in simulator.profile.sources.items()}
        places |= {"cameras": self.cameras.endpoint, "keys": self.settings["controls"]["zmq_keys"]}
        self.settings = profile.moved(places=places).model_dump(mode="json", exclude_none=True)
        views = zip(("ego_view", "left_wrist", "right_wrist"), self._names, strict=True)
        self.settings["cameras"] = {name: {"source": "cameras", "key": key} for name, key in views}

    def computed(self, first_ns: int, seconds: float) -> Iterator[tuple[int, str, bytes]]:
        """The arrival, source and frame of each message that the JPEG cameras and the arm would send."""

        def sent(source: str, hz: int, compose: Callable[[int, float], bytes]) -> Iterator[tuple[int, str, bytes]]:
            for number in range(round(seconds * hz)):
                at_ns = first_ns + number * 10**9 // hz
                yield at_ns + 10**6, source, compose(number, at_ns / 1e9)

        return heapq.merge(sent("cams", self._fps, self._pictures), sent("arm", STATE_HZ, self._state))

    def record(self, root: Path, *flags: object) -> Program:
        self.profile.write_text(json.dumps(self.settings))
        return recorder("record", root, "--profile", self.profile, "--task", TASK, *flags)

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

    def _publish(self, rate_hz: int, compose: Callable[[int, float], bytes]) -> Publisher:
        publisher = Publisher(self._context, rate_hz, compose)
        self._held.callback(publisher.stop)
        return publisher


def _stamped(publisher: Publisher) -> dict[str, str]:
    return {"endpoint": publisher.endpoint, "protocol": "msgpack", "time_field": "t"}
