import shlex
import sys
from pathlib import Path

import click

from .common.printing import say
from .common.values import FiniteFloat, UserPath


@click.command(context_settings={"show_default": True})
@click.argument("places", metavar="[ENDPOINT]...", nargs=-1)
@click.option("--seconds", type=FiniteFloat(0, 600, min_open=True), default=3, metavar="SECONDS", help="Listen time.")
@click.option(
    "--output",
    "--out",
    default="probe",
    metavar="OUT",
    type=UserPath(file_okay=False),
    help="The folder for the snapshots and the starter profile. No file is overwritten.",
)
def probe(places: tuple[str, ...], seconds: float, output: Path) -> None:
    """Show what publishers send, and write a starter profile. It only subscribes.

    ENDPOINT is tcp://HOST:PORT, HOST:PORT, a PORT on this machine, ipc://PATH, or any other endpoint
    of a profile. With none, it looks for this machine's cameras and microphones. NAME=ENDPOINT says what is there,
    as in left_leader=5556.

    The exit status is 1 if an endpoint sent nothing that can be recorded.
    """
    from recorder.probe.discover import discover
    from recorder.probe.files import save_profile, save_snapshots
    from recorder.probe.listen import listen
    from recorder.probe.report import layout_report, report
    from recorder.probe.starter_profile import StarterProfile

    groups = discover(places)
    found = list({source.endpoint: source for group in groups for source in group}.values())
    if not all(source.left_out for source in found):
        say(f"Listening for {seconds:g} s.")
    probed = listen(found, seconds)
    for each in probed:
        say("", *report(each))
    starter = StarterProfile(probed)
    say(*layout_report(starter))
    if snapshots := save_snapshots(starter.snapshots, output):
        advice = "If red and blue are swapped in a snapshot, change that camera's `colors` in the profile."
        say("", f"Snapshots, in the colours that would be recorded. {advice}", *(f"  {line}" for line in snapshots))
    if profile := starter.profile():
        path = save_profile(profile, output)
        command = shlex.join(["recorder", "record", "DIR", "--profile", str(path), "--task", "What the robot is to do"])
        say("", f"Starter profile: {path}", f"  {command}")
    else:
        say("", "Nothing that can be recorded was received, so no profile was written.")
        if not places:
            say("To probe a robot, give its endpoints: recorder probe ROBOT:5555 ROBOT:5557, or recorder probe ros2:")
    is_each_heard = all(any(source.endpoint in starter.endpoints for source in group) for group in groups)
    sys.exit(0 if profile and is_each_heard else 1)
