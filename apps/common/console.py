"""Runs the capture loop with the operator's keys, display, speech and log attached."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from recorder.allocator import reuse_freed_memory
from recorder.capture.commands import Command, Keymap, NewTask
from recorder.capture.describe import await_descriptions
from recorder.capture.events import Display, Event, Status
from recorder.capture.inputs import Inputs, Keys, open_connections
from recorder.capture.last_run import LastRunFile
from recorder.capture.loop import CaptureLoop
from recorder.capture.signals import StopSignals
from recorder.capture.takes.schedule import TaskSchedule
from recorder.errors import RecorderError, for_a_person
from recorder.journal.reports import Notice
from recorder.meta.profile.profile import Profile
from recorder.sources.clocks import Clock
from recorder.teleop.background import BackgroundDisplay
from recorder.teleop.controls.remote import RemoteKeys, own_socket
from recorder.teleop.controls.terminal import open_terminal
from recorder.teleop.controls.zmq_keys import ZmqKeys
from recorder.teleop.lines import LinePresenter, json_line, plain_line
from recorder.teleop.log import RunLog
from recorder.teleop.speech import Speech
from recorder.writers.workspace.workspace import Workspace


@dataclass(frozen=True)
class DisplayGroup:
    each: Sequence[Display]

    def event(self, event: Event) -> None:
        for display in self.each:
            display.event(event)

    def status(self, status: Status) -> None:
        for display in self.each:
            display.status(status)


@contextmanager
def reporting(
    *, json: bool, dashboard: bool = True, speak: bool = False, voice: str | None = None
) -> Iterator[Display]:
    """Opens the display. With `json`, the error that ends the run is also sent as an event."""
    with ExitStack() as held:
        speech = [held.enter_context(closing(Speech(voice)))] if speak else []
        display = held.enter_context(closing(_open_display(json, dashboard)))
        try:
            yield DisplayGroup([display, *speech])
        except (RecorderError, OSError) as error:
            if json:
                display.event(Notice(event="error", message=for_a_person(error)))
            raise


def _open_display(json: bool, dashboard: bool) -> BackgroundDisplay:
    """JSON lines if asked for, else the dashboard where a terminal can show it, else plain lines."""
    # If stdout was closed at start, descriptor 1 may now be one of our own files. Writes to -1 fail harmlessly.
    descriptor, encoding = (1, sys.__stdout__.encoding) if sys.__stdout__ else (-1, "ascii")
    if json:
        return BackgroundDisplay(descriptor, LinePresenter(json_line, "ascii"))
    if dashboard and os.isatty(descriptor) and os.environ.get("TERM") not in ("dumb", "unknown"):
        from recorder.teleop.dashboard.screen import DashboardPresenter  # the only mode that pays for importing rich

        return BackgroundDisplay(descriptor, DashboardPresenter(descriptor, encoding))
    return BackgroundDisplay(descriptor, LinePresenter(plain_line, encoding))


def run_session(
    workspace: Workspace,
    profile: Profile,
    schedule: TaskSchedule,
    display: Display,
    signals: StopSignals,
    more_keys: Sequence[Keys] = (),
    web: tuple[str, int] | None = None,
) -> int:
    """Returns the exit status. `web` is the host and port for the live page."""
    with ExitStack() as held:
        held.enter_context(workspace.claim(wait_for_scores=False))
        page = None
        if web:
            from recorder.web.live.page import live_page

            page, announcer = held.enter_context(live_page(*web, display))
            display, more_keys = DisplayGroup([display, announcer, page.panel]), [*more_keys, page.panel]
        log = held.enter_context(closing(RunLog(workspace)))
        last = held.enter_context(closing(LastRunFile(workspace, list(schedule.tasks), signals)))
        display = DisplayGroup([display, log, last])
        clock = Clock()
        keys = [*more_keys, *_open_keys(held, workspace, profile, display)]
        early: list[Command] = [] if last.run.task == last.run.tasks[0] else [NewTask(last.run.task)]
        try:
            if profile.described:
                idle = Status("waiting", str(workspace.root), last.run.task, 0, False, 0, (), 0, None, ())
                complete = await_descriptions(profile, keys, clock, display, signals, idle)
                if complete is None:
                    return 0
                profile, early = complete[0], early + complete[1]
            sources = profile.heard_sources()
            inputs = Inputs(profile, held.enter_context(open_connections(profile, sources, display)), keys, clock)
            loop = CaptureLoop(workspace, profile, schedule, inputs, clock, display, last.run.take)
            if page:
                page.show(profile.cameras, loop.images)
            reuse_freed_memory()
            gc.freeze()  # a full collection of all that has been imported would hold capture up for 20 ms
            return loop.run(signals, early)
        except (RecorderError, OSError) as error:
            log.event(Notice(event="error", message=for_a_person(error)))
            raise


def _open_keys(held: ExitStack, workspace: Workspace, profile: Profile, display: Display) -> list[Keys]:
    controls, keymap, keys = profile.controls, Keymap(profile.controls.bindings), list[Keys]()
    if terminal := held.enter_context(open_terminal(keymap)):
        keys.append(terminal)
    if controls.zmq_keys:
        keys.append(held.enter_context(closing(ZmqKeys(controls.zmq_keys, keymap, controls.zmq_only))))
    try:
        keys.append(RemoteKeys(held.enter_context(own_socket("recorder")), workspace.root, keymap))
    except (RecorderError, OSError) as error:
        message = f"`recorder send` cannot reach this recorder: {for_a_person(error)}"
        display.event(Notice(event="warning", message=message))
    return keys
