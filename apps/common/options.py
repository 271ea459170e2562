"""Arguments that several commands take."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click
from click.shell_completion import CompletionItem

from recorder.capture.signals import StopSignals
from recorder.meta.profile.built_in import built_in_profiles

from .values import LISTENING_PORT, PATH, typed_path

DEMO_TASK = "Put the red cube in the blue bin"

folder = click.argument("folder", metavar="DIR", type=PATH)
json_output = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else.")


def profile_names(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    """Completes a built-in profile's name."""
    return [name for name in built_in_profiles() if name.startswith(typed)]


def profile_names_or_files(context: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    """Names if any fit, since bash drops them when it is also asked for files."""
    names = profile_names(context, parameter, typed)
    return [CompletionItem(name) for name in names] or [CompletionItem(typed, type="file")]


def profile(**settings: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(
        "--profile", metavar="NAME_OR_FILE", type=typed_path, shell_complete=profile_names_or_files, **settings
    )


def finishing_on_signals(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command `signals`, which are caught from before its slow imports."""

    @wraps(command)
    def guarded(**arguments: Any) -> None:
        with StopSignals() as signals:
            command(signals=signals, **arguments)

    return guarded


def live_page(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command `web`: the host and port for the live page, or None."""

    @click.option("--web", is_flag=True, help="Serve a live page, with the cameras and the operator's buttons.")
    @click.option("--web-host", metavar="ADDRESS", help="For a phone, 0.0.0.0.  [default: 127.0.0.1]")
    @click.option("--web-port", type=LISTENING_PORT, metavar="PORT", help="0 takes any free one.  [default: 8421]")
    @wraps(command)
    def serving(web: bool, web_host: str | None, web_port: int | None, **arguments: Any) -> None:
        address = web_host or "127.0.0.1", 8421 if web_port is None else web_port
        command(web=address if web or web_host or web_port is not None else None, **arguments)

    return serving


def pairs(_context: click.Context, _parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    """The callback of an option that repeats, each time with KEY=VALUE."""
    for pair in given:
        if "=" not in pair[1:]:
            raise click.BadParameter(f"write {pair!r} as KEY=VALUE.")
    return {key.strip(): value for key, _, value in (pair.partition("=") for pair in given)}


host = click.option("--host", metavar="HOST", help="The machine that every source is on.  [default: the profile's]")
endpoints = click.option(
    "--endpoint",
    "endpoints",
    multiple=True,
    metavar="SOURCE=PLACE",
    callback=pairs,
    help="Another HOST, PORT or HOST:PORT for one source, or for `keys`.",
)


speak = click.option(
    "--speak/--no-speak", default=True, envvar="RECORDER_SPEAK", help="Say aloud what happens.  [default: on]"
)
subtasks = click.option(
    "--subtasks",
    default="",
    metavar="A,B,C",
    callback=lambda _context, _parameter, typed: [name.strip() for name in typed.split(",") if name.strip()],
    help="The names of a task's steps, in order.",
)
