"""The `recorder` command. Each subcommand imports what it needs when it runs, so that help is quick."""

import os
import sys
from importlib import import_module

import click

from recorder.errors import RecorderError

COMMANDS = (
    "annotate",
    "bridge",
    "check",
    "demo",
    "discard",
    "export",
    "info",
    "merge",
    "probe",
    "profiles",
    "pull",
    "push",
    "record",
    "recover",
    "relabel",
    "restore",
    "review",
    "send",
    "sim",
    "snapshot",
    "sonic",
)


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"{__package__}.{cmd_name}"), cmd_name)
        return command


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="teleop-recorder")
def cli() -> None:
    """Record teleoperation into LeRobot datasets. To try it: recorder demo"""


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, and no command multiplies matrices
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass  # a closed standard stream's number would go to the next file that we open, and our output with it
    os.close(descriptor)
    try:
        cli(prog_name="recorder")
    except (RecorderError, OSError) as error:
        from recorder.text import printable

        sys.exit("\n".join(printable(line) for line in f"Error: {error}".splitlines()))
