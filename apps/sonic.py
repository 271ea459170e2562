from __future__ import annotations

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from recorder.errors import InputError

from .common import options
from .common.cluster import was_given
from .common.values import user_path
from .record import record_into

if TYPE_CHECKING:
    from recorder.meta.profile.profile import Profile

PORT = click.IntRange(1, 65535)
SOURCES = {"cameras", "pose", "g1_debug", "robot_config"}  # those that the flags apply to
WRIST_CAMERAS = ("left_wrist", "right_wrist")


# GR00T's exporter parses its flags with tyro, which accepts `_` for `-`.
@click.command(context_settings={"token_normalize_func": lambda flag: flag.replace("_", "-"), "show_default": True})
@click.option(
    "--dataset-name",
    metavar="NAME",
    help="The dataset's folder. An existing one is resumed.  [default: the date and time]",
)
@click.option(
    "--root-output-dir", default="outputs", metavar="DIR", type=click.Path(), help="The folder that holds the dataset."
)
@click.option("--task-prompt", default="demo", help="The task, in words.")
@click.option("--data-collection-frequency", default=50, type=click.IntRange(1), metavar="HZ", help="Rows per second.")
@click.option("--camera-host", default="localhost", metavar="HOST", help="The camera server.")
@click.option("--camera-port", default=5555, type=PORT, metavar="PORT", help="The camera server's port.")
@click.option("--sonic-zmq-host", default="localhost", metavar="HOST", help="Sends pose, planner and manager_state.")
@click.option("--sonic-zmq-port", default=5556, type=PORT, metavar="PORT", help="The port on --sonic-zmq-host.")
@click.option("--state-zmq-host", default="localhost", metavar="HOST", help="Sends g1_debug and robot_config.")
@click.option("--state-zmq-port", default=5557, type=PORT, metavar="PORT", help="The port on --state-zmq-host.")
@click.option("--robot-config-timeout", default=0.0, metavar="SECONDS", help="Wait for robot_config; 0 is no limit.")
@click.option("--record-wrist-cameras/--no-record-wrist-cameras", help="Record left_wrist and right_wrist too.")
@click.option(
    "--text-to-speech/--no-text-to-speech", default=True, envvar="RECORDER_SPEAK", help="Say aloud what happens."
)
@click.option(
    "--profile", default="g1_sonic", metavar="FILE", help="Your edited copy of the profile g1_sonic. Flags override it."
)
@options.endpoints
@options.live_page
@options.json_output
def sonic(
    dataset_name: str | None,
    root_output_dir: str,
    task_prompt: str,
    data_collection_frequency: int,
    camera_host: str,
    camera_port: int,
    sonic_zmq_host: str,
    sonic_zmq_port: int,
    state_zmq_host: str,
    state_zmq_port: int,
    robot_config_timeout: float,
    record_wrist_cameras: bool,
    text_to_speech: bool,
    profile: str,
    endpoints: dict[str, str],
    **session: Any,
) -> None:
    """Record a Unitree G1 under GR00T SONIC, with the flags of its run_data_exporter.py.

    Left grip + A, or c, starts a take or saves it. Left grip + B, or x, discards it.
    """
    signals = options.catch_stop_signals()
    from recorder.capture.takes.schedule import TaskSchedule, tidy_task

    # A flag's default must not replace what an edited profile says.
    places = {
        "cameras": given_place("camera", camera_host, camera_port),
        "pose": given_place("sonic_zmq", sonic_zmq_host, sonic_zmq_port),
        "g1_debug": given_place("state_zmq", state_zmq_host, state_zmq_port),
    }
    fps = data_collection_frequency if was_given("data_collection_frequency") else None

    def apply_flags(rig: Profile) -> Profile:
        if missing := SOURCES - rig.sources.keys():
            raise InputError(f"{profile} has no source {min(missing)!r}. Start from: recorder profiles g1_sonic")
        rig = rig.moved(places={name: place for name, place in places.items() if place}).moved(places=endpoints)
        rig = rig.changed(fps=fps)
        if robot_config_timeout > 0:
            with_timeout = dict(rig.sources["robot_config"]) | {"give_up_after_s": robot_config_timeout}
            rig = rig.changed(sources=rig.sources | {"robot_config": with_timeout})
        return with_wrist_cameras(rig) if record_wrist_cameras else rig

    def make_schedule() -> TaskSchedule:
        return TaskSchedule({tidy_task(task_prompt): None})

    if dataset_name in (None, "", "None"):  # tyro reads "None" as no value
        dataset_name = datetime.now().strftime("%Y-%m-%d-%H-%M-%S")
    folder = Path(user_path(f"{root_output_dir or '.'}/{dataset_name}"))
    record_into(folder, profile, apply_flags, make_schedule, signals, speak=text_to_speech, **session)


def given_place(flag: str, host: str, port: int) -> str:
    """HOST:PORT, without the parts that the command line does not give."""
    return (host if was_given(f"{flag}_host") else "") + (f":{port}" if was_given(f"{flag}_port") else "")


def with_wrist_cameras(rig: Profile) -> Profile:
    from recorder.meta.format.schema import IMAGE_PREFIX

    assert rig.modality
    camera = dict(rig.cameras["ego_view"]) | {"listed_last": True}
    videos = {name: {"original_key": IMAGE_PREFIX + name} for name in WRIST_CAMERAS}
    return rig.changed(
        cameras=rig.cameras | dict.fromkeys(WRIST_CAMERAS, camera),
        modality=dict(rig.modality) | {"video": rig.modality.video | videos},
        script_config=rig.script_config | {"record_wrist_cameras": True},
    )
