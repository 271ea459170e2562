"""Waits for whatever comes next: a message, a key or the builder's report."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

import zmq

from recorder.meta.profile import Profile
from recorder.session.commands import Command
from recorder.streams.payloads import Payload
from recorder.streams.sockets import Context, Socket, connect, subscriber, waiting_uncopied

Pollable = Socket | int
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
    def __init__(self, context: Context, profile: Profile, sources: Iterable[str], keys: Sequence[Keys]) -> None:
        self._keys = keys
        self._sockets = {}
        with_pictures = {camera.source for camera in profile.cameras.values()}
        for name in sources:
            source, backlog = profile.sources[name], 1000 if name in with_pictures else 100_000
            self._sockets[name] = connect(subscriber(context, source.topic, backlog), source.endpoint)
        # Waking costs more than handling a small message. A fast source that stamps its own is just
        # emptied whenever something else wakes us.
        self.unhurried: set[str] = set()
        self._behind: set[str] = set()
        self._readable: set[Pollable] = set()

    def wait(self, seconds: float, builder: int) -> bool:
        """Whether the builder has something to say."""
        watched = [socket for name, socket in self._sockets.items() if name not in self.unhurried - self._behind]
        pollables = [builder, *watched, *(keys.pollable for keys in self._keys if keys.pollable is not None)]
        ready = zmq.zmq_poll([(pollable, 1) for pollable in pollables], max(0, round(seconds * 1000)))
        self._readable = {pollable for pollable, _ in ready}
        return builder in self._readable

    def actions(self, now_ns: int, from_all: bool) -> list[Command]:
        chosen = (keys for keys in self._keys if from_all or keys.pollable in self._readable)
        return [action for keys in chosen for action in keys.read(now_ns)]

    def messages(self) -> Iterator[tuple[str, list[Payload]]]:
        for name, socket in self._sockets.items():
            if socket in self._readable or name in self.unhurried:
                count = 0
                for frames in waiting_uncopied(socket, _MOST_AT_ONCE):
                    count += 1
                    yield name, frames
                (self._behind.add if count == _MOST_AT_ONCE else self._behind.discard)(name)
