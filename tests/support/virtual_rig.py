"""A camera, an arm and an operator on virtual time, for the real capture loop, journals and builder."""

import select
from collections import deque
from types import SimpleNamespace

import msgpack

from recorder.capture.inputs import Inputs
from recorder.capture.loop import CaptureLoop
from recorder.capture.takes.schedule import TaskSchedule
from recorder.meta.profile.profile import Profile
from recorder.sources.clocks import SECOND
from recorder.writers.workspace.workspace import Workspace
from tests.support.pictures import jpeg, numbered
from tests.support.robot import FPS, TICKS_PER_ROW

_START_NS = 1_800_000_000 * SECOND
_TICK_NS = SECOND // FPS // TICKS_PER_ROW
_RECONNECT_NS = SECOND // 20  # after a frozen process resumes, its sockets are empty for a moment


def _vector(field):
    return {"parts": {"arm": {"source": "arm", "field": field, "size": 2}}}


PROFILE = Profile(
    name="virtual",
    fps=FPS,
    sources={
        "cams": {"endpoint": "ipc://cams", "protocol": "gr00t-camera"},
        "arm": {"endpoint": "ipc://arm", "protocol": "msgpack", "time_field": "t"},
    },
    cameras={"front": {"source": "cams"}},
    features={"observation.state": _vector("q"), "action": _vector("target")},
)


class _Queue:
    """A transport whose messages the rig puts in."""

    def __init__(self):
        self.pollable, self.waiting = object(), deque()

    def receive(self, now, at_most):
        return [([self.waiting.popleft()], now()) for _ in range(min(at_most, len(self.waiting)))]


class VirtualRig:
    """The loop's clock, keys and display. Time passes only when the loop waits, or in `freeze`.

    Its messages are those of `Robot`, so `assert_paired` applies.
    """

    can_ask, pollable = False, "keys"

    def __init__(self):
        self.events, self.signals = [], SimpleNamespace(came=False)
        self.camera_late_ticks, self.padding, self.arm_is_silent = 0, b"", False
        self.arm_every_ticks, self.arm_stamp, self.camera_stamp = 1, float, float
        self.on_status = lambda status: None
        self._now, self._tick, self._held_until = _START_NS, 0, 0
        self._transports, self._commands = {"cams": _Queue(), "arm": _Queue()}, []
        self._script, self._resume_at = None, 0

    def record(self, root, script, profile=PROFILE, **schedule):
        """`script` is a generator that yields seconds to wait. It starts at `ready`, and its end stops the run."""
        self._script, inputs = script, Inputs(profile, self._transports, [self], self, self._poll)
        with (workspace := Workspace(root)).claim():
            loop = CaptureLoop(workspace, profile, TaskSchedule({"task": None}, **schedule), inputs, self, self)
            return loop.run(self.signals)

    def press(self, command):
        self._commands.append(command)

    def freeze(self, seconds):
        self._now += round(seconds * SECOND)
        self._held_until = self._now + _RECONNECT_NS

    def stall(self, seconds):
        """Only the loop's thread is held up, so the sockets go on filling."""
        self._now += round(seconds * SECOND)

    def wait_for_builder(self):
        select.select(self._descriptors, [], [], 0.5)

    def named(self, *names):
        return [event for event in self.events if event.event in names]

    def now(self):
        return self._now

    def system_lead(self):
        return 0

    def is_settled(self, _):
        return True

    def read(self, _):
        commands, self._commands = self._commands, []
        return commands

    def event(self, event):
        self.events.append(event)

    def status(self, status):
        self.on_status(status)

    def _poll(self, polled, timeout_ms):
        watched, end = [pollable for pollable, _ in polled], self._now + timeout_ms * 10**6
        is_scripted = self.named("ready") and not self.signals.came
        # The builder is a real process, so starting and finishing take real time.
        self._descriptors = [pollable for pollable in watched if isinstance(pollable, int)]
        ready = select.select(self._descriptors, [], [], 0 if is_scripted else 0.01)[0]
        while True:
            if is_scripted and self._now >= self._resume_at:
                self._run_script()
            self._publish()
            ready += [
                queue.pollable for queue in self._transports.values() if queue.waiting and queue.pollable in watched
            ]
            ready += [self.pollable] if self._commands else []
            if ready or self._now >= end:
                return [(pollable, 1) for pollable in ready]
            self._now += 10**6

    def _run_script(self):
        seconds = next(self._script, None)
        self.signals.came = seconds is None
        self._resume_at = self._now + round((seconds or 0) * SECOND)

    def _publish(self):
        while self._held_until <= self._now >= _START_NS + self._tick * _TICK_NS:
            tick, shot = self._tick, self._tick - self.camera_late_ticks
            self._tick += 1
            if not self.arm_is_silent and tick % self.arm_every_ticks == 0:
                self._send("arm", t=self.arm_stamp(_seconds(tick)), q=[tick, tick / 2], target=[-tick, -tick / 2])
            if shot >= 0 and shot % TICKS_PER_ROW == 0:
                image = jpeg(numbered(shot // TICKS_PER_ROW))
                self._send(
                    "cams",
                    timestamps={"front": self.camera_stamp(_seconds(shot))},
                    images={"front": image},
                    padding=self.padding,
                )

    def _send(self, source, **fields):
        self._transports[source].waiting.append(msgpack.packb(fields))


def _seconds(tick):
    return (_START_NS + tick * _TICK_NS) / SECOND
