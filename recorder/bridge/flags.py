"""Parses LeRobot's flags with LeRobot's parser, which does not work with `from __future__ import annotations`."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import lerobot.scripts.lerobot_record  # noqa: F401  (importing it registers the robot types)
from lerobot.configs import parser
from lerobot.scripts.lerobot_teleoperate import TeleoperateConfig
from lerobot.utils.import_utils import register_third_party_plugins

from recorder.errors import InputError


@dataclass
class BridgeConfig(TeleoperateConfig):  # type: ignore[misc]
    fps: int = 30  # the default of lerobot-record


def _parsed(config: BridgeConfig) -> BridgeConfig:
    return config


def parse_flags(flags: Sequence[str]) -> BridgeConfig:
    flags = [re.sub(r"^--dataset\.fps(?==|$)", "--fps", flag) for flag in flags]
    for name in (flag.partition("=")[0] for flag in flags):
        if name.startswith("--dataset.") or name in ("--resume", "--play_sounds"):
            raise InputError(f"The bridge writes no dataset. Drop {name}, and run `recorder record --profile lerobot`.")
    register_third_party_plugins()
    before, sys.argv = sys.argv, ["recorder bridge", *flags]
    try:
        config: BridgeConfig = parser.wrap()(_parsed)()
    except Exception as error:
        raise InputError(f"LeRobot cannot use these flags: {error}") from None
    finally:
        sys.argv = before
    return config
