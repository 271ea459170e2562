"""`recorder probe`"""

import shlex
import sys
from pathlib import Path

import click


@click.command()
@click.argument("places", metavar="ENDPOINT...", nargs=-1, required=True)
@click.option("--seconds", default=3.0, show_default=True, help="How long to listen.")
@click.option(
    "--out",
    default="probe",
    show_default=True,
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="For the snapshots and the starter profile. No file is overwritten.",
)
def probe(places: tuple[str, ...], seconds: float, out: Path) -> None:
    """Show what publishers send, and write a starter profile. It only subscribes.

    ENDPOINT is tcp://HOST:PORT, HOST:PORT, a PORT on this machine, or ipc://PATH.
    The exit status is 1 if one of them sent nothing that can be recorded.
    """
    from recorder.streams.probe.files import save_profile, save_snapshots
    from recorder.streams.probe.listen import endpoint_of, listen
    from recorder.streams.probe.report import report
    from recorder.streams.probe.starter import Starter
    from recorder.text import printable

    def say(*lines: str) -> None:
        click.echo("\n".join(map(printable, lines)))

    if not 0 < seconds <= 600:
        raise click.BadParameter("it must be over 0, and at most 600.", param_hint="--seconds")
    endpoints = list(dict.fromkeys(map(endpoint_of, places)))
    say(f"Listening for {seconds:g} s.")
    heard = listen(endpoints, seconds)
    for each in heard:
        say("", *report(each))
    starter = Starter(heard)
    if snapshots := save_snapshots(starter.snapshots, out):
        advice = "If red and blue are exchanged in one, change that camera's `colors` in the profile."
        say("", f"Snapshots, in the colours that would be recorded. {advice}", *(f"  {line}" for line in snapshots))
    if starter.notes:
        say("", *starter.notes)
    if profile := starter.profile():
        path = save_profile(profile, out)
        command = shlex.join(["recorder", "record", "DIR", "--profile", str(path), "--task", "What the robot is to do"])
        say("", f"Starter profile: {path}", f"  {command}")
    else:
        say("", "Nothing that could be recorded was heard, so no profile was written.")
    sys.exit(0 if profile and starter.endpoints == set(endpoints) else 1)
