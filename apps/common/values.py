"""Click parameter types that the commands share."""

import errno
import math
import os
from pathlib import Path
from typing import Any

import click


def user_path(text: str) -> str:
    """Expands `~`. A path that still starts with `~` or `-` becomes absolute, so nothing misreads it later."""
    if not text:
        raise click.BadParameter("it is empty. Is a shell variable unset?")  # pathlib would read it as "."
    text = os.path.expanduser(text)  # noqa: PTH111 (Path.expanduser raises on a name such as `~data`)
    try:
        Path(text).stat()
    except OSError as error:
        if error.errno == errno.ELOOP:  # resolving it would raise a RuntimeError
            raise
    return str(Path(text).absolute()) if str(Path(text)).startswith(("~", "-")) else text


class UserPath(click.Path):
    def __init__(self, **settings: Any) -> None:
        super().__init__(path_type=Path, **settings)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(user_path(os.fspath(value)), param, ctx)


class FiniteFloat(click.FloatRange):
    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):  # NaN passes every range check
            self.fail(f"{value!r} is not a finite number.", param, ctx)
        return number


class FormatChoice(click.Choice[str]):
    """Accepts 2.1 for v2.1, as a profile does."""

    def normalize_choice(self, choice: object, ctx: click.Context | None) -> str:
        return f"v{str(choice).strip().lower().removeprefix('v')}"


PATH = UserPath()
FORMAT = FormatChoice(["v3.0", "v2.1"])
LISTENING_PORT = click.IntRange(0, 65535)
