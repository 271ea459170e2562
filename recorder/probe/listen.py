"""Subscribes to endpoints for a fixed time, and collects their messages and connection events."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

import zmq
from pydantic import ValidationError
from zmq.utils.monitor import parse_monitor_message

from recorder.errors import InputError
from recorder.meta.profile.rig import check_endpoint
from recorder.probe.recognise import recognise
from recorder.probe.topics import ProbedTopic
from recorder.sources.description import TOPIC, Description
from recorder.sources.fields import MalformedError
from recorder.sources.transports.zeromq import connect, subscriber, waiting

MAX_TOPICS = 64
_MAX_PROBLEMS = 8
_RETRY_MS = 500  # slow, in case the endpoint is a robot's command socket that rejects us


@dataclass
class ProbedEndpoint:
    endpoint: str
    topics: dict[tuple[str, str], ProbedTopic] = field(default_factory=dict)
    description: Description | None = None
    unread: Counter[str] = field(default_factory=Counter)  # counts of unreadable messages, by reason
    events: set[int] = field(default_factory=set)  # ZeroMQ socket monitor events

    def add(self, frames: Sequence[bytes], arrival: float) -> None:
        try:
            topic, protocol, fields = recognise(frames)
            if topic == TOPIC:
                self.description = Description.model_validate(fields)
                return
            if (topic, protocol) not in self.topics:
                if len(self.topics) == MAX_TOPICS:
                    raise MalformedError(f"its topic came after {MAX_TOPICS} others")
                self.topics[topic, protocol] = ProbedTopic(topic, protocol)
            self.topics[topic, protocol].add(fields, arrival)
        except (MalformedError, ValidationError) as error:
            reason = str(error) if isinstance(error, MalformedError) else "it is an invalid description"
            self.unread[reason if reason in self.unread or len(self.unread) < _MAX_PROBLEMS else "other faults"] += 1


def endpoint_of(place: str) -> str:
    place = place.strip()
    if place.removeprefix(":").isdecimal():
        place = f"127.0.0.1:{place.removeprefix(':')}"
    try:
        return check_endpoint(place if "://" in place else f"tcp://{place}")
    except ValueError as error:
        raise InputError(str(error)) from None


def listen(endpoints: Sequence[str], seconds: float) -> list[ProbedEndpoint]:
    probed = [ProbedEndpoint(endpoint) for endpoint in endpoints]
    with ExitStack() as held:
        poller = zmq.Poller()
        sockets = []
        for each in probed:
            socket = held.enter_context(subscriber(backlog=200))
            socket.reconnect_ivl = _RETRY_MS
            monitor = held.enter_context(socket.get_monitor_socket())
            held.callback(socket.disable_monitor)
            poller.register(connect(socket, each.endpoint), zmq.POLLIN)
            poller.register(monitor, zmq.POLLIN)
            sockets.append((each, socket, monitor))
        epoch, end = time.time() - time.monotonic(), time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            ready = dict(poller.poll(int(left * 1000) + 1))
            arrival = epoch + time.monotonic()
            for each, socket, monitor in sockets:
                for frames in waiting(socket, 1) if socket in ready else ():  # one each, so a flood starves no socket
                    each.add(frames, arrival)
                if monitor in ready:
                    each.events.update(int(parse_monitor_message(frames)["event"]) for frames in waiting(monitor))
    return probed
