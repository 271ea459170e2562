"""Publishes a profile's sources from a background thread."""

from __future__ import annotations

import time
from contextlib import ExitStack
from threading import Event, Thread

import zmq

from recorder.meta.profile.profile import Profile
from recorder.sim.fields import Tick
from recorder.sim.loopback import ANY_FREE_PORT, bind, is_local, on_loopback, require_free
from recorder.sim.publications import NAMES, USUAL_FPS, Publication, plan_publications, require_sendable
from recorder.sim.world.timeline import Timeline
from recorder.sources.publisher import Publisher


class Simulator:
    """Publishes inside a `with` block. Record with `self.profile`, which then has the endpoints that were bound.

    The arm repeats its task, with a rest between cycles. With `looping=False` it moves only on `perform`.
    """

    def __init__(self, profile: Profile, *, seed: int = 0, free_ports: bool = False, looping: bool = True) -> None:
        require_sendable(profile)
        self.profile = profile
        self.publications: list[Publication] = []
        networked = {name: source for name, source in profile.sources.items() if source.transport == "tcp"}
        self.remote_sources = [name for name, source in networked.items() if not is_local(source.endpoint)]
        self._free_ports = free_ports
        self._epoch = time.time() - time.monotonic()
        self.timeline = Timeline(seed, self._now(), looping=looping)
        self._senders: dict[str, Publisher | zmq.Socket[bytes]] = {}  # by bound endpoint
        self._stopped = Event()
        self._failure: Exception | None = None

    def __enter__(self) -> Simulator:
        with ExitStack() as cleanup:
            context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
            cleanup.callback(context.destroy, linger=0)
            self.profile = self._bind(context, cleanup)
            self.publications = plan_publications(self.profile)
            self._stopped.clear()
            thread = Thread(target=self._run, name="simulator", daemon=True)
            thread.start()
            cleanup.callback(thread.join)
            cleanup.callback(self._stopped.set)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()
        if self._failure:
            raise self._failure

    def perform(self, fumble: bool = False) -> float:
        """Resets the table and starts a cycle now. Returns the cycle's length in seconds. Thread-safe."""
        return self.timeline.perform(self._now(), fumble=fumble)

    def wait(self, seconds: float | None = None) -> None:
        """Returns early only if publishing fails. Leaving the `with` block then raises that error."""
        end = time.monotonic() + (float("inf") if seconds is None else seconds)
        # In short steps: Python handles a signal that comes just before a wait only when that wait ends.
        while (left := end - time.monotonic()) > 0 and not self._stopped.wait(min(left, 0.2)):
            pass

    def _now(self) -> float:
        """Unix time that never jumps."""
        return self._epoch + time.monotonic()

    def _bind(self, context: zmq.Context[zmq.Socket[bytes]], cleanup: ExitStack) -> Profile:
        bound: dict[str, str] = {}
        sources = {}
        for name, source in self.profile.sources.items():
            apart = self._free_ports and name in self.remote_sources  # two hosts may use one port number
            is_device = source.transport not in ("tcp", "ipc")  # its messages are sent over ZeroMQ instead
            wanted = source.endpoint if apart or is_device else on_loopback(source.endpoint)
            place = ANY_FREE_PORT if self._free_ports or is_device else wanted
            if source.protocol == "described":  # a Publisher owns its socket
                require_free(place)
                fps, robot_type = self.profile.fps or USUAL_FPS, self.profile.robot_type or "sim_arm"
                publisher = cleanup.enter_context(Publisher(place, fps=fps, names=NAMES, robot_type=robot_type))
                endpoint = publisher.endpoint
                self._senders[endpoint] = publisher
            elif wanted in bound:
                endpoint = bound[wanted]
            else:
                socket = context.socket(zmq.PUB)
                endpoint = bound[wanted] = bind(socket, place)
                self._senders[endpoint] = socket
            sources[name] = source.model_copy(update={"endpoint": endpoint})
        controls = self.profile.controls.model_copy(update={"zmq_keys": None} if self._free_ports else {})
        return self.profile.model_copy(update={"sources": sources, "controls": controls})

    def _run(self) -> None:
        try:
            self._publish()
        except Exception as failure:
            self._failure = failure
            self._stopped.set()

    def _publish(self) -> None:
        due = [self._now()] * len(self.publications)
        sent = [0] * len(self.publications)
        while not self._stopped.wait(max(0.0, min(due) - self._now())):
            index = due.index(min(due))
            publication, now = self.publications[index], self._now()
            tick = Tick(self.timeline.at(now - publication.latency_s), now, sent[index])
            if isinstance(sender := self._senders[publication.endpoint], Publisher):
                sender.send(publication.fields.at(tick), captured_at=tick.stamp)
            else:
                for frames in publication.messages(tick):
                    sender.send_multipart(frames)
            sent[index] += 1
            # Like a real sensor, skip the messages that are overdue instead of sending a burst.
            missed = max(0.0, now - due[index]) * publication.hz // 1
            due[index] += (1 + missed) / publication.hz
