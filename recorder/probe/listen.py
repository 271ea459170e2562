"""Listens to sources for a fixed time, through any transport."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

import zmq
from zmq.utils.monitor import parse_monitor_message

from recorder.errors import RecorderError
from recorder.probe.endpoints import ProbedEndpoint
from recorder.sources.clocks import SECOND, Clock
from recorder.sources.discovery import FoundSource
from recorder.sources.transports.base import Pollable, Received
from recorder.sources.transports.connection import Connection
from recorder.sources.transports.zeromq import connect, subscriber, waiting

_RETRY_MS = 500  # slow, in case the endpoint is a robot's command socket that rejects us
_DRIVER_START_S = 10  # at most
_BATCH = 20  # messages from one source at a time, so that a flood starves no other
_MOST_MESSAGES, _MOST_BYTES = 20_000, 200_000_000  # that wait to be decoded


class _Subscription:
    """A ZeroMQ subscription whose connection events tell why it is silent."""

    def __init__(self, endpoint: str) -> None:
        self._is_tcp = endpoint.startswith("tcp:")
        self.pollable = subscriber(backlog=1000)
        self.pollable.reconnect_ivl = _RETRY_MS
        self._monitor = self.pollable.get_monitor_socket()
        connect(self.pollable, endpoint)

    def receive(self, now: Callable[[], int], at_most: int) -> list[Received]:
        return [([*frames], now()) for frames in waiting(self.pollable, at_most)]

    def close(self) -> None:
        self.pollable.disable_monitor()
        self._monitor.close()
        self.pollable.close()

    def explain_silence(self) -> tuple[str, str]:
        events = {int(parse_monitor_message(frames)["event"]) for frames in waiting(self._monitor, 10_000)}
        if zmq.EVENT_HANDSHAKE_SUCCEEDED in events:
            return (
                "Connected to a publisher, but it was silent.",
                "Check that its cameras work and its control loop or policy is running, "
                "or listen longer with --seconds.",
            )
        if zmq.EVENT_CONNECTED in events:
            return (
                "Something listens there, but it is not a PUB socket, or it wants a password or a key.",
                "Check the port. PUSH and REP sockets (LeKiwi, GELLO) cannot be subscribed to: "
                "see docs/how-to/rigs.md.",
            )
        if zmq.EVENT_CONNECT_RETRIED not in events:
            return "No answer from that host.", "Check its address, the cable or Wi-Fi, and any firewall."
        if self._is_tcp and zmq.EVENT_CLOSED not in events:
            return "That host's name is unknown.", "Check its spelling, or give its IP address."
        binds = "this port, on an address that this machine can reach (tcp://*:PORT)" if self._is_tcp else "this path"
        return "Nothing listens there.", f"Check that the publisher is running, and that it binds {binds}."


_Link = _Subscription | Connection


class _Undecoded:
    """Messages wait here while there are more to receive. Otherwise a busy computer would misjudge rates and stamps."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[ProbedEndpoint, Received]] = deque()
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, probed: ProbedEndpoint, message: Received) -> None:
        self._waiting.append((probed, message))
        self._bytes += sum(map(len, message[0]))
        while len(self) > _MOST_MESSAGES or self._bytes > _MOST_BYTES:
            self.decode_one()

    def decode_one(self) -> None:
        probed, (frames, arrival_ns) = self._waiting.popleft()
        self._bytes -= sum(map(len, frames))
        probed.add(frames, arrival_ns / SECOND)


def listen(found: Sequence[FoundSource], seconds: float) -> list[ProbedEndpoint]:
    probed = [ProbedEndpoint(source) for source in found]
    with ExitStack() as held:
        links: dict[ProbedEndpoint, _Link] = {}
        for each in (each for each in probed if not each.found.left_out):
            try:
                links[each] = held.enter_context(closing(_open(each)))
            except RecorderError as error:
                each.faults.append(str(error))
        _receive(links, seconds)
        for each, link in links.items():
            if isinstance(link, _Subscription):
                each.silence = link.explain_silence()
            elif not each.faults:
                each.silence = ["It sent nothing. Check that it is running, or listen longer with --seconds."]
    return probed


def _open(probed: ProbedEndpoint) -> _Link:
    source = probed.to_open()
    if source.transport in ("tcp", "ipc"):
        return _Subscription(source.endpoint)
    return Connection(source, True, probed.faults.append)


def _receive(links: dict[ProbedEndpoint, _Link], seconds: float) -> None:
    """Drivers take time to start, so their `seconds` count from their first messages."""
    clock, start, backlog = Clock(), time.monotonic(), _Undecoded()
    starting = {each for each, link in links.items() if isinstance(link, Connection)}
    drivers, end = len(starting), start + seconds
    while links and (now := time.monotonic()) < start + seconds + _DRIVER_START_S:
        is_waiting = len(starting) == drivers and not all(each.faults for each in starting)
        if now >= end and not is_waiting:
            break
        pollables: list[Pollable] = [link.pollable for link in links.values() if link.pollable is not None]
        ready = dict(zmq.zmq_poll([(pollable, zmq.POLLIN) for pollable in pollables], 0 if backlog else 50))
        if backlog and not ready:
            backlog.decode_one()
            continue
        if not pollables:
            time.sleep(0.05)
        due = [(each, link) for each, link in links.items() if link.pollable in ready or each in starting or not ready]
        for each, messages in [(each, link.receive(clock.now, _BATCH)) for each, link in due]:
            for message in messages:
                backlog.add(each, message)
            if messages and each in starting:
                starting.remove(each)
                end = time.monotonic() + seconds
    while backlog:
        backlog.decode_one()
