"""Waits for the sources with `protocol: described`, and completes the profile from their descriptions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from recorder.capture.commands import Command, accepted, chooses_task
from recorder.capture.events import Display, Status, StreamStatus
from recorder.capture.inputs import Inputs, Keys, open_connections
from recorder.capture.signals import StopSignals
from recorder.errors import InputError
from recorder.journal.reports import Notice
from recorder.meta.profile.controls import Action
from recorder.meta.profile.profile import Profile
from recorder.meta.user_input import explained
from recorder.sources.clocks import SECOND, Clock
from recorder.sources.description import TOPIC, Description, completed
from recorder.sources.fields import MalformedError
from recorder.sources.protocols.payloads import unpack_msgpack


def await_descriptions(
    profile: Profile, keys: Sequence[Keys], clock: Clock, display: Display, signals: StopSignals, idle: Status
) -> tuple[Profile, list[Command]] | None:
    """The complete profile, and the tasks that were chosen meanwhile. None if the operator finishes first."""
    chosen: list[Command] = []
    received: dict[str, Description] = {}
    tell_at: int | None = clock.now() + 2 * SECOND
    sources = {name: profile.sources[name].model_copy(update={"topic": TOPIC}) for name in profile.described}
    endpoints = {name: source.endpoint for name, source in sources.items()}
    with open_connections(profile.model_copy(update={"sources": sources}), sources, display) as connections:
        inputs = Inputs(profile, connections, keys, clock)
        while missing := [name for name in sources if name not in received]:
            streams = (StreamStatus(name, endpoints[name], "waiting", True, None, None, 0, None) for name in missing)
            display.status(replace(idle, streams=tuple(streams)))
            for name, frames, _ in inputs.wait(0, clock.now() + SECOND // 10):
                received[name] = _read(bytes(frames[-1]), endpoints[name])
            commands = [
                command for given in inputs.commands(from_all=True) if (command := accepted(given, idle.offers))
            ]
            if signals.came or Action.FINISH in commands:
                return None
            chosen += (command for command in commands if chooses_task(command))
            if tell_at and clock.now() > tell_at:
                tell_at = None
                for name in missing:
                    message = f"Waiting for {name} at {endpoints[name]}. Start `recorder bridge`, or your Publisher."
                    display.event(Notice(event="info", message=message, stream=name))
    with explained(f"{profile.name}, as its publisher describes it"):
        return completed(profile, {name: received[name] for name in sources}), chosen


def _read(payload: bytes, endpoint: str) -> Description:
    try:
        with explained(f"The description from {endpoint}"):
            return Description.model_validate(unpack_msgpack(payload))
    except MalformedError as error:
        raise InputError(f"The description from {endpoint} is unreadable: {error}. Check that publisher.") from None
