"""Whole bags of each kind give back what was written."""

import pytest

from recorder.sources.recordings.search import find_recordings
from tests.support.bags import BagRig, write_rosbag2
from tests.support.ros_messages import frames

RIG = BagRig()
MESSAGES = RIG.messages()
SOURCES = RIG.profile().sources
NAMES = {source.endpoint.removeprefix("ros2:"): name for name, source in SOURCES.items()}
EXPECTED = [(NAMES[m.topic], frames(m.type_name, **m.values), m.log_ns) for m in MESSAGES]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
@pytest.mark.parametrize("compression", [None, "file", "message"])
def test_a_rosbag2_gives_the_frames_of_the_live_transport(tmp_path, storage, compression):
    write_rosbag2(tmp_path / "take", MESSAGES, storage, compression, task="stack the cups", success="False")
    before = contents(tmp_path)
    (bag,) = find_recordings([tmp_path])
    assert {source.endpoint for source in bag.sources()} == {source.endpoint for source in SOURCES.values()}
    assert list(bag.messages(SOURCES)) == EXPECTED
    assert (bag.task(), bag.succeeded(), bag.damage) == ("stack the cups", False, [])
    assert contents(tmp_path) == before
