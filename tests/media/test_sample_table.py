"""The quick check of an mp4 may give up, but what it accepts FFmpeg must accept too, with the same times."""

import av
import numpy as np
import pytest

from recorder.dataset.compose import video_integrity
from recorder.errors import DatasetError
from recorder.media import sample_table
from recorder.media.encode import encode_frame

OPTIONS = {"libx264": {"bf": "2"}, "libx265": {"x265-params": "log-level=none"}, "libsvtav1": {"preset": "12"}}


@pytest.fixture(params=OPTIONS)
def video(request, tmp_path):
    random = np.random.default_rng(0)
    with av.open(path := tmp_path / "video.mp4", "w") as file:
        stream = file.add_stream(request.param, 30, OPTIONS[request.param], width=64, height=64)
        for _ in range(12):
            file.mux(encode_frame(stream, av.VideoFrame.from_ndarray(random.integers(90, 130, (64, 64, 3), np.uint8))))
        file.mux(stream.encode())
    return path


def test_it_accepts_nothing_that_ffmpeg_refuses(video, monkeypatch):
    monkeypatch.setattr(sample_table, "_BLOCK_BYTES", 700)
    with av.open(video) as file:
        context = file.streams.video[0].codec_context
        codec = context.codec.canonical_name, context.extradata
        starts = [packet.pos for packet in file.demux() if packet.size]
    assert sample_table.intact_frame_times(video, *codec) == pytest.approx(np.arange(12) / 30)
    monkeypatch.setattr(video_integrity, "intact_frame_times", lambda *_: None)
    whole, random, accepted = video.read_bytes(), np.random.default_rng(0), 0
    tables = range(whole.rindex(b"stts"), whole.rindex(b"udta") - 4)
    for trial in range(200):
        data = bytearray(whole)
        at = random.choice(starts) + random.integers(12) if trial % 2 else random.choice(tables)
        data[at : at + 1] = random.bytes(1)
        if trial % 10 == 1:
            data[at : at + 16] = bytes(16)
        video.write_bytes(data)
        if (times := sample_table.intact_frame_times(video, *codec)) is not None:
            try:
                expected = video_integrity.valid_packet_times(video)
            except DatasetError as error:
                assert "missing or damaged" in str(error)  # FFmpeg opens the file before either check
                continue
            assert times == pytest.approx(expected), trial
            accepted += 1
    assert 0 < accepted < 150
    video.write_bytes(whole[:-200])
    assert sample_table.intact_frame_times(video, *codec) is None
