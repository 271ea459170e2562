from __future__ import annotations

import gc
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .common import options
from .common.cluster import WorkerChoice, worker_options
from .common.printing import print_json, progress, say, tell
from .common.values import PATH

if TYPE_CHECKING:
    from recorder.importing.backlog import Backlog
    from recorder.meta.profile.profile import Profile


@click.command("import")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
@click.option("--output", required=True, metavar="DIR", type=PATH, help="The dataset to make, or to add to.")
@options.profile(help="The rig.  [default: that of DIR's takes, or a guess]")
@click.option("--task", help="The task, in words.  [default: the one that each recording names]")
@click.option("--task-topic", metavar="TOPIC[:FIELD]", help="Take each episode's task from this topic.")
@click.option(
    "--cut-by",
    metavar="TOPIC[:FIELD][=VALUE]",
    help="Make an episode of each span in which this field is on, or has VALUE.",
)
@click.option(
    "--cut-at", metavar="TIMES|FILE", help="Seconds to cut at (12.5,30), spans to keep (0-12.5,20-31), or a CSV file."
)
@click.option("--action", type=click.Choice(["next-state"]), help="Use the next row's state as the action.")
@options.row_rate
@options.take_settings
@worker_options("import")
@options.json_output
def import_(paths: tuple[Path, ...], output: Path, profile: str | None, as_json: bool, **given: Any) -> None:
    """Turn ROS bags, MCAP and HDF5 files and xr_teleoperate folders into episodes of the dataset at DIR.

    PATH is a recording, or a folder of them. Nothing in it is changed. A rerun adds only what is new.

    The exit status is 1 if a recording was refused.
    """
    gc.disable()  # collections would be a third of the start-up, during which only one core works
    from recorder.capture.takes.schedule import tidy_task
    from recorder.importing.backlog import Backlog
    from recorder.importing.pieces import TakeChoice
    from recorder.importing.run import BacklogImport
    from recorder.meta.profile.profile import load_profile
    from recorder.meta.user_input import explained

    gc.freeze()
    gc.enable()
    if given["cut_by"] is not None and given["cut_at"] is not None:
        raise click.UsageError("Give only one of --cut-by and --cut-at.")
    workers, choice = WorkerChoice(given), TakeChoice.model_validate(given)
    choice.task = None if choice.task is None else tidy_task(choice.task)
    backlog, guessed = Backlog(paths, choice.cut_by, given["cut_at"], given["rate"]), None
    if not (rig := load_profile(profile) if profile else _earlier_profile(output)):
        with redirect_stdout(sys.stderr if as_json else sys.stdout):
            rig = load_profile(guessed := _guess(backlog, output, bool(given["action"])))
    with explained("The command line"):
        rig = options.with_take_settings(rig.with_next_state_action() if given["action"] else rig, given)
    importing = BacklogImport(backlog, output, rig, choice, tell)
    if workers.sbatch and (job := importing.for_cluster(workers.count)):
        workers.submit(job, ["--profile", str(guessed)] if guessed else [])
        return
    with progress("Importing") as report:
        summary = importing.run(workers.count, report)
    if as_json:
        print_json(summary.model_dump(mode="json"))
    else:
        say(*summary.lines())
        if profile and summary.already:
            say("A changed profile does not apply to those. Run `recorder rebuild`, or give another --output.")
    sys.exit(bool(summary.refused))


def _earlier_profile(output: Path) -> Profile | None:
    from recorder.meta.format.info import INFO

    if not (output / INFO).exists():
        return None
    from recorder.importing.profiles import earlier_profile

    if profile := earlier_profile(output):
        tell(f"Using the profile of the takes in {output}. `recorder profiles DIR` prints it.")
    return profile


def _guess(backlog: Backlog, output: Path, next_state: bool) -> Path:
    from recorder.importing.profiles import probe_usual

    from .probe import show_recording

    output = output.resolve()
    folder = output.with_name(f"{output.name}.probe")
    path = show_recording(*probe_usual(backlog), len(backlog.recordings), folder, next_state)
    say("If a guess is wrong, correct it there, and import into a new folder with --profile.", "")
    return path
