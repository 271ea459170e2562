from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from recorder.capture.signals import StopSignals
from recorder.errors import InputError

from .common import options
from .common.values import FORMAT, FiniteFloat, UserPath

if TYPE_CHECKING:
    from recorder.capture.takes.schedule import TaskSchedule
    from recorder.meta.profile.profile import Profile


@click.command()
@options.folder
@options.profile(required=True, help="The rig: a YAML file, or a built-in name.")
@options.host
@options.endpoints
@click.option("--task", multiple=True, help="The task, in words. Repeat the option for several tasks.")
@click.option("--tasks", type=UserPath(exists=True, dir_okay=False), help="A file of tasks, one per line.")
@click.option("--target", multiple=True, type=click.IntRange(1), metavar="N", help="Episodes to record per task.")
@options.subtasks
@click.option("--episode-time", type=FiniteFloat(0.1, 900), metavar="SECONDS", help="Save each take after this long.")
@click.option("--reset-time", type=FiniteFloat(0, 86400), metavar="SECONDS", help="Auto-start after this pause.")
@click.option("--num-episodes", type=click.IntRange(1), metavar="N", help="Finish after keeping N episodes.")
@options.speak
@click.option("--voice", help="A voice or language of the system's speech program.")
@click.option("--format", "version", type=FORMAT, help="For a new dataset.  [default: the profile's, or v3.0]")
@click.option(
    "--discards",
    type=click.Choice(["move", "flag"], case_sensitive=False),
    help="Move discarded takes to DIR/discarded, or flag them in place.  [default: the profile's, or move]",
)
@click.option("--overwrite", is_flag=True, help="Move the dataset in DIR aside, and start a new one.")
@click.option("--operator", metavar="NAME", help="The person who teleoperates.")
@click.option("--support-operator", metavar="NAME", help="The person who assists.")
@click.option("--robot-id", help="The id of this robot.")
@click.option("--robot-type", help="The kind of robot.  [default: the profile's]")
@click.option("--lower-body-policy", help="The policy that balances the robot.")
@click.option("--controller-model-path", metavar="PATH", help="The model file of the robot's controller.")
@click.option("--info", multiple=True, metavar="KEY=VALUE", callback=options.pairs, help="Extra episode metadata.")
@click.option("--encoder", metavar="NAME", help="An FFmpeg encoder, such as h264_nvenc, hevc or av1.  [default: h264]")
@click.option("--encoder-option", multiple=True, metavar="KEY=VALUE", callback=options.pairs, help="Such as crf=18.")
@options.live_page
@options.json_output
def record(
    host: str | None,
    endpoints: dict[str, str],
    task: tuple[str, ...],
    tasks: Path | None,
    target: tuple[int, ...],
    subtasks: list[str],
    episode_time: float | None,
    reset_time: float | None,
    num_episodes: int | None,
    version: str | None,
    discards: str | None,
    info: dict[str, str],
    encoder: str | None,
    encoder_option: dict[str, str],
    **session: Any,
) -> None:
    """Record takes into the dataset at DIR, or resume it.

    \b
    c  start a take, or save it     s  save as a success    m    next subtask
    x  discard it                   f  save as a failure    i    intervention on or off
    r  discard it and start again   u  undo last verdict    1-9  choose the task
    q  finish                       Right, Left and Esc work as in LeRobot
    """
    signals = options.catch_stop_signals()
    from recorder.capture.takes.schedule import TaskSchedule, gather_tasks
    from recorder.meta.collection import CollectionInfo
    from recorder.meta.format.schema import Encoder
    from recorder.meta.text_checks import check_text

    collection = {name: session.pop(name) for name in CollectionInfo.model_fields if name in session}

    def apply_flags(rig: Profile) -> Profile:
        chosen = Encoder(codec=encoder) if encoder else rig.encoder
        if encoder_option:
            chosen = chosen or Encoder()
            chosen = Encoder(codec=chosen.codec, options=chosen.options | encoder_option)
        given = CollectionInfo.model_validate(collection | {"extra": info})
        merged = CollectionInfo(robot_type=rig.robot_type).updated(rig.collection).updated(given)
        return rig.moved(host, endpoints).changed(
            format=version, discards=discards, encoder=chosen, collection=merged, robot_type=merged.robot_type
        )

    def make_schedule() -> TaskSchedule:
        names = [check_text(name, "A subtask") for name in subtasks]
        return TaskSchedule(gather_tasks(task, tasks, target), names, episode_time, reset_time, num_episodes)

    record_into(apply_flags=apply_flags, make_schedule=make_schedule, signals=signals, **session)


def record_into(
    folder: Path,
    profile: str,
    apply_flags: Callable[[Profile], Profile],
    make_schedule: Callable[[], TaskSchedule],
    signals: StopSignals,
    *,
    as_json: bool,
    speak: bool,
    voice: str | None = None,
    overwrite: bool = False,
    web: tuple[str, int] | None = None,
) -> NoReturn:
    """Records, and exits with the session's status. `apply_flags` applies the command line to the profile."""
    from recorder.journal.reports import Notice
    from recorder.meta.profile.profile import load_profile
    from recorder.meta.user_input import explained
    from recorder.writers.workspace.workspace import Workspace

    from .common.console import reporting, run_session

    with reporting(json=as_json, speak=speak, voice=voice) as display:
        rig, schedule = load_profile(profile), make_schedule()
        with explained("The command line"):
            rig = apply_flags(rig)
        if (schedule.episode_time_s or 0) > rig.max_take_s:
            raise InputError(f"--episode-time is over the profile's max_take_s of {rig.max_take_s:g}. Change either.")
        if signals.came:
            sys.exit(0)
        workspace = Workspace(folder)
        if overwrite and (aside := workspace.move_aside()):
            display.event(Notice(event="warning", message=f"The old dataset is now at {aside}."))
        status = run_session(workspace, rig, schedule, display, signals, web=web)
    sys.exit(status)
