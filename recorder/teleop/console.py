"""Runs a session with the operator's keys and display attached."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import zmq

from recorder.errors import RecorderError
from recorder.meta.profile import Profile
from recorder.session.capture import Session
from recorder.session.describe import await_descriptions
from recorder.session.events import Display, Notice, Status
from recorder.session.inputs import Keys
from recorder.session.signals import StopSignals
from recorder.teleop.display import open_display
from recorder.teleop.keys import KeyChannel
from recorder.teleop.terminal import open_terminal
from recorder.writers.workspace import Workspace


@contextmanager
def reporting(*, json: bool, dashboard: bool = True) -> Iterator[Display]:
    """A display. A script that reads JSON also gets the error that ends the run as an event."""
    with open_display(json=json, dashboard=dashboard) as display:
        try:
            yield display
        except (RecorderError, OSError) as error:
            if json:
                display.event(Notice(event="error", message=str(error)))
            raise


def run_session(
    workspace: Workspace, profile: Profile, task: str, display: Display, more_keys: Sequence[Keys] = ()
) -> int:
    """Returns the exit status."""
    with ExitStack() as held:
        signals = held.enter_context(StopSignals())
        held.enter_context(workspace.claim())
        context = zmq.Context()
        held.callback(context.destroy, linger=0)
        keys = list(more_keys)
        if terminal := held.enter_context(open_terminal()):
            keys.append(terminal)
        if profile.controls.zmq_keys:
            keys.append(KeyChannel(context, profile.controls.zmq_keys, profile.controls.zmq_only))
        if not keys and not profile.controls.buttons:
            message = "No key can start a take: run this in a terminal, or set `controls.zmq_keys` in the profile."
            display.event(Notice(event="warning", message=message))
        if profile.described:
            idle = Status("waiting", str(workspace.root), task, 0, False, 0, (), 0, None, ())
            complete = await_descriptions(profile, context, keys, display, signals, idle)
            if complete is None:
                return 0
            profile = complete
        return Session(workspace, profile, task, context, keys, display).run(signals)
