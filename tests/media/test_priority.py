import os
import sys

import psutil
import pytest

from recorder.media.decode import VideoFile
from recorder.media.encode import VideoSpec, VideoWriter, try_encoder
from recorder.media.lossless import encode_losslessly
from recorder.meta.format.schema import Encoder

pytestmark = pytest.mark.skipif(sys.platform != "linux" or os.geteuid(), reason="SVT-AV1 raises only root's priority")


def policies():
    return {os.sched_getscheduler(thread.id) for thread in psutil.Process().threads()}


def test_av1_gives_no_thread_real_time_priority(tmp_path):
    spec = VideoSpec.of((72, 64), 30, Encoder(codec="av1"))
    try_encoder(spec)
    assert os.SCHED_FIFO not in policies()
    writer = VideoWriter(tmp_path / "video.mp4", spec)
    for _ in range(3):
        writer.write(spec.blank())
        assert os.SCHED_FIFO not in policies()
    writer.close()
    encode_losslessly(VideoFile(tmp_path / "video.mp4", 30), tmp_path / "cut.mp4", 0, 2)
    assert os.SCHED_FIFO not in policies()
