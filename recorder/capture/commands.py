"""The operator's commands, and the keys that give them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field

from recorder.meta.profile.controls import Action


@dataclass(frozen=True)
class ChooseTask:
    number: int  # from 1


@dataclass(frozen=True)
class NewTask:
    text: str


Command = Action | ChooseTask | NewTask
Offers = Mapping[Action, str]  # each action that would do something now, and the state and take that it would act on


@dataclass(frozen=True)
class Tap:
    """A command from a screen, which may have shown a state that has passed."""

    command: Command
    offer: str | None  # the one that was shown; None if it is known to have passed
    outcome: Future[bool] = field(default_factory=Future)  # whether it was accepted. Cancelling withdraws the tap


def accepted(given: Command | Tap, offers: Offers) -> Command | None:
    """A key is always accepted, and a tap only if its offer still stands."""
    if not isinstance(given, Tap):
        return given
    if not given.outcome.set_running_or_notify_cancel():
        return None
    action = given.command if isinstance(given.command, Action) else Action.NEXT_TASK
    stands = action in offers and offers[action] == given.offer
    given.outcome.set_result(stands)
    return given.command if stands else None


PROMPT = "prompt:"
_DEFAULT_KEYS: dict[str, Command] = {
    "c": Action.START_OR_SAVE,
    "x": Action.DISCARD,
    "r": Action.REDO,
    "q": Action.FINISH,
    "s": Action.SUCCESS,
    "f": Action.FAILURE,
    "u": Action.UNDO,
    "m": Action.SUBTASK,
    "i": Action.INTERVENTION,
    "tab": Action.NEXT_TASK,
    # As in lerobot-record.
    "right": Action.START_OR_SAVE,
    "left": Action.REDO,
    "esc": Action.FINISH,
} | {str(number % 10): ChooseTask(number) for number in range(1, 11)}


def command_named(name: str) -> Command:
    """`name` is an action's name in a profile, or one like `task_3`."""
    return ChooseTask(int(name[5:])) if name.startswith("task_") else Action(name)


def chooses_task(command: Command) -> bool:
    return isinstance(command, ChooseTask | NewTask) or command is Action.NEXT_TASK


def key_name(typed: str) -> str:
    """The key's name in a keymap. Every `prompt:TEXT` has the name `prompt:`."""
    name = {" ": "space", "\t": "tab", "\r": "enter", "\n": "enter"}.get(typed, typed.strip().lower())
    return PROMPT if name.startswith(PROMPT) else name


class Keymap:
    def __init__(self, rebound: Mapping[str, str] = {}) -> None:
        defaults = {key: command for key, command in _DEFAULT_KEYS.items() if key not in rebound}
        self._commands = defaults | {key: command_named(name) for key, name in rebound.items() if name != "none"}

    def commands(self, keys: Iterable[str]) -> list[Command]:
        """Other keys are ignored: a channel may be shared with other programs."""
        found: list[Command] = []
        for key in keys:
            if (name := key_name(key)) == PROMPT:
                found.append(NewTask(key.strip()[len(PROMPT) :]))
            elif name in self._commands:
                found.append(self._commands[name])
        return found

    def hints(self) -> dict[Action, str]:
        """The key to show for each action. Letters are preferred to named keys."""
        longest_first = sorted(self._commands.items(), key=lambda binding: -len(binding[0]))
        return {command: key for key, command in longest_first if isinstance(command, Action)}
