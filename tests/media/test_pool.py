"""The pool of open videos, on real files. Frame n of video v shows the number 100 v + n."""

import multiprocessing
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from recorder import RecorderError
from recorder.media.frame_times import read_frame_times
from recorder.media.pool import VideoPool
from tests.support.faults import film
from tests.support.pictures import number_on

FRAMES, LIMIT = 20, 2
PLACES = [(video, row) for video in range(4) for row in range(FRAMES)]


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    """The last video has another size, so it cannot share the others' decoder."""
    paths = [tmp_path_factory.mktemp("video") / "video.mp4" for _ in range(4)]
    for video, path in enumerate(paths):
        film(path, range(100 * video, 100 * video + FRAMES), size=(96, 64) if video < 3 else (192, 128))
    return paths


@pytest.fixture(params=[False, True], ids=["own decoders", "shared decoders"])
def pool(request):
    with closing(VideoPool(LIMIT, share_decoders=request.param)) as pool:
        yield pool


def check_frames(pool, paths, places):
    for number, row in places:
        with pool.video(paths[number], 30) as video:
            assert number_on(video.pixels(video.frame_at(row / 30))) == 100 * number + row


def shuffled(seed):
    return np.random.default_rng(seed).permutation(PLACES).tolist()


def test_frames_are_right_in_any_order_and_on_any_thread(pool, paths):
    alternating = sorted(PLACES[: 2 * FRAMES], key=lambda place: place[1])
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda places: check_frames(pool, paths, places), [PLACES, alternating, shuffled(0)]))


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="counts open files in /proc")
def test_open_files_are_bounded_and_closed(pool, paths):
    def open_files():
        return sum(Path(os.path.realpath(link)) in paths for link in Path("/proc/self/fd").iterdir())

    check_frames(pool, paths, shuffled(0))
    assert LIMIT <= open_files() <= LIMIT + 2  # one more for each shared decoder
    pool.close()
    assert not open_files()
    check_frames(pool, paths, [(0, 3)])


def test_a_video_stays_open_but_is_never_lent_twice_at_once(pool, paths):
    with pool.video(paths[0], 30) as first, pool.video(paths[0], 30) as second:
        assert first is not second
    with pool.video(paths[0], 30) as again:
        assert again is first


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_or_pickled_copy_opens_its_own_files(pool, paths):
    def in_child():
        with pool.video(paths[0], 30) as video:
            assert video is not parents
        check_frames(pool, paths, shuffled(1))

    with pool.video(paths[0], 30) as parents:
        parents.frame_at(0)
    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join()
    assert child.exitcode == 0
    check_frames(pool, paths, PLACES)
    check_frames(pickle.loads(pickle.dumps(pool)), paths, PLACES)


def test_packets_and_frames_can_be_read_in_turn(pool, paths):
    for row in (5, 6):
        check_frames(pool, paths, [(0, row)])
        with pool.video(paths[0], 30) as video:
            assert read_frame_times(video).seconds == pytest.approx(np.arange(FRAMES) / 30)


def test_an_error_names_the_file_and_leaves_the_pool_usable(pool, paths, tmp_path):
    (tmp_path / "bad.mp4").write_bytes(b"no video")
    for path, said in {tmp_path / "bad.mp4": "bad.mp4 is missing or damaged", paths[0]: "no frame at 9.000"}.items():
        with pytest.raises(RecorderError, match=said), pool.video(path, 30) as video:
            video.frame_at(9)
    check_frames(pool, paths, [(0, 1)])
