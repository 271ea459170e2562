"""Waits for the next message, key or builder report."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from operator import itemgetter

import zmq

from recorder.capture.commands import Command, Tap
from recorder.capture.events import Display
from recorder.journal.reports import Notice
from recorder.meta.profile.profile import Profile
from recorder.sources.clocks import SECOND, Clock
from recorder.sources.protocols.payloads import Payload
from recorder.sources.transports.base import Pollable
from recorder.sources.transports.connection import Connection

Arrival = tuple[str, list[Payload], int]  # a message's source, its frames, and when it was received
Poll = Callable[[list[tuple[Pollable, int]], int], Iterable[tuple[Pollable, int]]]  # as `zmq.zmq_poll`
_POLL_IN = int(zmq.POLLIN)
_BUTTON_NS = SECOND // 25  # the longest that a button press in a fast source stays unread
_MOST_AT_ONCE = 5000  # messages of one source, so that a flood does not starve the others
_ROUND_NS = SECOND // 5  # every transport is called this often, so that it can notice a dead driver
# A driver notes arrival times while capture stalls, and a socket does not. Without this limit, the builder would see
# the driver's messages go on through a long stall, and give up on the other streams just before their messages come.
_OLDEST_NS = SECOND
_EMPTY_READS = 64  # so many in a row, within `_ROUND_NS`, show that a transport stays readable with nothing to give
_REST_NS = (SECOND // 500, SECOND // 20)  # it is then left alone for a time that doubles between these


class Keys(ABC):
    """One source of the operator's commands."""

    pollable: Pollable | None = None  # None once it is closed, or if there is nothing to wait on

    @property
    def can_ask(self) -> bool:
        """Whether a person is there to answer a question."""
        return False

    def is_settled(self, now_ns: int) -> bool:
        """Whether it is connected, or known to be absent."""
        return True

    @abstractmethod
    def read(self, now_ns: int) -> Iterable[Command | Tap]:
        """Never waits. Called when `pollable` is readable, and also ten times a second."""


@contextmanager
def open_connections(profile: Profile, names: Iterable[str], display: Display) -> Iterator[dict[str, Connection]]:
    def connect(name: str) -> Connection:
        has_images = any(camera.source == name for camera in profile.cameras.values())
        notice = partial(Notice, event="warning", stream=name)
        return Connection(profile.sources[name], has_images, lambda text: display.event(notice(message=text)))

    with ExitStack() as held:
        yield {name: held.enter_context(closing(connect(name))) for name in names}


class _EmptyReads:
    """Keeps a transport that is at the end of its file from spinning a core."""

    def __init__(self) -> None:
        self.rests_until_ns = 0
        self._count = self._since_ns = self._rest_ns = 0

    def add(self, now_ns: int) -> bool:
        """True if a rest begins."""
        if now_ns - self._since_ns > _ROUND_NS:
            self._count, self._since_ns = 0, now_ns
        self._count += 1
        if self._count < _EMPTY_READS:
            return False
        self._rest_ns = min(max(2 * self._rest_ns, _REST_NS[0]), _REST_NS[1])
        self._count, self.rests_until_ns = 0, now_ns + self._rest_ns
        return True


class Inputs:
    """Notes each message's arrival time at once, but returns messages in batches, which costs less CPU."""

    def __init__(
        self,
        profile: Profile,
        connections: Mapping[str, Connection],
        keys: Sequence[Keys],
        clock: Clock,
        poll: Poll = zmq.zmq_poll,
    ) -> None:
        self.keys = keys
        # Waking costs more than handling a small message. These sources are read only when something else wakes us.
        self.deferred: set[str] = set()
        self.readable: dict[Pollable, int] = {}
        self._connections, self._clock, self._poll = connections, clock, poll
        self._with_buttons = {button.source for button in profile.controls.buttons}
        self._behind: set[str] = set()
        self._empty: defaultdict[str, _EmptyReads] = defaultdict(_EmptyReads)  # since each source's last message
        self._next_round_ns = 0

    def wait(self, due_ns: int, latest_ns: int, *descriptors: int) -> list[Arrival]:
        """Returns when a key, a button or a descriptor is ready; at a message after `due_ns`; or at `latest_ns`."""
        urgent = {*descriptors, *(keys.pollable for keys in self.keys if keys.pollable is not None)}
        now = self._clock.now()
        resting = {name: empty.rests_until_ns for name, empty in self._empty.items() if empty.rests_until_ns > now}
        unwatched = (self.deferred - self._behind).union(resting)
        watched = (c.pollable for name, c in self._connections.items() if name not in unwatched)
        polled = [(pollable, _POLL_IN) for pollable in (*urgent, *watched) if pollable is not None]
        arrivals: list[Arrival] = []
        latest_ns = min([latest_ns, *resting.values()])
        if self._with_buttons & self.deferred:
            latest_ns = min(latest_ns, now + _BUTTON_NS)
        while True:
            self.readable = dict(self._poll(polled, max(0, (latest_ns - now) // 10**6 + 1)))
            is_urgent = self._gather(arrivals, now)
            now = self._clock.now()
            if is_urgent or now >= min(due_ns, latest_ns) or not urgent.isdisjoint(self.readable):
                return sorted(arrivals, key=itemgetter(2))  # a driver notes arrival times in its own process

    def commands(self, from_all: bool) -> list[Command | Tap]:
        now = self._clock.now()
        chosen = (keys for keys in self.keys if from_all or keys.pollable in self.readable)
        return [command for keys in chosen for command in keys.read(now)]

    def _gather(self, arrivals: list[Arrival], now_ns: int) -> bool:
        """Adds the waiting messages. True if the wait should end: they may hold a button press, or are too many."""
        is_urgent, is_round = False, now_ns >= self._next_round_ns
        if is_round:
            self._next_round_ns = now_ns + _ROUND_NS
        for name, connection in self._connections.items():
            if (polled := connection.pollable) in self.readable or name in self.deferred or polled is None or is_round:
                messages = connection.receive(self._clock.now, _MOST_AT_ONCE)
                oldest_ns = self._clock.now() - _OLDEST_NS if messages else 0
                new = [(name, frames, max(received_ns, oldest_ns)) for frames, received_ns in messages]
                (self._behind.add if len(new) == _MOST_AT_ONCE else self._behind.discard)(name)
                is_urgent |= (bool(new) and name in self._with_buttons) or connection.pollable != polled
                arrivals += new
                if new:
                    self._empty.pop(name, None)
                elif polled in self.readable:
                    is_urgent |= self._empty[name].add(now_ns)
        return is_urgent or len(arrivals) >= _MOST_AT_ONCE
