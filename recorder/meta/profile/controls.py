"""The `controls` of a profile: which key or button asks for what. See docs/reference/profile.md."""

from __future__ import annotations

import re
from enum import Enum
from typing import Annotated, Any

from pydantic import BeforeValidator, StringConstraints, model_validator

from recorder.errors import suggest
from recorder.meta.profile.rig import ZmqEndpoint
from recorder.meta.user_input import UserInput

_NAMED_KEYS = ["space", "enter", "tab", "backspace", "esc", "up", "down", "left", "right", "pageup", "pagedown"]
_NAMED_KEYS += ["home", "end", "insert", "delete", *(f"f{number}" for number in range(1, 13))]


class Action(Enum):
    """The values are their names in a profile."""

    START_OR_SAVE = "start_or_save"
    DISCARD = "discard"
    REDO = "redo"
    FINISH = "finish"
    SUCCESS = "success"
    FAILURE = "failure"
    UNDO = "undo"
    SUBTASK = "subtask"
    INTERVENTION = "intervention"
    NEXT_TASK = "next_task"


def _check_action(typed: Any) -> str:
    name, names = str(typed).strip().lower(), [*(action.value for action in Action), "none"]
    if name not in names and not re.fullmatch(r"task_[1-9]\d?", name):
        raise ValueError(f"{typed!r} is not an action. {suggest(name, [*names, 'task_1'])}")
    return name


def _check_key(typed: Any) -> str:
    name = "space" if typed == " " else str(typed).strip().lower()
    if len(name) != 1 and name not in _NAMED_KEYS:
        raise ValueError(f"{typed!r} is not a key. {suggest(name, _NAMED_KEYS)}")
    return name


ActionName = Annotated[str, BeforeValidator(_check_action)]


class Button(UserInput):
    source: str
    field: str
    action: ActionName
    pulse: bool = False  # the sender marks each press in one message, so every such message acts
    level: bool = False  # rows are labelled for as long as it is down
    equals: bool | int | str | None = None  # it is down at this value, rather than above 0.5

    @model_validator(mode="after")
    def _check_level(self) -> Button:
        if self.level and (self.pulse or self.action != Action.INTERVENTION.value):
            raise ValueError("`level` is only for `action: intervention`, without `pulse`. Remove one of them.")
        return self


class Controls(UserInput):
    zmq_keys: ZmqEndpoint | None = None
    # The keys to accept, on a channel that other programs use too.
    zmq_only: list[Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]] | None = None
    bindings: dict[Annotated[str, BeforeValidator(_check_key)], ActionName] = {}
    buttons: list[Button] = []

    @property
    def levels(self) -> list[Button]:
        return [button for button in self.buttons if button.level]
