"""Finds the presses of buttons whose state is sent in a source's messages."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from recorder.meta.profile.controls import ActionName, Button
from recorder.sources.fields import Fields, MalformedError, numbers


class Buttons:
    """The buttons of one source."""

    def __init__(self, buttons: Iterable[Button], on_malformed: Callable[[MalformedError], None]) -> None:
        self._buttons, self._on_malformed = list(buttons), on_malformed
        self._down: set[Button] = set()

    def press(self, fields: Fields) -> ActionName | None:
        """The action of a button that has just gone down. If several have, the first in the profile counts."""
        pressed = None
        for button in self._buttons:
            try:
                is_down = numbers(fields, button.field, 1)[0] > 0.5
            except MalformedError as error:
                self._on_malformed(error)
                continue
            if is_down and button not in self._down:
                pressed = pressed or button.action
            (self._down.add if is_down and not button.pulse else self._down.discard)(button)
        return pressed
