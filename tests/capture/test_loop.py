"""Stalls and outages, on virtual time."""

import pytest

from recorder.meta.profile.controls import Action
from tests.support.reading import read_episodes
from tests.support.robot import FPS, assert_paired
from tests.support.virtual_rig import VirtualRig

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
