"""A scripted operator for the simulated arm."""

from __future__ import annotations

from collections.abc import Iterator

from recorder.capture.events import Display, Event, Ready, Status
from recorder.capture.inputs import Keys
from recorder.meta.profile.controls import Action
from recorder.sim.simulator import Simulator
from recorder.sources.clocks import SECOND

_FUMBLES = (False, True, False, False)
_REST_S = 0.8


class DemoOperator(Keys):
    """A source of keys. It also wraps the display, to learn when the recorder is ready."""

    def __init__(self, simulator: Simulator, display: Display) -> None:
        self._display = display
        self._script = self._perform(simulator)
        self._due_ns: int | None = None

    def event(self, event: Event) -> None:
        if isinstance(event, Ready):
            self._due_ns = 0
        self._display.event(event)

    def status(self, status: Status) -> None:
        self._display.status(status)

    def read(self, now_ns: int) -> list[Action]:
        if self._due_ns is None or now_ns < self._due_ns:
            return []
        action, seconds = next(self._script, (Action.FINISH, 60))
        self._due_ns = now_ns + round(seconds * SECOND)
        return [action] if action else []

    @staticmethod
    def _perform(simulator: Simulator) -> Iterator[tuple[Action | None, float]]:
        """Yields (the action to press, seconds to wait afterwards)."""
        yield None, _REST_S
        for fumble in _FUMBLES:
            seconds = simulator.perform(fumble=fumble)
            yield None, 0.1  # let the cube's new position show before the take starts
            yield Action.START_OR_SAVE, seconds - 0.1
            yield Action.DISCARD if fumble else Action.START_OR_SAVE, _REST_S
