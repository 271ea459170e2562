"""A clip that is cut between keyframes shows the same images, however a decoder reaches them."""

from contextlib import closing

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recorder.media.decode import VideoFile
from recorder.media.encode import encode_frame
from recorder.media.splice import splice

FRAMES = 72
STREAMS = {  # encoder, options, pixel format, size
    "baseline": ("libx264", {"preset": "ultrafast", "g": "6"}, "yuv420p", (64, 48)),
    "b-frames": ("libx264", {"bf": "3", "b_strategy": "0", "g": "8", "sc_threshold": "0"}, "yuv420p", (64, 48)),
    "cropped, full range": ("libx264", {"profile": "main", "g": "6"}, "yuvj420p", (70, 34)),
    "av1": ("libsvtav1", {"g": "8", "preset": "12"}, "yuv420p", (64, 64)),
}


def film(path, encoder, options, pix_fmt, size):
    """The black half has runs of zeros in full range, which H.264 must escape."""
    scene = np.random.default_rng(0).integers(0, 256, (size[1], size[0] + FRAMES, 3), np.uint8)
    scene[: size[1] // 2] = 0
    with av.open(path, "w") as video:
        stream = video.add_stream(encoder, 30, options)
        context = stream.codec_context
        context.width, context.height, context.pix_fmt = *size, pix_fmt
        for row in range(FRAMES):
            video.mux(encode_frame(stream, av.VideoFrame.from_ndarray(scene[:, row : row + size[0]].copy())))
        video.mux(stream.encode(None))
    return path


def decoded(path):
    with av.open(path) as video:
        return [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]


@pytest.fixture(scope="module", params=STREAMS)
def source(request, tmp_path_factory):
    return film(tmp_path_factory.mktemp("splice") / "source.mp4", *STREAMS[request.param])


@settings(max_examples=8)
@given(st.integers(0, 12), st.integers(FRAMES - 12, FRAMES), st.lists(st.integers(-8, 12), min_size=4, max_size=8))
def test_every_image_is_exact_in_order_and_after_any_seek(source, start, stop, visited):
    target, expected = source.with_name("clip.mp4"), decoded(source)[start:stop]
    with closing(VideoFile(source, 30)) as video:
        assert splice(video, target, start / 30, stop - start)
    assert np.array_equal(decoded(target), expected)
    with closing(VideoFile(target, 30)) as clip:
        for row in visited:
            assert np.array_equal(clip.pixels(clip.frame_at(row % len(expected) / 30)), expected[row])


@pytest.mark.parametrize(
    ("options", "pix_fmt"),
    [
        ({"g": "6"}, "yuv444p"),
        ({"g": "6", "qp": "0"}, "yuv420p"),
        ({"g": "40", "sc_threshold": "0"}, "yuv420p"),
        ({"x264-params": "keyint=8:open-gop=1:b-adapt=0:scenecut=0"}, "yuv420p"),
    ],
)
def test_other_streams_are_left_to_be_encoded_whole(tmp_path, options, pix_fmt):
    with closing(VideoFile(film(tmp_path / "source.mp4", "libx264", options, pix_fmt, (64, 48)), 30)) as video:
        assert not splice(video, tmp_path / "clip.mp4", 3 / 30, 60)
