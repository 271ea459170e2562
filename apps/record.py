from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from . import options

if TYPE_CHECKING:
    from recorder.meta.profile import Profile


@click.command()
@options.folder
@click.option("--profile", required=True, metavar="NAME_OR_FILE", help="The rig: a YAML file, or a built-in name.")
@options.host
@options.endpoints
@click.option("--task", required=True, help="What the robot is to do, in words.")
@click.option("--format", "version", metavar="v3.0|v2.1", help="Of a new dataset.  [default: the profile's, or v3.0]")
@click.option("--discards", metavar="move|flag", help="Move discarded takes to DIR/discarded, or flag them in place.")
@click.option("--overwrite", is_flag=True, help="Start afresh, and move the dataset that is in DIR aside.")
@click.option("--operator", metavar="NAME", help="Who teleoperates.")
@click.option("--support-operator", metavar="NAME", help="Who helps.")
@click.option("--robot-id", help="Which robot this is.")
@click.option("--robot-type", help="Its kind.  [default: the profile's]")
@click.option("--lower-body-policy", help="The policy that balances it.")
@click.option("--controller-model-path", metavar="PATH", help="Its controller's model.")
@click.option(
    "--info", multiple=True, metavar="KEY=VALUE", callback=options.pairs, help="More to keep with each episode."
)
@click.option("--encoder", metavar="NAME", help="An FFmpeg encoder, such as h264_nvenc, hevc or av1.  [default: h264]")
@click.option("--encoder-option", multiple=True, metavar="KEY=VALUE", callback=options.pairs, help="Such as crf=18.")
@options.json_output
def record(
    folder: Path,
    profile: str,
    host: str | None,
    endpoints: dict[str, str],
    task: str,
    version: str | None,
    discards: str | None,
    overwrite: bool,
    info: dict[str, str],
    encoder: str | None,
    encoder_option: dict[str, str],
    as_json: bool,
    **collection: str | None,
) -> None:
    """Record takes into the dataset at DIR, or resume it.

    Keys: c starts a take or saves it, x discards it, r discards it and starts again, q finishes.
    Right, Left and Esc work as in LeRobot.
    """
    from recorder.meta.collection import CollectionInfo
    from recorder.meta.schema import Encoder

    def adjusted(rig: Profile) -> Profile:
        chosen = Encoder(codec=encoder) if encoder else rig.encoder
        if encoder_option:
            chosen = chosen or Encoder()
            chosen = Encoder(codec=chosen.codec, options=chosen.options | encoder_option)
        given = CollectionInfo.model_validate(collection | {"extra": info})
        people = CollectionInfo(robot_type=rig.robot_type).updated(rig.collection).updated(given)
        return rig.moved(host, endpoints).changed(
            format=version, discards=discards, encoder=chosen, collection=people, robot_type=people.robot_type
        )

    record_into(folder, profile, adjusted, task, as_json=as_json, overwrite=overwrite)


def record_into(
    folder: Path,
    profile: str,
    adjusted: Callable[[Profile], Profile],
    task: str,
    *,
    as_json: bool,
    overwrite: bool = False,
) -> NoReturn:
    """Runs a session and exits with its status. `adjusted` puts the command line's choices into the profile."""
    from recorder.meta.profile import load_profile
    from recorder.meta.text import check_task
    from recorder.meta.typed import explained
    from recorder.session.events import Notice
    from recorder.teleop.console import reporting, run_session
    from recorder.writers.workspace import Workspace

    with reporting(json=as_json) as display:
        rig, task = load_profile(profile), check_task(task)
        with explained("The command line"):
            rig = adjusted(rig)
        workspace = Workspace(folder)
        if overwrite and (aside := workspace.move_aside()):
            display.event(Notice(event="warning", message=f"The old dataset is now at {aside}."))
        status = run_session(workspace, rig, task, display)
    sys.exit(status)
