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
from recorder.media.encode import VideoSpec, VideoWriter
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
