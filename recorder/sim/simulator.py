"""Publishes a profile's sources from a background thread."""

from __future__ import annotations

import time
from contextlib import ExitStack
from threading import Event, Thread

import zmq

from recorder.meta.profile.profile import Profile
from recorder.sim.feeds import NAMES, USUAL_FPS, Feed, plan_feeds
from recorder.sim.fields import Tick
from recorder.sim.loopback import ANY_FREE_PORT, bind, is_local, on_loopback, require_free
from recorder.sim.world.motion import Moment
from recorder.sim.world.timeline import Timeline
from recorder.sources.publisher import Publisher


class Simulator:
    """Publishes inside a `with` block. There, `profile` names the endpoints that were bound: record with that one.

    The arm repeats its task with a rest between, or with `looping=False` moves only on `perform`.
    """

    def __init__(self, profile: Profile, *, seed: int = 0, free_ports: bool = False, looping: bool = True) -> None:
        self.profile = profile
        self.feeds: list[Feed] = []
        self.remote_sources = [name for name, source in profile.sources.items() if not is_local(source.endpoint)]
        self._free_ports = free_ports
        self._epoch = time.time() - time.monotonic()
        self._timeline = Timeline(seed, self._now(), looping=looping)
        self._sockets: dict[str, zmq.Socket[bytes]] = {}
        self._describing: dict[str, Publisher] = {}
        self._stopped = Event()
        self._failure: Exception | None = None

    def __enter__(self) -> Simulator:
        with ExitStack() as cleanup:
            context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
            cleanup.callback(context.destroy, linger=0)
            self.profile = self._bind(context, cleanup)
            self.feeds = plan_feeds(self.profile)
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
        """Lays the table afresh and starts a cycle now; returns its seconds. Any thread may call it."""
        return self._timeline.perform(self._now(), fumble=fumble)

    def moment_at(self, stamp: float) -> Moment:
        """The truth behind the messages that carry this stamp."""
        return self._timeline.at(stamp)

    def wait(self, seconds: float | None = None) -> None:
        """Returns early only if publishing has failed; leaving the `with` block then raises the cause."""
        self._stopped.wait(seconds)

    def _now(self) -> float:
        """Unix time that never steps."""
        return self._epoch + time.monotonic()

    def _bind(self, context: zmq.Context[zmq.Socket[bytes]], cleanup: ExitStack) -> Profile:
        bound: dict[str, str] = {}
        sources = {}
        for name, source in self.profile.sources.items():
            apart = self._free_ports and name in self.remote_sources  # two hosts may use one port number
            wanted = source.endpoint if apart else on_loopback(source.endpoint)
            place = ANY_FREE_PORT if self._free_ports else wanted
            if source.protocol == "described":  # it has a socket to itself
                require_free(place)
                fps, robot_type = self.profile.fps or USUAL_FPS, self.profile.robot_type or "sim_arm"
                publisher = cleanup.enter_context(Publisher(place, fps=fps, names=NAMES, robot_type=robot_type))
                self._describing[publisher.endpoint] = publisher
                sources[name] = source.model_copy(update={"endpoint": publisher.endpoint})
                continue
            if wanted not in bound:
                socket = context.socket(zmq.PUB)
                bound[wanted] = bind(socket, place)
                self._sockets[bound[wanted]] = socket
            sources[name] = source.model_copy(update={"endpoint": bound[wanted]})
        controls = self.profile.controls.model_copy(update={"zmq_keys": None} if self._free_ports else {})
        return self.profile.model_copy(update={"sources": sources, "controls": controls})

    def _run(self) -> None:
        try:
            self._publish()
        except Exception as failure:
            self._failure = failure
            self._stopped.set()

    def _publish(self) -> None:
        due = [self._now()] * len(self.feeds)
        sent = [0] * len(self.feeds)
        while not self._stopped.wait(max(0.0, min(due) - self._now())):
            index = due.index(min(due))
            feed, now = self.feeds[index], self._now()
            tick = Tick(self.moment_at(now - feed.latency_s), now, sent[index])
            if feed.endpoint in self._describing:
                self._describing[feed.endpoint].send(feed.fields.at(tick), captured_at=tick.stamp)
            else:
                self._sockets[feed.endpoint].send(feed.message(tick))
            sent[index] += 1
            missed = max(0.0, now - due[index]) * feed.hz // 1  # skipped, as by a sensor, and not sent in a burst
            due[index] += (1 + missed) / feed.hz
