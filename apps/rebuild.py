from pathlib import Path
from typing import Any

import click

from recorder.text import counted

from .common import episodes as typed
from .common import options
from .common.cluster import WorkerChoice, worker_options
from .common.printing import progress, say, tell
from .common.values import PATH


@click.command()
@options.folder
@options.profile(required=True, help="The corrected profile: a YAML file, or a built-in name.")
@click.option("--output", required=True, metavar="OUT", type=PATH, help="A new folder for the result.")
@click.option("--episodes", metavar="0-9,12", help="Only these numbers or ids, in this order.")
@click.option("--link", is_flag=True, help="Hard-link unchanged videos instead of copying them, where possible.")
@worker_options("rebuild")
def rebuild(folder: Path, profile: str, output: Path, episodes: str | None, link: bool, **given: Any) -> None:
    """Make the same takes again under another profile, into a new dataset.

    To start from the profile that they were recorded with: recorder profiles DIR > rebuild.yaml
    """
    from recorder.builder.rebuild import run
    from recorder.dataset.read.dataset import Dataset
    from recorder.meta.profile.profile import load_profile

    workers = WorkerChoice(given)
    rig, dataset = load_profile(profile), Dataset(folder)
    named = None if episodes is None else [dataset.find(name) for name in typed.expand([episodes])]
    if workers.sbatch:
        workers.submit(run.cluster_job(dataset, rig, output, named, link, workers.count, tell))
        return
    with progress("Rebuilding") as report:
        done = run.rebuild(dataset, rig, output, named, link=link, workers=workers.count, tell=tell, progress=report)
    discarded = f" ({done.discarded} discarded)" if done.discarded else ""
    say(f"Rebuilt {counted(done.episodes, 'episode')}{discarded}, {done.frames} frames, to {output}.")
    if done.videos_reused or done.videos_encoded:
        say(f"Videos: {done.videos_reused} reused, {done.videos_encoded} encoded again.")
    if done.rows_cut:
        say(f"Cut {counted(done.rows_cut, 'row')} from the ends of takes, where a stream had no data left.")
