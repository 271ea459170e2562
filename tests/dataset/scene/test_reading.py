"""Pictures show the rows that they name, however the video is encoded."""

import numpy as np
import pytest

from recorder import Dataset, DatasetWriter
from recorder.dataset.scene.pictures import shrink
from recorder.dataset.scene.reading import colour_cameras, read_pictures
from recorder.media.pool import VideoPool
from tests.support import depth
from tests.support.editing import shared_files
from tests.support.pictures import SIZE, numbered


def assert_true_pictures(root, rows_of):
    dataset, videos, found = Dataset(root), VideoPool(1, share_decoders=True), []
    for episode in dataset:
        for camera in colour_cameras(dataset):
            seen = read_pictures(episode, camera, rows := rows_of(episode), videos)
            assert (seen.rows[0], seen.rows[-1], len(seen.rows)) == (rows[0], rows[-1], len(rows))
            for row, picture in zip(seen.rows, seen.pictures, strict=True):
                assert np.array_equal(picture, shrink(episode.frame(camera, row)))
            found.append(seen.rows)
    return found


@pytest.mark.parametrize(("keyframe_every", "rows"), [(6, [0, 3, 18, 20, 42, 59]), (250, [0, 3, 19, 20, 45, 59])])
def test_a_near_keyframe_stands_in_for_a_row(root, keyframe_every, rows):
    camera = {"dtype": "video", "shape": (SIZE[1], SIZE[0], 3), "names": ["height", "width", "channels"]}
    features = {"observation.images.front": camera}
    with DatasetWriter.create(root, 30, features, "x", encoder_options={"g": keyframe_every}) as writer:
        for number in range(60):
            writer.add_frame({"observation.images.front": numbered(number)})
        writer.save_episode()
    assert assert_true_pictures(root, lambda _: [0, 3, 19, 20, 45, 59]) == [rows]


def test_episodes_that_share_a_video_with_b_frames(root):
    shared_files(root, "libx264", (20, 15, 31), {"g": "12", "bf": "3"})
    assert assert_true_pictures(root, lambda episode: [0, 4, 9, 13, len(episode) - 1])


def test_depth_is_not_compared(root):
    with DatasetWriter.create(root, 30, {depth.KEY: depth.FEATURES[depth.KEY]}, "x") as writer:
        writer.add_frame({depth.KEY: depth.depth_map(0)})
        writer.save_episode()
    assert colour_cameras(Dataset(root)) == []
