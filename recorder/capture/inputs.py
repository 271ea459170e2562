"""Waits for whatever comes next: a message, a key or the builder's report."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Protocol

import zmq

from recorder.capture.commands import Command
from recorder.meta.profile.profile import Profile
from recorder.sources.clocks import SECOND, SteadyClock
from recorder.sources.protocols.payloads import Payload
from recorder.sources.transports.zeromq import Context, Socket, connect, subscriber, waiting_uncopied

Pollable = Socket | int
Arrival = tuple[str, list[Payload], int]  # a message's source and frames, and when it was received
_POLL_IN = int(zmq.POLLIN)
_BUTTON_NS = SECOND // 25  # the longest that a press in a fast source goes unread
_MOST_AT_ONCE = 5000  # messages of one source, so that a flood does not starve the others


class Keys(Protocol):
    """One source of the operator's actions."""

    @property
    def pollable(self) -> Pollable | None:
        """None once it is closed, or if there is nothing to wait on."""

    @property
    def can_ask(self) -> bool:
        """Whether a person is there to answer a question."""

    def is_settled(self, now_ns: int) -> bool:
        """Connected, or found absent."""

    def read(self, now_ns: int) -> Iterable[Command]:
        """Never waits. Called when `pollable` is readable, and ten times a second besides."""


class Inputs:
    """A message is stamped as it comes, and handed over later with others, as work done in batches costs less."""

    def __init__(
        self, context: Context, profile: Profile, sources: Iterable[str], keys: Sequence[Keys], clock: SteadyClock
    ) -> None:
        self._keys, self._clock = keys, clock
        self._sockets = {}
        with_pictures = {camera.source for camera in profile.cameras.values()}
        for name in sources:
            source, backlog = profile.sources[name], 1000 if name in with_pictures else 100_000
            self._sockets[name] = connect(subscriber(context, source.topic, backlog), source.endpoint)
        self._with_buttons = {button.source for button in profile.controls.buttons}
        # Waking costs more than handling a small message. A fast source that stamps its own is just
        # emptied whenever something else wakes us.
        self.unhurried: set[str] = set()
        self._behind: set[str] = set()
        self.readable: dict[Pollable, int] = {}

    def wait(self, due_ns: int, latest_ns: int, builder: int) -> list[Arrival]:
        """Until a key, a button or the builder may have something to say, or the first waking from `due_ns` on."""
        urgent = {builder, *(keys.pollable for keys in self._keys if keys.pollable is not None)}
        watched = (socket for name, socket in self._sockets.items() if name not in self.unhurried - self._behind)
        polled = [(pollable, _POLL_IN) for pollable in (*urgent, *watched)]
        arrivals: list[Arrival] = []
        now = self._clock.now()
        if self._with_buttons & self.unhurried:
            latest_ns = min(latest_ns, now + _BUTTON_NS)
        while True:
            self.readable = dict(zmq.zmq_poll(polled, max(0, (latest_ns - now) // 10**6 + 1)))
            is_pressing = self._gather(arrivals)
            now = self._clock.now()
            if is_pressing or now >= min(due_ns, latest_ns) or not urgent.isdisjoint(self.readable):
                return arrivals

    def actions(self, now_ns: int, from_all: bool) -> list[Command]:
        chosen = (keys for keys in self._keys if from_all or keys.pollable in self.readable)
        return [action for keys in chosen for action in keys.read(now_ns)]

    def _gather(self, arrivals: list[Arrival]) -> bool:
        """Whether they should be handed over at once."""
        now, may_be_pressed = self._clock.now, False
        for name, socket in self._sockets.items():
            if socket in self.readable or name in self.unhurried:
                new = [(name, frames, now()) for frames in waiting_uncopied(socket, _MOST_AT_ONCE)]
                (self._behind.add if len(new) == _MOST_AT_ONCE else self._behind.discard)(name)
                may_be_pressed |= bool(new) and name in self._with_buttons
                arrivals += new
        return may_be_pressed or len(arrivals) >= _MOST_AT_ONCE
