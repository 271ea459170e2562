from __future__ import annotations

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .common.options import row_rate
from .common.printing import say
from .common.values import FiniteFloat, UserPath

if TYPE_CHECKING:
    from recorder.probe.endpoints import ProbedEndpoint
    from recorder.sources.recordings.base import Recording

_TASK = ["--task", "What the robot is to do"]


@click.command(context_settings={"show_default": True})
@click.argument("places", metavar="[ENDPOINT|PATH]...", nargs=-1)
@click.option(
    "--seconds", type=FiniteFloat(0, 600, min_open=True), default=3, metavar="SECONDS", help="How long to listen."
)
@click.option(
    "--output",
    "--out",
    default="probe",
    metavar="OUT",
    type=UserPath(file_okay=False),
    help="The folder for the snapshots and the starter profile. No file is overwritten.",
)
@row_rate
def probe(places: tuple[str, ...], seconds: float, output: Path, rate: int | None) -> None:
    """Show what publishers send or a recording holds, and write a starter profile. It only subscribes.

    ENDPOINT is tcp://HOST:PORT, HOST:PORT, a PORT on this machine, ipc://PATH, or any other endpoint
    of a profile. With none, it looks for this machine's cameras and microphones. NAME=ENDPOINT says what is there,
    as in left_leader=5556. PATH is a file or folder that `recorder import` reads.

    The exit status is 1 if an endpoint sent nothing that can be recorded.
    """
    from recorder.probe.discover import discover, recording_paths
    from recorder.probe.listen import listen

    if paths := recording_paths(places):
        from recorder.importing.backlog import Backlog
        from recorder.importing.profiles import probe_usual

        backlog = Backlog(paths, rate_hz=rate)
        path = show_recording(*probe_usual(backlog, seconds), len(backlog.recordings), output)
        say(f"  {shlex.join(['recorder', 'import', *places, '--output', 'DIR', '--profile', str(path), *_TASK])}")
        return
    groups = discover(places)
    found = list({source.endpoint: source for group in groups for source in group}.values())
    if not all(source.left_out for source in found):
        say(f"Listening for {seconds:g} s.")
    profile, endpoints = _show_and_save(listen(found, seconds), output)
    if profile:
        say(f"  {shlex.join(['recorder', 'record', 'DIR', '--profile', str(profile), *_TASK])}")
    else:
        say("", "Nothing that can be recorded was received, so no profile was written.")
        if not places:
            say("To probe a robot, give its endpoints: recorder probe ROBOT:5555 ROBOT:5557, or recorder probe ros2:")
    is_each_heard = all(any(source.endpoint in endpoints for source in group) for group in groups)
    sys.exit(0 if profile and is_each_heard else 1)


def show_recording(
    recording: Recording, probed: Sequence[ProbedEndpoint], of: int, output: Path, next_state: bool = False
) -> Path:
    """Prints the layout of one `of` so many recordings, and saves its profile and snapshots in `output`."""
    from recorder.errors import InputError

    name = " ".join(filter(None, (str(recording.path), recording.part)))
    say(f"Reading {name}" + (f", one of {of} recordings." if of > 1 else "."))
    say(*(f"  Damaged: {damage}." for damage in recording.damage))
    profile, _ = _show_and_save(probed, output, next_state)
    if not profile:
        raise InputError(f"{name} has no stream that can make rows, so no profile was written. Try another recording.")
    return profile


def _show_and_save(
    probed: Sequence[ProbedEndpoint], output: Path, next_state: bool = False
) -> tuple[Path | None, set[str]]:
    """Returns the profile's path, and the endpoints that it uses."""
    from recorder.probe.files import save_profile, save_snapshots
    from recorder.probe.report import layout_report, report
    from recorder.probe.starter_profile import StarterProfile

    for each in probed:
        say("", *report(each))
    starter = StarterProfile(probed, next_state)
    say(*layout_report(starter))
    if snapshots := save_snapshots(starter.snapshots, output):
        advice = "If red and blue are swapped in a snapshot, change that camera's `colors` in the profile."
        say("", f"Snapshots, in the colours that would be recorded. {advice}", *(f"  {line}" for line in snapshots))
    if not (profile := starter.profile()):
        return None, starter.endpoints
    path = save_profile(profile, output)
    say("", f"Starter profile: {path}")
    return path, starter.endpoints
