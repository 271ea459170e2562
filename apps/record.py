from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from recorder.capture.signals import StopSignals
from recorder.errors import InputError

from .common import options
from .common.values import FiniteFloat, UserPath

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
@click.option(
    "--reset-time", type=FiniteFloat(0, 86400), metavar="SECONDS", help="Start each take by itself, after this pause."
)
@click.option("--num-episodes", type=click.IntRange(1), metavar="N", help="Finish after keeping N episodes.")
@options.speak
@click.option("--voice", help="A voice or language of the system's speech program.")
@click.option("--overwrite", is_flag=True, help="Move the dataset in DIR aside, and start a new one.")
@options.take_settings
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
    **given: Any,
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
    from recorder.meta.text_checks import check_text

    def apply_flags(rig: Profile) -> Profile:
        return options.with_take_settings(rig.moved(host, endpoints), given)

    def make_schedule() -> TaskSchedule:
        names = [check_text(name, "A subtask") for name in subtasks]
        return TaskSchedule(gather_tasks(task, tasks, target), names, episode_time, reset_time, num_episodes)

    session = {name: given[name] for name in ("folder", "profile", "as_json", "speak", "voice", "overwrite", "web")}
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
