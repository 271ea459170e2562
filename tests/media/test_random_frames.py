"""Frames found by the sample table, beside those that FFmpeg finds by itself."""

import copy
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import av
import numpy as np
import pytest

from recorder import RecorderError
from recorder.media import random_frames
from recorder.media.decode import VideoFile
from recorder.media.encode import VideoSpec, VideoWriter, encode_frame
from recorder.media.random_frames import RandomFrames
from recorder.meta.format.schema import Encoder
from tests.support.faults import cut, film, overwrite_frame
from tests.support.pictures import SIZE, number_on, numbered

FRAMES = 14
ENCODERS = {
    "ours": Encoder(),
    "keyframes that are no IDR": Encoder(options={"x264-params": "intra-refresh=1:keyint=4"}),
    "b-frames": Encoder(options={"preset": "medium", "tune": "psnr", "g": "9", "bf": "3", "b_strategy": "0"}),
    "hevc": Encoder(codec="hevc"),
    "av1": Encoder(codec="av1", options={"g": "8", "svtav1-params": "lp=1"}),
}


def written(path, first=0, encoder=ENCODERS["ours"]):
    with closing(VideoWriter(path, VideoSpec.of(SIZE, 30, encoder))) as writer:
        for number in range(first, first + FRAMES):
            writer.write(numbered(number))
    return path


def outcome(read, *arguments):
    try:
        frame = read(*arguments)
    except RecorderError as error:
        return str(error)
    return frame.to_ndarray().tobytes(), frame.colorspace, frame.color_range


def assert_same_as_ffmpeg(frames, paths, seed=0):
    expected = {}
    for path in paths:
        with closing(VideoFile(path, 30)) as video:
            expected |= {(path, row): outcome(video.frame_at, row / 30) for row in range(FRAMES)}
    places = list(expected)
    for number in [*np.random.default_rng(seed).permutation(len(places)), *np.arange(len(places)).repeat(2)]:
        path, row = places[number]
        assert outcome(lambda *place: frames.frame_at(*place)[0], path, 30, row / 30) == expected[path, row]


@pytest.fixture
def opened(monkeypatch):
    """The files that FFmpeg opens."""
    paths, real = [], av.open
    monkeypatch.setattr(av, "open", lambda path, *more, **options: paths.append(path) or real(path, *more, **options))
    return paths


@pytest.mark.parametrize("name", ENCODERS)
def test_frames_equal_ffmpegs_in_any_order(tmp_path, name):
    paths = [written(tmp_path / f"{first}.mp4", first, ENCODERS[name]) for first in (0, 100)]
    assert_same_as_ffmpeg(RandomFrames(1), paths)


@pytest.mark.parametrize("name", ["ours", "hevc", "av1"])
def test_ffmpeg_opens_only_one_of_the_videos_that_were_encoded_alike(tmp_path, name, opened):
    paths = {first: written(tmp_path / f"{first}.mp4", first, ENCODERS[name]) for first in (0, 100, 200)}
    opened.clear()
    frames = RandomFrames(1)
    for row in (9, 2, 13):
        for first, path in paths.items():
            assert number_on(frames.frame_at(path, 30, row / 30)[0].to_ndarray(format="rgb24")) == first + row
    assert opened == [str(paths[0])]


def assert_same_as_decoded_in_order(paths):
    expected, frames = {}, RandomFrames(1)
    for path in paths:
        with av.open(str(path)) as file:
            expected |= {(path, row): each.to_ndarray() for row, each in enumerate(file.decode(video=0))}
    places = list(expected)
    for path, row in (places[number] for number in np.random.default_rng(0).permutation(len(places))):
        assert np.array_equal(frames.frame_at(path, 30, row / 30)[0].to_ndarray(), expected[path, row]), (path, row)


def filmed(path, codec, options, frames=FRAMES):
    """A texture that moves, so that each frame builds on the one before."""
    texture = np.random.default_rng(0).integers(256, size=(12, 16, 3), dtype=np.uint8).repeat(8, 0).repeat(8, 1)
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, 30, options)
        stream.codec_context.width, stream.codec_context.height, stream.codec_context.thread_count = 128, 96, 1
        for row in range(frames):
            frame = av.VideoFrame.from_ndarray(np.roll(texture, 2 * row, 1))
            frame.pts = row
            file.mux(encode_frame(stream, frame))
        file.mux(stream.encode(None))
    return path


@pytest.mark.parametrize("b_frames", "03")
@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_a_joined_video_with_other_settings_spoils_no_other_frame(tmp_path, codec, b_frames):
    """As in LeRobot's shared files, the second part brings its own parameter sets."""
    if codec == "libx264":
        own = {"g": "7", "bf": b_frames, "crf": "30"}
        other = own | {"crf": "15", "x264-params": "repeat-headers=1"}
    else:
        own = {
            "preset": "ultrafast",
            "x265-params": f"log-level=none:pools=none:keyint=7:open-gop=0:bframes={b_frames}",
        }
        other = own | {"x265-params": own["x265-params"] + ":repeat-headers=1:cbqpoffs=6"}
    parts = [filmed(tmp_path / "a.mp4", codec, own), filmed(tmp_path / "b.mp4", codec, other)]
    with (
        av.open(str(parts[0])) as first,
        av.open(str(parts[1])) as second,
        av.open(str(tmp_path / "ab.mp4"), "w") as out,
    ):
        stream = out.add_stream_from_template(first.streams.video[0], opaque=True)
        for shift, part in ((0, first), (first.streams.video[0].duration, second)):
            for packet in filter(lambda each: each.size, part.demux()):
                packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                out.mux(packet)
    assert_same_as_decoded_in_order([tmp_path / "ab.mp4", parts[0]])


def test_hevc_with_open_groups_of_pictures(tmp_path):
    options = {"preset": "ultrafast", "x265-params": "log-level=none:pools=none:keyint=2"}
    assert_same_as_decoded_in_order([filmed(tmp_path / "a.mp4", "libx265", options)])


def test_intra_refresh_gives_whole_pictures(tmp_path):
    options = {"x264-params": "intra-refresh=1:keyint=8:bframes=0"}
    assert_same_as_decoded_in_order([filmed(tmp_path / "a.mp4", "libx264", options, 40)])


def test_threads_copies_other_sizes_and_b_frames_with_room_for_one_index(tmp_path, monkeypatch):
    monkeypatch.setattr(random_frames, "INDEX_BYTES", 2000)
    paths = [written(tmp_path / "ours.mp4"), tmp_path / "b.mp4", tmp_path / "large.mp4"]
    film(paths[1], range(FRAMES))
    film(paths[2], range(FRAMES), size=(192, 128))
    frames = RandomFrames(1)
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda seed: assert_same_as_ffmpeg(frames, paths, seed), range(2)))
    assert_same_as_ffmpeg(copy.deepcopy(frames), paths)


def test_damage_raises_and_spoils_no_other_frame(tmp_path):
    frames, whole, bad, short = RandomFrames(1), *(written(tmp_path / f"{name}.mp4") for name in "abc")
    overwrite_frame(bad, 6)
    cut(short)
    faults = {
        (bad, 7): "damaged",
        (short, 0): "recorder check",
        (tmp_path / "d.mp4", 0): "missing",
        (whole, FRAMES): "no frame",
    }
    for (path, row), said in faults.items():
        with pytest.raises(RecorderError, match=f"{path.name}.*{said}"):
            frames.frame_at(path, 30, row / 30)
        assert_same_as_ffmpeg(frames, [whole])
