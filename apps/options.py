"""Arguments that several commands take."""

from pathlib import Path

import click

DEMO_TASK = "Put the red cube in the blue bin"

folder = click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
json_output = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else.")


def pairs(_context: click.Context, _parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    """The callback of an option that repeats, each time with KEY=VALUE."""
    for pair in given:
        if "=" not in pair[1:]:
            raise click.BadParameter(f"write {pair!r} as KEY=VALUE.")
    return {key.strip(): value for key, _, value in (pair.partition("=") for pair in given)}


host = click.option("--host", help="The machine that every source is on.  [default: the profile's]")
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
