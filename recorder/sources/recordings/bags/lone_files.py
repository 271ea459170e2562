"""Recordings that are one file."""

from __future__ import annotations

from pathlib import Path

from recorder.sources.recordings.bags.bag import Bag
from recorder.sources.recordings.bags.mcap_storage import McapStorage, writing_library
from recorder.sources.recordings.bags.ros1_storage import Ros1Storage


class Rosbag1(Bag):
    open_storage = staticmethod(Ros1Storage)

    @classmethod
    def claims(cls, path: Path) -> bool:
        return path.name.lower().endswith((".bag", ".bag.active")) and path.is_file()


class LoneMcap(Bag):
    open_storage = staticmethod(McapStorage)

    @classmethod
    def claims(cls, path: Path) -> bool:
        """Not this recorder's own raw files and journals."""
        is_mcap = path.name.lower().endswith((".mcap", ".mcap.zstd")) and path.is_file()
        is_journal = path.absolute().parts[-3:-1] == (".recorder", "journal")
        return is_mcap and not is_journal and not writing_library(path).startswith("teleop-recorder")
