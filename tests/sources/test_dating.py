"""Units, clocks and rates, from the messages to the stored rows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recorder import Dataset
from recorder.sources.clocks import SECOND
from tests.support.scripted import EPOCH, WARM_UP_S, ScriptedRig, Sender, camera, ns, picture, shown, skew_ms

STAMPS = {
    "unix ms": lambda t: round((EPOCH + t) * 1e3),
    "unix us": lambda t: (EPOCH + t) * 1e6,
    "unix ns": ns,
    "boot ms": lambda t: 5000 + t * 1e3,
    "boot us": lambda t: round((900 + t) * 1e6),
    "boot ns": lambda t: round((900 + t) * 1e9),
    "ros 2": lambda t: dict(zip(("sec", "nanosec"), divmod(ns(t), SECOND), strict=True)),
    "timeval": lambda t: dict(zip(("tv_sec", "tv_usec"), divmod(round((7 + t) * 1e6), 10**6), strict=True)),
}


def rig_of(front=None, arm=None, **changes):
    senders = {"front": camera(**front or {}), "arm": Sender(**{"hz": 100} | (arm or {}))}
    return ScriptedRig(senders, {path.replace("__", "."): value for path, value in changes.items()})


def worst_error_ms(receiver, stream, hz, after_s=1):
    times = [message.time_ns(stream) for message in receiver.heard if message and stream in message.samples]
    return max(abs(at - ns(number / hz)) for number, at in enumerate(times) if number / hz > after_s) / 1e6


@pytest.mark.slow
@given(st.sampled_from(list(STAMPS)), st.sampled_from([5, 30, 500]), st.floats(0, 0.03), st.integers(0, 99))
@settings(max_examples=30)
def test_stamps_of_any_unit_date_the_samples(kind, hz, jitter_s, seed):
    rig = rig_of(arm={"hz": hz, "stamp": STAMPS[kind], "jitter_s": jitter_s})
    rig.seed = seed
    receiver = rig.listen(3)
    assert receiver.dating.is_settled() and not receiver.troubles
    assert worst_error_ms(receiver, "arm", hz, after_s=2) < 3.1 + jitter_s * 1000 * (0.5 if hz == 5 else 0.25)


def test_a_dead_stream_with_stamps_in_milliseconds_is_an_outage(root):
    dying = {"stamp": STAMPS["boot ms"], "edit": lambda t, fields: fields if t < WARM_UP_S + 1 else None}
    assert rig_of(arm=dying).listen(5.2).health["arm"].state(ns(5.2)) == "silent"
    record = rig_of(arm=dying).record(root, 3)
    assert record.reason == "outage" and record.problems == ["arm is stale in 67% of the rows"]


@pytest.mark.parametrize(
    ("stamp", "unit", "why"),
    [
        (lambda t: 1 + round(t * 100), None, "advance by 100 a second, which fits none"),
        (lambda t: 10 + t / 2, None, "advance by 0.5 a second"),
        (lambda t: int(EPOCH + t), None, "too coarse: 99% repeat"),
        (lambda t: float(np.float32(EPOCH + t)), None, "too coarse: 100% repeat"),
        (STAMPS["boot ms"], "s", "does not fit `time_unit: s`"),
    ],
)
def test_stamps_that_are_no_time_are_refused(stamp, unit, why):
    rig = rig_of(arm={"stamp": stamp}, sources__arm__time_unit=unit)
    assert not rig.listen(2).dating.is_settled()
    assert why in rig.listen(4).dating.bad_stamps()


def test_a_reading_that_is_sent_several_times_and_a_latched_stamp_are_no_fault():
    repeated = {
        "hz": 300,
        "stamp": lambda t: EPOCH + int(t * 100) / 100,
        "edit": lambda t, f: f | {"q": [int(t * 100), 0]},
    }
    latched = rig_of(arm={"stamp": lambda t: 7}, sources__arm__latched=True)
    for receiver in (rig_of(arm=repeated).listen(8), latched.listen(8)):
        assert receiver.dating.is_settled() and not receiver.dating.bad_stamps() and not receiver.troubles


def test_stamps_that_stop_are_an_outage():
    health = rig_of(arm={"stamp": lambda t: EPOCH + min(t, 2)}).listen(3.2).health["arm"]
    assert health.state(ns(3.2)) == "frozen" and health.has_stuck_stamps


def since(start):
    return lambda t: start + t


REMOTE = {"sources__arm__endpoint": "tcp://robot:2", "sources__front_source__endpoint": "tcp://robot:1"}
SHARED = {"sources__arm__clock": "shared", "sources__front_source__clock": "shared"}
PAIRED = {  # the camera's clock and delay, the arm's clock, and the profile
    "our clock, a late camera": (EPOCH, 1.3, EPOCH, {}),
    "our clock, the arm on another": (EPOCH, 1.3, 50, {}),
    "our clock, the arm on another host": (EPOCH, 0.7, EPOCH, {"sources__arm__endpoint": "tcp://robot:2"}),
    "one host's Unix time": (EPOCH + 3600, 4, EPOCH + 3600, REMOTE),
    "one host, near": (50, 0.1, 50, REMOTE),
    "far apart": (50, 0, 56, {}),
    "said to be one": (50, 0.7, 50, SHARED),
    "said to be two": (50, 0, 50.7, {"cameras__front__clock": "front"}),
    "synced": (EPOCH, 3, 50, REMOTE | {"sources__front_source__clock": "synced"}),
}


@pytest.mark.parametrize("name", PAIRED)
def test_clocks_that_can_be_read_pair_the_rows(root, name):
    camera_clock, delay_s, arm_clock, changes = PAIRED[name]
    front = {"stamp": lambda t: camera_clock + t - 2 * (delay_s > 2), "delay": lambda t: delay_s - 2 * (delay_s > 2)}
    if delay_s > 2:  # the same, for a camera that began before the arm
        front["edit"] = lambda t, fields: fields | {"image": picture(max(0, round((t - 2) * 30)))}
    rig = rig_of(front, {"stamp": since(arm_clock)}, **changes)
    assert rig.listen(WARM_UP_S).dating.is_settled()
    record = rig.record(root, 1, post_roll_s=delay_s + 0.1)
    assert (record.reason, record.problems, record.length) == (None, [], 30)
    assert max(map(abs, skew_ms(Dataset(root)[0]))) < 8


@pytest.mark.parametrize(
    ("camera_clock", "arm_clock", "changes"),
    [(5, 5.7, {}), (EPOCH - 0.7, EPOCH, {"sources__front_source__endpoint": "tcp://robot:1"})],
)
def test_near_clocks_are_ambiguous_and_each_answer_has_its_line(camera_clock, arm_clock, changes):
    rig = rig_of({"stamp": since(camera_clock)}, {"stamp": since(arm_clock)}, **changes)
    assert not rig.listen(1).dating.is_settled() and not rig.listen(1).dating.ambiguity()
    dating = rig.listen(4).dating
    question = dating.ambiguity()
    assert "front are 0.70 s behind those of arm" in question
    assert "`clock: shared` to sources.arm and sources.front_source." in question
    assert "`clock: front` to sources.front_source." in question
    assert [doubt.kind for doubt in dating.doubts() if doubt.problem] == ["ambiguous"]


def test_streams_stay_on_one_clock_when_a_queue_grows():
    front = {"stamp": since(5), "delay": lambda t: min(1, max(0, t - 3) / 10)}
    receiver = rig_of(front, {"stamp": since(5)}).listen(30)
    assert not list(receiver.dating.doubts()) and worst_error_ms(receiver, "front", 30) < 3


def test_a_delay_that_grows_on_a_clock_of_its_own_is_a_doubt():
    front = {"stamp": since(500), "delay": lambda t: 0.4 * (t > 3)}
    assert worst_error_ms(rig_of(front).listen(12), "front", 30) < 1
    [doubt] = rig_of(front).listen(15).dating.doubts()
    assert doubt.problem.startswith("front may be paired up to 0.40 s off")


def test_a_stall_longer_than_the_window_changes_no_time():
    stalled = {"stamp": since(500), "delay": lambda t: 32 - t if 2 < t < 32 else 0}
    receiver = rig_of(stalled, stalled).listen(34)
    assert worst_error_ms(receiver, "arm", 100) < 1


def test_a_latency_moves_its_stream_and_no_other(root):
    senders = {
        "front": camera(),
        "wrist": camera(stamp=lambda t: EPOCH + t + 0.2, delay=lambda t: 0.2),
        "arm": Sender(100),
    }
    record = ScriptedRig(senders, {"cameras.wrist.latency_s": 0.2}).record(root, 1, post_roll_s=0.3)
    episode = Dataset(root)[0]
    assert record.latencies_s == {"wrist": 0.2} and shown(episode) == shown(episode, "wrist")
    assert max(map(abs, skew_ms(episode))) < 5.1


def halved(t, fields):
    return fields if t < WARM_UP_S or round(t * 100) % 3 == 0 else None


@pytest.mark.parametrize(
    ("rig", "problems"),
    [
        (rig_of({"hz": 2}), ["front was slow: 2 Hz for 30 rows a second"]),
        (rig_of({"hz": 2}, cameras__front__rate_hz=2), []),
        (rig_of({"hz": 10}, cameras__front__rate_hz=25), ["front was slow: 10 Hz, not its usual 25 Hz"]),
        (rig_of(fps=50), []),
        (rig_of(arm={"edit": halved}), ["arm was slow: 33 Hz, not its usual 100 Hz"]),
    ],
)
def test_a_slow_stream_is_stored_as_a_problem(root, rig, problems):
    record = rig.record(root, 3, post_roll_s=0.6)
    assert (record.reason, record.problems) == (None, problems)


def test_every_row_of_an_image_that_does_not_decode_is_stale(root):
    def damage(t, fields):
        image = fields["image"]
        return fields | {"image": image[:-120] + image[-2:]} if WARM_UP_S + 0.5 < t < WARM_UP_S + 2.5 else fields

    record = rig_of({"edit": damage}, fps=50).record(root, 3)
    episode = Dataset(root).everything[0]
    frozen = np.array(shown(episode)) == max(set(shown(episode)), key=shown(episode).count)
    assert record.reason == "outage" and frozen.sum() - 2 <= episode["capture.front.stale"].sum() == 100


def test_a_steady_latched_stream_keeps_its_tick_when_messages_come_in_bursts(root):
    def in_bursts(read_after_s):
        return Sender(50, delay=lambda t: -(t + 1e-6) % 0.06 + read_after_s + t % 0.06 / 1000)

    changes = {
        "fps": 50,
        "sources.arm.time_field": None,
        "sources.arm.counter_field": "n",
        "sources.pose": {"endpoint": "ipc://pose", "protocol": "msgpack", "latched": True, "rate_hz": 50},
        "features.action": {"dtype": "float64", "parts": {"pose": {"source": "pose", "field": "q", "size": 2}}},
    }
    ScriptedRig({"arm": in_bursts(0), "pose": in_bursts(0.0005)}, changes).record(root, 3, post_roll_s=0.2)
    episode = Dataset(root)[0]
    assert np.array_equal(episode["action"], episode["observation.state"]) and len(episode) == 150
