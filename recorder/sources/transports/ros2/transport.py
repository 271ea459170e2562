"""The `ros2:` transport. All topics share one node in one process, which costs the robot's network one participant."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Callable
from functools import lru_cache
from importlib.util import find_spec

import msgpack

from recorder.errors import InputError, RecorderError
from recorder.meta.profile.rig import Source
from recorder.sources.discovery import FoundSource
from recorder.sources.protocols.ros2.topics import sources_in, topic_of
from recorder.sources.schemas import schema_frame
from recorder.sources.transports.base import LinkDownError, Received, Transport
from recorder.sources.transports.driver import DriverTransport
from recorder.sources.transports.driver_process import Outbox
from recorder.sources.transports.inbox import Inbox
from recorder.sources.transports.ros2.graph import list_topics
from recorder.sources.transports.ros2.node import TopicListener, forward_for_ever, listening_node, no_rclpy
from recorder.sources.transports.zeromq import Socket

_TOPIC = re.compile(r"(/[A-Za-z_][A-Za-z0-9_]*)+")
_WATCH_EVERY_S = 0.1


class Ros2Topic(Transport):
    PROTOCOL = "ros2"
    pollable: Socket

    @classmethod
    def discover(cls, endpoint: str) -> list[FoundSource]:
        _require_rclpy()
        if not (found := sources_in(list_topics(), topic_of(endpoint))):
            remedy = "Check that its nodes run, and that ROS_DOMAIN_ID and RMW_IMPLEMENTATION are the same as theirs"
            return [FoundSource(endpoint, left_out=f"nothing is published there. {remedy}")]
        return found

    def __init__(self, source: Source, has_images: bool) -> None:
        self.topic, self.has_images = topic_of(source.endpoint), has_images
        if not _TOPIC.fullmatch(self.topic):
            raise InputError(f"{source.endpoint} names no topic. Write it like ros2:/joint_states.")
        _require_rclpy()
        self.inbox = Inbox(has_images)
        self.pollable = self.inbox.socket
        self.node_failure: str | None = None
        self._latest_ns = 0
        _NODE.join(self)

    def receive(self, now: Callable[[], int], at_most: int) -> list[Received]:
        _NODE.watch()
        messages: list[Received] = []
        for (about, *payloads), sent_ns in self.inbox.take(now, at_most):
            name, definition, ages_ns = msgpack.unpackb(about)
            schema = schema_frame(name, "ros2msg", "cdr", definition)
            for payload, age_ns in zip(payloads, ages_ns, strict=True):
                self._latest_ns = max(self._latest_ns, sent_ns - age_ns)
                messages.append(([schema, payload], self._latest_ns))
        if messages:
            return messages
        self.inbox.raise_failure()
        failure, self.node_failure = self.node_failure, None
        if failure:
            raise LinkDownError(failure)
        return []

    def close(self) -> None:
        _NODE.leave(self)
        self.inbox.close()


class _NodeDriver(DriverTransport):
    """Its own socket carries no message. Its source's `topic` lists each topic, with the address to send it to."""

    @classmethod
    def drive(cls, source: Source, outbox: Outbox) -> None:
        listeners = [
            TopicListener(topic, _outbox(address, has_images), has_images)
            for topic, address, has_images in json.loads(source.topic)
        ]
        with listening_node() as node:
            forward_for_ever(node, listeners, outbox)


_outbox = lru_cache(None)(Outbox)  # `drive` may be called again, and an address takes only one connection


class _SharedNode:
    """Starts the process once the sources are open, and again if it dies or hangs."""

    def __init__(self) -> None:
        self._topics: list[Ros2Topic] = []
        self._driver: _NodeDriver | None = None
        self._due = 0.0

    def join(self, topic: Ros2Topic) -> None:
        self._topics.append(topic)
        self._stop(wait_s=0)

    def leave(self, topic: Ros2Topic) -> None:
        self._topics.remove(topic)
        if not self._topics:
            self._stop(wait_s=0)

    def watch(self) -> None:
        if (now := time.monotonic()) < self._due:
            return
        self._due = now + _WATCH_EVERY_S
        try:
            self._driver = self._driver or self._start()
            self._driver.receive(time.time_ns, 100)
        except (RecorderError, OSError) as error:
            for topic in self._topics:
                topic.node_failure = str(error)
            if not isinstance(error, LinkDownError):
                self._stop(wait_s=_NodeDriver.RETRY_S)

    def _start(self) -> _NodeDriver:
        topics = [(each.topic, each.inbox.listen(), each.has_images) for each in self._topics]
        return _NodeDriver(Source(endpoint="ros2:", protocol="ros2", topic=json.dumps(topics)), has_images=False)

    def _stop(self, wait_s: float) -> None:
        if self._driver:
            self._driver.close()
        self._driver, self._due = None, time.monotonic() + wait_s


_NODE = _SharedNode()


def _require_rclpy() -> None:
    if find_spec("rclpy") is None:
        raise no_rclpy("it is not on the path")
