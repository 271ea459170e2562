"""Bags whose stamps are not on the recording computer's clock, or whose commands are not steady."""

import numpy as np
import pytest

from recorder.errors import InputError
from recorder.importing.backlog import Backlog
from recorder.importing.profiles import probe_usual
from recorder.meta.profile.profile import Profile
from recorder.probe.starter_profile import StarterProfile
from tests.importing.test_import import ARM, FRONT, LEADER, RIG, imported, nth, one_bag, skew_ms, without
from tests.support.bags import START_NS, Logged, write_rosbag2
from tests.support.reading import read_episodes
from tests.support.scripted import changed

pytestmark = pytest.mark.slow


def restamped(messages, stamps):
    """`stamps` has a function of the true stamp, in nanoseconds, for some topics."""
    for message in messages:
        if stamp_for := stamps.get(message.topic):
            true = message.values["header"]["stamp"]
            stamp = pair(stamp_for(true["sec"] * 10**9 + true["nanosec"]))
            message = message._replace(values=message.values | {"header": {"stamp": stamp}})
        yield message


def pair(time_ns):
    return {"sec": time_ns // 10**9, "nanosec": time_ns % 10**9}


def guessed(bag):
    return StarterProfile(probe_usual(Backlog([bag]))[1]).profile()


@pytest.mark.parametrize(("off_s", "named"), [(-1.3, "sources.front_source"), (0.4, "sources.(arm|leader) and")])
def test_a_camera_on_another_computers_clock_is_asked_about(tmp_path, off_s, named):
    messages = restamped(nth(0, seconds=3).messages(), {FRONT: lambda true: true + round(off_s * 1e9)})
    with pytest.raises(InputError, match=f"If they have two clocks, add `clock: \\w+` to {named}"):
        one_bag(tmp_path, messages)
    sources = ["front_source"] if off_s < 0 else ["arm", "leader"]
    profile = changed(RIG.profile(), {f"sources.{name}.clock": "other" for name in sources})
    imported(tmp_path / "bag", tmp_path / "out", profile)
    assert skew_ms(read_episodes(tmp_path / "out")[0]) < 43  # the camera's least delay, which stamps cannot show


@pytest.mark.parametrize("clock", ["shared", "synced"])
def test_a_slow_camera_is_paired_once_the_profile_says_so(tmp_path, clock):
    others = dict.fromkeys((ARM, LEADER), lambda _: 0) if clock == "synced" else {}
    late = (m._replace(log_ns=m.log_ns + 3 * 10**8 * (m.topic == FRONT)) for m in restamped(RIG.messages(), others))
    with pytest.raises(InputError, match=f"come late, add `clock: {clock}`"):
        one_bag(tmp_path, sorted(late, key=lambda message: message.log_ns))
    sources = ["front_source"] if others else ["front_source", "arm", "leader"]
    imported(tmp_path / "bag", tmp_path / "out", changed(RIG.profile(), {f"sources.{s}.clock": clock for s in sources}))
    assert skew_ms(read_episodes(tmp_path / "out")[0]) < 5


def simulated(pace, has_clock=True):
    """Recorded on the wall's clock, from a simulation that runs at this pace. Its commands have no stamps."""

    def on_its_clock(true_ns):
        return true_ns - START_NS + 37 * 10**9

    stamps = {ARM: on_its_clock, FRONT: on_its_clock, LEADER: lambda _: 0}
    ticks = range(START_NS, START_NS + 41 * 10**8, 10**8) if has_clock else ()
    messages = [Logged(t, "/clock", "rosgraph_msgs/Clock", {"clock": pair(on_its_clock(t))}) for t in ticks]
    messages += restamped(nth(0, seconds=4).messages(), stamps)
    paced = (m._replace(log_ns=START_NS + round((m.log_ns - START_NS) / pace)) for m in messages)
    return sorted(paced, key=lambda message: message.log_ns)


@pytest.mark.parametrize("pace", [0.5, 0.9, 2])
def test_a_simulation_is_imported_at_its_own_pace(tmp_path, pace):
    _, [episode] = one_bag(tmp_path, simulated(pace))
    assert episode.shown().tolist()[-119:] == list(range(1, 120)) and skew_ms(episode) < 2.6
    assert np.abs(episode["action"][:, 0] - episode["observation.state"][:, 0]).max() < 0.01
    assert guessed(tmp_path / "bag")["fps"] == 30


def test_cuts_in_a_simulation_count_the_bags_seconds(tmp_path):
    _, [episode] = one_bag(tmp_path, simulated(0.5), cut_at="1.98-3.98")
    assert episode.shown().tolist() == list(range(30, 60))


def test_a_simulator_beside_a_real_robot_changes_nothing(tmp_path):
    ticks = tuple((n / 10, "/clock", "rosgraph_msgs/Clock", {"clock": pair(10**9 + n * 10**7)}) for n in range(15))
    _, [episode] = one_bag(tmp_path, nth(0, extra=ticks).messages())
    assert episode.shown().tolist() == list(range(45)) and skew_ms(episode) < 2.6


def test_the_guess_dates_by_arrival_what_it_cannot_date_by_stamps(tmp_path):
    bag = write_rosbag2(tmp_path / "bag", simulated(0.5, has_clock=False))
    [take] = imported(bag, tmp_path / "out", Profile.model_validate(guessed(bag))).takes
    assert take.reason is None and abs(take.frames - 120) <= 1


@pytest.mark.parametrize("is_paused", [False, True])
def test_the_guess_latches_a_command_that_rests_while_the_others_go_on(tmp_path, is_paused):
    rig = nth(0, seconds=4)
    messages = [m for m in without(rig, LEADER, 1, 2.3) if not (is_paused and rig.ns(1) < m.log_ns < rig.ns(2.3))]
    bag = write_rosbag2(tmp_path / "bag", [m._replace(topic=m.topic.replace(LEADER, "/commands")) for m in messages])
    profile = guessed(bag)
    assert profile["sources"]["commands"].get("latched", False) != is_paused
    [take] = imported(bag, tmp_path / "out", Profile.model_validate(profile)).takes
    assert take.reason == ("outage" if is_paused else None)
