"""Waits for sources that describe themselves, and completes the profile before anything is journaled."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from recorder.capture.commands import Command, chooses_task
from recorder.capture.events import Display, Status, StreamStatus
from recorder.capture.inputs import Keys
from recorder.capture.signals import StopSignals
from recorder.errors import InputError
from recorder.journal.reports import Notice
from recorder.meta.profile.controls import Action
from recorder.meta.profile.profile import Profile
from recorder.meta.user_input import explained
from recorder.sources.clocks import SECOND, SteadyClock
from recorder.sources.description import TOPIC, Description, completed
from recorder.sources.fields import MalformedError
from recorder.sources.protocols.payloads import unpack_msgpack
from recorder.sources.transports.zeromq import Context, connect, subscriber, waiting


def await_descriptions(
    profile: Profile, context: Context, keys: Sequence[Keys], display: Display, signals: StopSignals, idle: Status
) -> tuple[Profile, list[Command]] | None:
    """With the tasks that were chosen meanwhile. None if the operator finishes first."""
    chosen: list[Command] = []
    clock, heard = SteadyClock(), dict[str, Description]()
    tell_at: int | None = clock.now() + 2 * SECOND
    with ExitStack() as held:
        endpoints = {name: profile.sources[name].endpoint for name in profile.described}
        sockets = {name: connect(held.enter_context(subscriber(context, TOPIC)), at) for name, at in endpoints.items()}
        while missing := [name for name in sockets if name not in heard]:
            streams = (StreamStatus(name, endpoints[name], "waiting", True, None, None, 0, None) for name in missing)
            display.status(replace(idle, streams=tuple(streams)))
            sockets[missing[0]].poll(100)
            for name in missing:
                for frames in waiting(sockets[name]):
                    heard[name] = _read(frames[-1], endpoints[name])
            commands = [command for each in keys for command in each.read(clock.now())]
            if signals.came or Action.FINISH in commands:
                return None
            chosen += (command for command in commands if chooses_task(command))
            if tell_at and clock.now() > tell_at:
                tell_at = None
                for name in missing:
                    message = f"Waiting for {name} at {endpoints[name]}. Start `recorder bridge`, or your Publisher."
                    display.event(Notice(event="info", message=message, stream=name))
    with explained(f"{profile.name}, as its publisher describes it"):
        return completed(profile, {name: heard[name] for name in sockets}), chosen


def _read(payload: bytes, endpoint: str) -> Description:
    try:
        with explained(f"The description from {endpoint}"):
            return Description.model_validate(unpack_msgpack(payload))
    except MalformedError as error:
        raise InputError(f"The description from {endpoint} is unreadable: {error}. Check that publisher.") from None
