"""The kinds of value that arguments hold, so that every command reads them alike."""

import errno
import math
import os
from pathlib import Path
from typing import Any

import click


def typed_path(text: str) -> str:
    """With `~` expanded, and in a form that neither pathlib nor a command that we print takes for something else."""
    if not text:
        raise click.BadParameter("it is empty. Is a shell variable unset?")  # pathlib would read it as "."
    text = os.path.expanduser(text)  # noqa: PTH111 (Path's own raises on a name such as `~data`)
    try:
        Path(text).stat()
    except OSError as error:
        if error.errno == errno.ELOOP:  # resolving it would raise a RuntimeError
            raise
    return str(Path(text).absolute()) if str(Path(text)).startswith(("~", "-")) else text


class TypedPath(click.Path):
    def __init__(self, **settings: Any) -> None:
        super().__init__(path_type=Path, **settings)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(typed_path(os.fspath(value)), param, ctx)


class Number(click.FloatRange):
    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):  # NaN is outside no range
            self.fail(f"{value!r} is not a finite number.", param, ctx)
        return number


class Version(click.Choice[str]):
    """Takes 2.1 for v2.1, as a profile does."""

    def normalize_choice(self, choice: object, ctx: click.Context | None) -> str:
        return f"v{str(choice).strip().lower().removeprefix('v')}"


PATH = TypedPath()
FORMAT = Version(["v3.0", "v2.1"])
LISTENING_PORT = click.IntRange(0, 65535)
