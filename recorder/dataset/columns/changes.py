"""What a user asks to change about a dataset's columns, cameras' names and tasks."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from recorder.dataset.read.dataset import Episode
from recorder.text import canonical

ColumnFunction = Callable[[Episode], Any]  # gives a value for each row, or one for all
Addition = ColumnFunction | tuple[ColumnFunction, Mapping[str, Any]]  # with an entry as in `info.json`


@dataclass(frozen=True)
class ColumnChanges:
    """Applied in this order, so each uses the names that the earlier ones give. See docs/how-to/edit.md."""

    rename: Mapping[str, str] = field(default_factory=dict)
    add: Mapping[str, Addition] = field(default_factory=dict)
    join: Mapping[str, Sequence[str]] = field(default_factory=dict)
    choose: Mapping[str, Sequence[str | int]] = field(default_factory=dict)
    dtype: Mapping[str, str] = field(default_factory=dict)
    drop: Sequence[str] = ()
    rename_task: Mapping[str, str] = field(default_factory=dict)
    robot_type: str | None = None
    relative_stats: int | None = None  # a policy's chunk size; 0 makes the action's statistics absolute again
    absolute: Sequence[str] = ()  # parts of the names of values that `relative_stats` leaves as they are

    def __bool__(self) -> bool:
        return any(vars(self).values()) or self.relative_stats == 0

    def new_task(self, task: str) -> str | None:
        """What `rename_task` makes of this task, however either is spaced."""
        alike = (new for old, new in self.rename_task.items() if canonical(old) == canonical(task))
        return self.rename_task[task] if task in self.rename_task else next(alike, None)

    def described(self) -> dict[str, Any]:
        """The options that were given, as JSON can hold them. A function is given by its name."""
        functions = {key: each[0] if isinstance(each, tuple) else each for key, each in self.add.items()}
        names = {key: getattr(each, "__qualname__", type(each).__name__) for key, each in functions.items()}
        return {name: value for name, value in (vars(self) | {"add": names}).items() if value or value == 0}


def listed(given: str | Sequence[str | int]) -> list[str]:
    """One name may be given without a list."""
    return [given] if isinstance(given, str) else [str(each) for each in given]
