"""The `recorder` command. Each subcommand imports its dependencies only when it runs, so that --help is fast."""

import io
import os
import shlex
import signal
import sys
from importlib import import_module
from keyword import iskeyword
from typing import Any

import click

from recorder.errors import DatasetError, NeedsOptionsError, RecorderError, for_a_person, suggest
from recorder.text import printable

_SECTIONS = {
    "Record": {
        "demo": "Record a few takes of a simulated arm.",
        "record": "Record takes into a dataset, or resume it.",
        "sonic": "Record a Unitree G1 under GR00T SONIC.",
        "send": "Press keys on a running recorder.",
        "recover": "Save the takes that a crash interrupted.",
        "import": "Turn bags and other recordings into episodes.",
    },
    "Connect a rig": {
        "probe": "Show what publishers send, and write a starter profile.",
        "profiles": "List the built-in profiles, or print one or a dataset's.",
        "sim": "Publish what a profile expects, from a simulated arm.",
        "bridge": "Teleoperate a LeRobot robot, and publish it.",
    },
    "Look at a dataset": {
        "info": "Summarise the episodes, tasks and cameras.",
        "check": "Find what would break or mislead training.",
        "review": "Watch, discard and label episodes in the browser.",
        "token": "Print or renew the token in the pages' links.",
    },
    "Edit": {
        "discard": "Move episodes to the discarded folder.",
        "restore": "Bring discarded episodes back.",
        "relabel": "Change the task of episodes.",
        "reshape": "Rename or drop features in place.",
        "rebuild": "Make the same takes again under another profile.",
        "export": "Copy the kept episodes, as v3.0 or v2.1.",
        "merge": "Join several datasets into a new one.",
    },
    "Train and share": {
        "annotate": "Label progress, subtasks and idle spans.",
        "snapshot": "Prove that a dataset trains.",
        "push": "Upload a dataset to the Hugging Face Hub.",
        "pull": "Download a dataset from the Hub.",
    },
}
COMMANDS = {name: summary for section in _SECTIONS.values() for name, summary in section.items()}


class LazyGroup(click.Group):
    """Imports a command on demand: `recorder NAME` is the function NAME in the module NAME."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            name = f"{cmd_name}_" if iskeyword(cmd_name) else cmd_name
            command: click.Command = getattr(import_module(f"{__package__}.{name}"), name)
            command.short_help = COMMANDS[cmd_name]
            return command
        if not ctx.resilient_parsing:
            ctx.fail(f"There is no command {cmd_name!r}. {suggest(cmd_name, COMMANDS)}")
        return None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(max(map(len, COMMANDS))), text) for name, text in section.items()])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["typed"] = list(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except NeedsOptionsError as error:
            typed = ctx.meta["typed"]
            end = typed.index("--") if "--" in typed else len(typed)
            words = ["recorder", *typed[:end], *error.options, *typed[end:]]
            raise DatasetError(f"{error.lead}:\n  {shlex.join(words)}") from None
        except KeyboardInterrupt:  # click would exit with 1, which `recorder check` uses for a faulty dataset
            click.echo("\nInterrupted.", err=True)
            ctx.exit(128 + signal.SIGINT)


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="teleop-recorder")
def cli() -> None:
    """Record teleoperation into LeRobot datasets. To try it: recorder demo"""


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle OpenBLAS threads spin, and no command needs them
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own pool keeps 45 MB more in a large edit
    for stream in ("stdin", "stdout", "stderr"):
        if getattr(sys, stream) is None:  # closed: our next file would get its descriptor, and our output
            setattr(sys, stream, os.fdopen(os.open(os.devnull, os.O_RDWR), "r+"))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # the locale may lack some characters of a task
    try:
        cli(prog_name="recorder")
    except (RecorderError, OSError) as error:
        sys.exit("\n".join(map(printable, f"Error: {for_a_person(error)}".splitlines())))
