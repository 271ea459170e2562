"""An export's videos are whole, and its times find their images."""

import av
import numpy as np
import pytest

from recorder import Dataset, RecorderError
from tests.support import other_tool
from tests.support.editing import command
from tests.support.exporting import exported
from tests.support.reading import read_episodes
from tests.support.takes import (
    ROWS,
)
from tests.support.writing import CAMERA, write


def middle(fill):
    def damage(video):
        start, end = video.index(b"mdat") + 4, video.index(b"moov") - 4
        return video[: (start + end) // 2] + fill * (end - (start + end) // 2) + video[end:]

    return damage


BROKEN = {
    "cut short": lambda video: video[: len(video) // 2],
    "empty": lambda video: b"",
    "zeros inside": middle(b"\0"),
    "junk inside": middle(b"\xa5"),
    "too few frames": lambda video: other_tool.encoded([np.zeros((64, 96, 3), np.uint8)] * 5),
}


@pytest.mark.parametrize("damage", BROKEN)
def test_a_broken_video_is_not_exported(a, out, damage):
    path = other_tool.files_of(a, 2)[1]
    path.write_bytes(BROKEN[damage](path.read_bytes()))
    with pytest.raises(RecorderError, match=r"file-002\.mp4.*--repair"):
        command("export", a, "--output", out, "--link")
    assert not out.exists()
    command("export", a, "--output", out, "--episodes", "0,1,3")


@pytest.mark.slow
def test_one_changed_bit_in_a_recorded_video_is_found(root, out):
    features = {CAMERA: {"dtype": "video", "shape": (240, 320, 3)}}
    write(root, range(300), features=features)
    video = bytearray((path := next(root.rglob("*.mp4"))).read_bytes())
    video[len(video) // 2] ^= 1
    path.write_bytes(video)
    with pytest.raises(RecorderError, match="checksum"):
        command("export", root, "--output", out)


def test_every_v21_result_has_times_that_find_their_own_picture(a, out, tmp_path):
    write(recorded := tmp_path / "recorded", range(90), format="v2.1")
    command("merge", a, recorded, "--output", out, "--format", "v2.1")
    command("discard", out, 0)
    for episode in (*read_episodes(recorded), *read_episodes(out), *read_episodes(out / "discarded")):
        assert episode["timestamp"].tolist() == [row / 30 for row in range(len(episode))]
    command("export", out, "--output", new := tmp_path / "new", "--format", "v3.0")
    assert Dataset(new).features["timestamp"].dtype == "float32" == Dataset(new)[0]["timestamp"].dtype


def test_zeros_inside_one_frame_of_another_tools_video_stop_an_export(a, out, tmp_path):
    theirs = other_tool.foreign_copy(a, tmp_path / "theirs")
    noise = np.random.default_rng(0).integers(0, 256, (ROWS, 64, 96, 3), np.uint8)
    (path := other_tool.files_of(theirs, 2)[1]).write_bytes(other_tool.encoded(noise))
    exported(theirs, "sound")
    with av.open(str(path)) as video:
        middle_of_a_frame = [packet.pos + packet.size // 2 for packet in video.demux() if packet.size][5]
    with path.open("r+b") as file:
        file.seek(middle_of_a_frame)
        file.write(bytes(64))
    with pytest.raises(RecorderError, match=r"file-002\.mp4.*zeros"):
        command("export", theirs, "--output", out)
    assert not out.exists()
