"""The frame sampler, on real videos. Each frame shows its own number."""

from contextlib import closing

import pytest

from recorder import Dataset, RecorderError
from recorder.media.decode import VideoFile
from recorder.media.sample import EpisodeImages, sample_histogram, sample_thumbnails, sampled_rows
from tests.support.pictures import ORANGE, number_on
from tests.support.writing import CAMERA, write


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    write(root := tmp_path_factory.mktemp("sampled"), range(31), range(100, 102), range(200, 207))
    return Dataset(root)


def watched(episode, seen):
    def read(row):
        seen.append(number_on(image := episode.frame(CAMERA, row)))
        return image

    return EpisodeImages(len(episode), read)


def test_thumbnails_run_from_the_first_row_to_the_last(dataset):
    thumbnails = sample_thumbnails(watched(dataset[0], seen := []))
    assert list(thumbnails) == seen == [0, 6, 12, 18, 24, 30] and thumbnails[0].shape == (24, 32)
    assert list(sample_thumbnails(watched(dataset[1], []))) == [0, 1]


def test_a_dense_sample_has_the_rows_of_the_usual_one():
    assert sampled_rows(31, dense=True) == [0, 6, 12, 15, 18, 24, 30]


def test_a_histogram_weighs_episodes_by_their_rows(dataset):
    seen = []
    histogram = sample_histogram([watched(episode, seen) for episode in dataset], 4)
    assert seen == [5, 15, 25, 202]
    assert histogram.stats()["max"][0][0][0] == pytest.approx(ORANGE[0] / 255, abs=0.1)
    sample_histogram([watched(dataset[1], seen := [])], 4)
    assert seen == [100, 101]


def test_only_a_histogram_skips_what_cannot_be_read(dataset):
    too_long = EpisodeImages(4, lambda row: dataset.image_of(dataset[1].entry, CAMERA, row))
    assert sample_histogram([too_long], 4).counts[0].sum() == 2 * 96 * 64
    with pytest.raises(RecorderError, match="has no frame"):
        sample_thumbnails(too_long)


def test_a_keyframe_stands_in_for_the_rows_after_it(dataset):
    with closing(VideoFile(dataset.file(dataset[0].entry.videos[CAMERA].path), 30)) as video:
        assert [number_on(video.pixels(video.keyframe_before(row / 30))) for row in (5, 6, 17, 0)] == [0, 6, 12, 0]
        assert number_on(video.pixels(video.frame_at(1 / 30))) == 1
