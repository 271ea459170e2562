"""A publisher on loopback whose faults a test can switch on. Each message shows which tick it was captured at."""

import json
import threading
import time
from collections import deque
from dataclasses import dataclass, field

import msgpack
import numpy as np
import zmq

from .command import Recording
from .pictures import BITS, SIZE, jpeg, numbered

FPS = 30
TICKS_PER_ROW = 4  # the arm runs at 120 Hz
TICK_S = 1 / FPS / TICKS_PER_ROW
PATIENT = {"outage_after_s": 60}  # for a source in a long test, where a stall of the machine must be no outage


def bound(context, endpoint="tcp://127.0.0.1:*", kind=zmq.PUB):
    socket = context.socket(kind)
    socket.linger = 0
    socket.bind(endpoint)
    return socket, socket.last_endpoint.decode()


class Ticking:
    """Inside a `with` block, calls `_publish(tick, stamp)` at a steady rate. After a stall it catches up."""

    def __init__(self, hz):
        self._hz = hz
        self.late = set()  # the ticks that a stall of this process held up for long
        self._context = zmq.Context()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._began, self._began_wall = time.monotonic(), time.time()
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        self._context.destroy()

    def _run(self):
        tick = 0
        while not self._stop.wait(max(0, self._began + tick / self._hz - time.monotonic())):
            self._publish(tick, self._began_wall + tick / self._hz)
            if time.monotonic() - self._began - tick / self._hz > 0.3:
                self.late.add(tick)
            tick += 1


@dataclass
class Link:
    silent: bool = False
    clock_offset_s: float = 0.0
    late_ticks: int = 0
    junk: deque = field(default_factory=deque)  # messages to send besides: bytes, or lists of frames
    edit: object = None  # called with (tick, message); returns the message to send, or None to lose it
    restart: bool = False


class Robot(Ticking):
    """Picture n is captured with tick 4 n, and the first joint holds the tick. The action is the state negated."""

    def __init__(self, cameras=("front",), size=SIZE):
        super().__init__(FPS * TICKS_PER_ROW)
        self.cameras, self.size = cameras, size
        self.camera, self.arm = Link(), Link()
        self.encode = lambda number: jpeg(numbered(number, self.size))
        self._sockets, self.endpoints = {}, {}
        for name in ("camera", "arm", "keys"):
            self._sockets[name], self.endpoints[name] = bound(self._context)

    def tick(self):
        return (time.monotonic() - self._began) / TICK_S

    def press(self, key):
        """Returns the tick at which it was pressed."""
        self._sockets["keys"].send_string(key)
        return self.tick()

    def take(self, seconds, ending="c"):
        """The seconds count from the recorder's answer, so that a stall of the machine leaves no take empty."""

        def starts():
            return sum(len(recording.all("started")) for recording in Recording.running)

        before, start, give_up_at = starts(), self.press("c"), time.monotonic() + 2
        while Recording.running and starts() == before and time.monotonic() < give_up_at:
            time.sleep(0.005)
        time.sleep(seconds)
        return start, self.press(ending)

    def profile(self, **changes):
        def vector(field_name):
            joints = {"source": "arm", "field": field_name, "names": ["tick", "half"]}
            return {"parts": {"arm": joints, "gripper": {"source": "arm", "field": "hand.grip", "size": 1}}}

        arm = {"protocol": "msgpack", "topic": "state", "time_field": "t", "counter_field": "n"}
        return {
            "name": "test_rig",
            "robot_type": "test_arm",
            "fps": FPS,
            "sources": {
                "cams": {"endpoint": self.endpoints["camera"], "protocol": "gr00t-camera"},
                "arm": {"endpoint": self.endpoints["arm"], **arm},
            },
            "cameras": {name: {"source": "cams"} for name in self.cameras},
            "features": {"observation.state": vector("q"), "action": vector("target")},
            "controls": {"zmq_keys": self.endpoints["keys"]},
        } | changes

    def write_profile(self, folder, profile=None, **changes):
        path = folder / "rig.yaml"
        path.write_text(json.dumps(profile or self.profile(**changes)))
        return path

    def write_patient_profile(self, folder):
        sources = self.profile()["sources"]
        return self.write_profile(folder, sources={name: source | PATIENT for name, source in sources.items()})

    def _publish(self, tick, _):
        self._send("arm", self.arm, tick - self.arm.late_ticks, b"state", self._state)
        if (tick - self.camera.late_ticks) % TICKS_PER_ROW == 0:
            self._send("camera", self.camera, tick - self.camera.late_ticks, b"", self._pictures)

    def _send(self, name, link, tick, topic, compose):
        if link.restart:
            self._sockets[name].close()
            time.sleep(0.05)
            self._sockets[name], link.restart = bound(self._context, self.endpoints[name])[0], False
        while link.junk:
            junk = link.junk.popleft()
            self._sockets[name].send_multipart(junk if isinstance(junk, list) else [junk])
        if link.silent or tick < 0:
            return
        message = compose(tick, self._began_wall + tick * TICK_S + link.clock_offset_s)
        edit = link.edit
        if (message := edit(tick, message) if edit else message) is not None:
            self._sockets[name].send(topic + msgpack.packb(message))

    def _state(self, tick, stamp):
        return {"t": stamp, "n": tick, "q": [tick, tick / 2], "target": [-tick, -tick / 2], "hand": {"grip": 0.25}}

    def _pictures(self, tick, stamp):
        picture = self.encode(tick // TICKS_PER_ROW % 2**BITS)
        return {"timestamps": dict.fromkeys(self.cameras, stamp), "images": dict.fromkeys(self.cameras, picture)}


def assert_paired(episode, camera="front", late=frozenset()):
    """Every picture once, each beside the state and action of its own moment.

    A take waits only 0.5 s for its last messages. So its last rows may be stale, if their ticks are among the `late`.
    """
    shown, ticks = episode.shown(camera), episode["observation.state"][:, 0]
    if late and episode[f"capture.{camera}.stale"][-1]:
        fresh = int(np.argmax(episode[f"capture.{camera}.stale"]))
        last = int(ticks[max(fresh - 1, 0)])
        assert late & {*range(last, last + 2 * TICKS_PER_ROW)} and episode[f"capture.{camera}.stale"][fresh:].all()
        shown, ticks = shown[:fresh], ticks[:fresh]
    assert set(np.diff(shown) % 2**BITS) <= {1}
    laps = np.round((ticks / TICKS_PER_ROW - shown) / 2**BITS)  # the pictures' numbers wrap after 136 s
    assert np.abs(ticks - (shown + laps * 2**BITS) * TICKS_PER_ROW).max(initial=0) <= 1
    assert np.array_equal(episode["action"][:, :2], -episode["observation.state"][:, :2])
