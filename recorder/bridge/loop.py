"""The teleoperation loop: observe, get the action, send it to the robot, publish the step."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np
from lerobot.datasets import aggregate_pipeline_dataset_features, create_initial_features
from lerobot.processor import make_default_processors
from lerobot.robots import check_control_rate, episode_ended, make_robot_from_config, start_episode
from lerobot.teleoperators import make_teleoperator_from_config
from lerobot.utils import visualization_utils as viewer
from lerobot.utils.cycle_timer import CycleTimer
from lerobot.utils.feature_utils import build_dataset_frame, combine_feature_dicts
from lerobot.utils.utils import init_logging

from recorder.bridge.flags import BridgeConfig
from recorder.bridge.shutdown import StopRequest, disconnect
from recorder.errors import RecorderError
from recorder.meta.format.arrays import Array
from recorder.meta.format.depth import METRES
from recorder.sources.publisher import Publisher

log = logging.getLogger("recorder")


def run_bridge(config: BridgeConfig, endpoint: str, jpeg_quality: int | None) -> None:
    """Runs until a signal, a failure or `teleop_time_s`. Call it on the main thread: it takes over the signals."""
    init_logging()
    stop, problems = StopRequest(), []
    to_disconnect: list[Any] = []  # added before `connect` is called, because `connect` may fail halfway
    with ExitStack() as held:
        try:
            with stop.interruptible():
                bridge = Bridge(config, endpoint, jpeg_quality, held)
                for device in (bridge.teleop, bridge.robot):  # teleop first: a robot may time out waiting for it
                    if not stop.requested:
                        to_disconnect.append(device)
                        device.connect()
                bridge.run(stop)
        except RecorderError as error:
            problems.append(str(error))
        except Exception as error:
            problems.append(f"LeRobot stopped with {type(error).__name__}: {error}")
        finally:
            stop.ignore_signals()
            failures = [failure for device in reversed(to_disconnect) for failure in disconnect(device)]
    if failures:
        problems += [*failures, "The motors may still be powered. Check the robot."]
    elif to_disconnect:
        print("Disconnected.", flush=True)
    if problems:
        raise RecorderError("\n".join(problems))


class Bridge:
    """The constructor connects no device, so a wrong flag or a busy address never affects the robot."""

    def __init__(self, config: BridgeConfig, endpoint: str, jpeg_quality: int | None, held: ExitStack) -> None:
        self._config = config
        robot = self.robot = make_robot_from_config(config.robot)
        check_control_rate(robot, config.fps, "--fps")
        prefix = getattr(robot, "arm_action_prefix", "")
        self.teleop = make_teleoperator_from_config(config.teleop, arm_action_prefix=prefix)
        self._from_teleop, self._to_robot, self._from_robot = make_default_processors(self.teleop, robot)
        self._features = combine_feature_dicts(
            _features_after(self._from_teleop, action=robot.action_features),
            _features_after(self._from_robot, observation=robot.observation_features),
        )
        names = {key: feature["names"] for key, feature in self._features.items() if feature["dtype"] != "video"}
        self._depths = [key for key, feature in self._features.items() if tuple(feature["shape"][2:]) == (1,)]
        self._publisher = held.enter_context(
            Publisher(endpoint, fps=config.fps, names=names, robot_type=robot.robot_type, jpeg_quality=jpeg_quality)
        )
        self._has_published = self._has_warned = False
        if config.display_data:
            place = {"ip": config.display_ip, "port": config.display_port}
            viewer.init_visualization(config.display_mode, session_name="teleoperation", **place)
            held.callback(viewer.shutdown_visualization, config.display_mode)

    def run(self, stop: StopRequest) -> None:
        timer, limit = CycleTimer(self._config.fps, records_data=False), self._config.teleop_time_s
        ends_at = time.monotonic() + (math.inf if limit is None else limit)
        while not stop.requested and time.monotonic() < ends_at:
            timer.tick()
            self._step()
            if episode_ended(self.robot):  # a simulated robot ignores actions until it is reset
                start_episode(self.robot)
                timer.restart()
            timer.wait()

    def _step(self) -> None:
        observed = self.robot.get_observation()
        captured_at = time.time()  # LeRobot's observations have no timestamps
        action = self.teleop.get_action()
        if self.robot.name == "unitree_g1":  # as in LeRobot's own loops
            self.teleop.send_feedback(observed)
        action = self._from_teleop((action, observed))
        sent = self.robot.send_action(self._to_robot((action, observed)))
        action = action | dict(sent or {})  # some robots return only the values that they may have changed
        observed = self._from_robot(observed)
        self._publish(observed, action, captured_at)
        if self._config.display_data:
            compress = self._config.display_compressed_images
            viewer.log_visualization_data(
                self._config.display_mode, observation=observed, action=action, compress_images=compress
            )

    def _publish(self, observed: Mapping[str, Any], action: Mapping[str, Any], captured_at: float) -> None:
        """After the first published step, a failure only logs a warning: stopping the loop could drop the arm."""
        try:
            frame = build_dataset_frame(self._features, observed, "observation")
            frame |= build_dataset_frame(self._features, action, "action")
            frame |= {key: _millimetres(np.asarray(frame[key])) for key in self._depths}
            self._publisher.send(frame, captured_at=captured_at)
        except (RecorderError, KeyError, TypeError, ValueError) as error:
            problem = f"{error} is missing" if isinstance(error, KeyError) else str(error)
            if not self._has_published:
                raise RecorderError(f"The step does not fit the robot's features: {problem}") from None
            if not self._has_warned:
                log.warning("Steps that do not fit the robot's features are not published: %s", problem)
            self._has_warned = True
            return
        if not self._has_published:
            self._has_published = True
            command = "recorder record DIR --profile lerobot --task TEXT"
            print(f"Publishing on {self._publisher.endpoint}. Now run: {command}", flush=True)


def _features_after(pipeline: Any, **features: Any) -> Any:
    return aggregate_pipeline_dataset_features(pipeline, create_initial_features(**features), use_videos=True)


def _millimetres(depth: Array) -> Array:
    """LeRobot gives float depth in metres, and integer depth in millimetres."""
    if depth.dtype == np.uint16:
        return depth
    values = np.nan_to_num(depth.astype(np.float32) / (METRES["mm"] if depth.dtype.kind == "f" else 1))
    return np.asarray(values.clip(0, 2**16 - 1).round(), np.uint16)
