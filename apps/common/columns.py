"""The options that change columns, which `export`, `merge` and `reshape` share."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import click

from recorder.user_code import describe_failure, load_named

if TYPE_CHECKING:
    from recorder.dataset.columns.changes import ColumnChanges


def _each_once(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if found.setdefault(name, value) != value:
            raise click.BadParameter(f"{name!r} is given twice.")
    return found


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _function(name: str) -> Any:
    if ":" not in name:
        raise click.BadParameter(f"write {name!r} as FILE.py:FUNCTION or MODULE:FUNCTION.")
    try:
        return load_named(name)
    except Exception as error:
        raise click.BadParameter(f"{name} cannot be loaded: {describe_failure(error)}.") from None


def _assignment(flag: str, form: str, text: str, parse: Callable[[str], Any] = str) -> click.Option:
    def split(given: str) -> tuple[str, Any]:
        name, _, value = (part.strip() for part in given.partition("="))
        if not (name and value):
            raise click.BadParameter(f"write {given!r} as {form}.")
        return name, parse(value)

    return click.Option(
        [flag], multiple=True, metavar=form, help=text, callback=lambda *a: _each_once(map(split, a[2]))
    )


COLUMN_OPTIONS = (
    _assignment("--rename", "OLD=NEW", "Rename a feature, a camera, or a value in every vector."),
    click.Option(["--drop"], multiple=True, metavar="FEATURE", help="Leave out a feature, a camera or a value."),
    _assignment("--choose", "FEATURE=A,B", "Keep only these values of a vector, in this order.", _names),
    _assignment("--join", "NEW=A,B", "Join columns into one vector.", _names),
    _assignment("--add", "NEW=FILE.py:FUNCTION", "Add a column that FUNCTION(episode) gives.", _function),
    _assignment("--dtype", "FEATURE=TYPE", "Store a column in another type, such as float32."),
    click.Option(
        ["--rename-task"],
        multiple=True,
        nargs=2,
        metavar="OLD NEW",
        help="Change a task's text wherever it is used.",
        callback=lambda *arguments: _each_once(arguments[2]),
    ),
    click.Option(["--robot-type"], metavar="NAME", help="Set the robot type."),
    click.Option(
        ["--relative-stats"],
        type=int,
        metavar="CHUNK",
        help="Store statistics of actions relative to the state, for chunks of this many rows.",
    ),
    click.Option(
        ["--absolute"],
        multiple=True,
        metavar="WORD",
        help="For --relative-stats: values with WORD in their name stay absolute.  [default: gripper]",
    ),
)


def pop_column_changes(options: dict[str, Any]) -> ColumnChanges:
    """Takes the values of COLUMN_OPTIONS out of a command's arguments."""
    from recorder.dataset.columns.changes import ColumnChanges

    return ColumnChanges(**{str(option.name): options.pop(str(option.name)) for option in COLUMN_OPTIONS})
