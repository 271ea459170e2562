"""Takes are compared by their first and last images alone, as the recorder does after each take."""

from functools import cache

import numpy as np
import pytest

from benchmarks.failures import FilmedTake, Room
from recorder.dataset.scene.compare import TaskScenes
from recorder.dataset.scene.pictures import TakePictures

ROOM = Room(500, ("above", "wrist"))


def ends(number, failure=None, success=None, room=ROOM, change=lambda image: image):
    take = FilmedTake(room, number, failure)
    images = {view: tuple(change(take.image(view, row)) for row in (0, len(take) - 1)) for view in room.views}
    return TakePictures.of_ends(f"episode {number}", images, len(take), success)


@cache
def good():
    return [ends(number) for number in range(24)]


@cache
def scenes():
    return TaskScenes(good())


@pytest.mark.slow
def test_new_good_takes_get_no_warning():
    assert not [oddity for number in range(24, 36) for oddity in scenes().warnings(ends(number))]


@pytest.mark.parametrize(
    ("failure", "what"),
    [
        ("missed grasp", "ended as it began"),
        ("drop", "ended "),
        ("reversed", "did the task backwards"),
        ("hand", "started unlike the others"),
        ("moved camera", "the camera was moved"),
        ("swapped cameras", "the camera was swapped with "),
    ],
)
def test_a_failure_is_named(failure, what):
    (oddity,) = scenes().warnings(ends(40, failure))
    assert oddity.what.startswith(what)
    assert oddity.is_failure == (failure in ("missed grasp", "drop", "reversed"))


def test_an_object_that_falls_over_at_the_right_place_is_noticed():
    in_the_bin = [n for n in range(40, 50) if (t := FilmedTake(ROOM, n, "knocked over")).wrong_from == t.take.starts[2]]
    assert in_the_bin
    for number in in_the_bin:
        assert scenes().warnings(ends(number, "knocked over"))[0].is_failure


def test_clutter_that_stays_through_a_take_is_no_failure():
    def with_mug(image):
        image[8:26, 15:30] = (250, 20, 200)
        return image

    assert not scenes().warnings(ends(40, change=with_mug))


def test_failures_that_are_alike_do_not_excuse_each_other():
    failed = [ends(number, "missed grasp") for number in range(40, 45)]
    takes = [*good()[:18], *failed]
    for ordered in (takes, takes[::-1]):
        task = TaskScenes(ordered)
        assert [take for take in takes if task.warnings(take)] == failed


@pytest.mark.slow
def test_failures_that_are_too_common_to_stand_out_are_learnt_from_marks():
    unmarked = [ends(number, "missed grasp") for number in range(40, 50)]
    assert not TaskScenes([*good()[:18], *unmarked]).warnings(unmarked[0])
    marked = [ends(number, "missed grasp", success=False) for number in range(50, 54)]
    task = TaskScenes([*good()[:18], *unmarked, *marked])
    assert [take for take in (*good(), *unmarked) if task.warnings(take)] == unmarked


def test_marks_for_a_cause_that_no_camera_saw_teach_nothing():
    task = TaskScenes([*good(), *(ends(number, success=False) for number in range(24, 30))])
    assert not any(task.warnings(take) for take in good())


def test_a_marked_success_excuses_takes_like_it():
    other_way = ends(40, "missed grasp")
    assert scenes().warnings(other_way)
    assert not TaskScenes([*good(), ends(41, "missed grasp", success=True)]).warnings(other_way)


def test_a_few_takes_are_not_compared():
    assert TaskScenes(good()[:5]).compare(ends(40, "drop")) == []


@pytest.mark.slow
def test_a_camera_that_stays_in_a_new_position_is_compared_there():
    moved = [ends(number, change=np.fliplr) for number in range(24, 38)]
    task = TaskScenes([*good(), *moved])
    assert len(task.first_pictures("above")) == 2
    assert not any(task.warnings(take) for take in (*good(), *moved))
    assert task.warnings(ends(40, "missed grasp", change=np.fliplr))[0].is_failure


@pytest.mark.parametrize("most", [1, 256])
def test_black_images_and_noise_show_no_fault(most):
    random = np.random.default_rng(0)
    images = random.integers(0, most, (12, 2, 30, 20, 3), np.uint8)
    takes = [TakePictures.of_ends("", {"front": tuple(pair)}, 30) for pair in images]
    task = TaskScenes(takes)
    assert not any(task.warnings(take) for take in takes)
