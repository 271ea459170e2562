"""Stalls and outages, on virtual time."""

import numpy as np
import pytest

from recorder import Dataset
from recorder.errors import RecorderError
from recorder.meta.profile.controls import Action
from tests.support.reading import read_episodes
from tests.support.robot import FPS, TICKS_PER_ROW, assert_paired
from tests.support.virtual_rig import PROFILE, VirtualRig

pytestmark = pytest.mark.slow

SAVE = Action.START_OR_SAVE


@pytest.fixture
def rig():
    return VirtualRig()


def take(rig, *during):
    """`during` holds seconds to wait, and functions to call."""
    rig.press(SAVE)
    for step in during:
        if callable(step):
            step()
        else:
            yield step
    rig.press(SAVE)
    yield 0.01


def only_episode(root):
    [episode] = read_episodes(root)
    assert_paired(episode)
    assert not episode["capture.front.stale"].any() and not episode["capture.arm.stale"].any()
    return episode


@pytest.mark.parametrize("seconds", [0.6, 3, 8])
def test_a_frozen_recorder_loses_no_row_and_blames_no_stream(rig, root, seconds):
    assert rig.record(root, take(rig, 1, lambda: rig.freeze(seconds), 1)) == 0
    assert len(only_episode(root)) == pytest.approx((2 + seconds) * FPS, abs=1)
    assert not rig.named("error")


def test_a_timed_take_ends_at_its_time_though_capture_stalls_across_it(rig, root):
    """The messages of the stall fill several chunks of the journal, and the builder makes rows after each."""
    rig.padding = bytes(400_000)

    def script():
        rig.press(SAVE)
        yield 0.1
        rig.stall(1.5)
        yield 0.5

    assert rig.record(root, script(), episode_time_s=0.5) == 0
    assert len(only_episode(root)) == pytest.approx(0.5 * FPS, abs=1)


def test_late_images_are_awaited_though_the_recorder_is_frozen_just_after_the_stop(rig, root):
    rig.camera_late_ticks = 20

    def script():
        yield from take(rig, 0.5)
        rig.freeze(0.8)
        yield 1

    assert rig.record(root, script()) == 0
    assert len(only_episode(root)) == pytest.approx(0.5 * FPS, abs=1)


def test_a_take_is_committed_though_capture_stalls_at_every_step(rig, root):
    def script():
        rig.press(SAVE)
        rig.on_status = lambda _: rig.stall(0.6)
        while not rig.named("committed"):
            rig.wait_for_builder()
            yield 0

    assert rig.record(root, script(), episode_time_s=0.5) == 0
    assert len(only_episode(root)) == pytest.approx(0.5 * FPS, abs=1)


@pytest.mark.parametrize(("silent_s", "reason"), [(0.8, None), (1.06, "outage"), (1.3, "outage")])
def test_a_second_of_silence_is_an_outage_even_between_two_checks(rig, root, silent_s, reason):
    def switch():
        rig.arm_is_silent = not rig.arm_is_silent

    assert rig.record(root, take(rig, 0.5, switch, silent_s, switch, 0.5)) == 0
    assert [event.reason for event in rig.named("committed")] == [reason]


def test_a_camera_over_a_second_late_is_paired_and_its_last_images_are_awaited(rig, root):
    rig.camera_late_ticks = 156

    def script():
        yield from take(rig, 1)
        yield 2

    assert rig.record(root, script()) == 0
    assert len(only_episode(root)) == pytest.approx(FPS, abs=1) and not rig.named("warning", "error")


def test_a_stream_that_slows_down_is_named_before_the_take_and_stored_with_it(rig, root):
    def script():
        yield 4
        rig.arm_every_ticks = 12
        yield 3.5
        assert "arm is slow: 10 Hz, not its usual 120 Hz" in rig.named("warning")[0].message
        yield from take(rig, 1)

    assert rig.record(root, script()) == 0
    assert Dataset(root)[0].record.problems[0] == "arm was slow: 10 Hz, not its usual 120 Hz"


@pytest.mark.parametrize(
    ("arm_stamp", "camera_stamp", "why"),
    [
        (lambda s: s % 10**6 + 5, lambda s: s % 10**6 + 5.7, "add `clock: arm` to sources.arm"),
        (int, float, "arm cannot be paired: its stamps are too coarse"),
    ],
)
def test_no_take_starts_on_stamps_that_cannot_be_read(rig, root, arm_stamp, camera_stamp, why):
    rig.arm_stamp, rig.camera_stamp = arm_stamp, camera_stamp
    with pytest.raises(RecorderError, match=why):
        rig.record(root, take(rig, 1))
    assert not rig.named("ready")


def with_window(length):
    part = {"source": "arm", "field": "q.0", "size": 1, "window": length}
    return PROFILE.changed(raw="none", features=PROFILE.features | {"force": {"parts": {"force": part}}})


def test_a_long_window_is_full_in_the_first_row_of_the_first_take(rig, root):
    assert rig.record(root, take(rig, 0.5), with_window(3 * FPS * TICKS_PER_ROW)) == 0
    assert (np.diff(Dataset(root)[0]["force"][0, :, 0]) == 1).all()
    assert not rig.named("warning")


def test_a_short_window_is_named_before_the_recorder_is_ready(rig, root):
    assert rig.record(root, take(rig, 0.5), with_window(2)) == 0
    first = rig.named("warning", "ready")[0]
    assert first.stream == "arm" and f"sends {TICKS_PER_ROW} for each row, and its window is 2" in first.message
    assert "force lacks" in Dataset(root)[0].record.problems[0]


def test_old_stamps_of_a_ros_topic_may_be_another_computers_clock(rig, root):
    def over_ros(**arm):
        sources = {name: dict(source) for name, source in PROFILE.sources.items()}
        return PROFILE.changed(sources=sources | {"arm": sources["arm"] | {"endpoint": "ros2:/arm"} | arm})

    rig.arm_stamp = lambda seconds: seconds - 0.4
    with pytest.raises(RecorderError, match=r"arm are 0\.40 s behind .* add `clock: arm` to sources\.arm"):
        rig.record(root, iter(()), over_ros())
    rig.record(root, iter(()), over_ros(clock="arm"))
    assert rig.named("ready")
