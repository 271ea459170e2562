import av
import numpy as np
import pytest
from av.video.reformatter import VideoReformatter

from recorder.training.images import planes_of

RED_IN_BT709 = {1: (63, 102, 240), 2: (54, 99, 255)}  # Y, U and V, by FFmpeg's number for a limited or a full range


@pytest.mark.parametrize("size", [(64, 48), (32, 24)])
@pytest.mark.parametrize("colour_range", RED_IN_BT709)
def test_the_loader_heeds_a_videos_colour_tags(size, colour_range):
    frame = av.VideoFrame(64, 48, "yuv420p")
    frame.colorspace, frame.color_range = 1, colour_range
    for plane, value in zip(frame.planes, RED_IN_BT709[colour_range], strict=True):
        plane.update(bytes([value]) * plane.buffer_size)
    assert np.allclose(np.mean(planes_of(frame, size, VideoReformatter()), axis=(1, 2)), (255, 0, 0), atol=3)
