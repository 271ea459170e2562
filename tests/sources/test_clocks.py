import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recorder.meta.profile.rig import Stream
from recorder.sources.clocks import ClockMap

SECOND = 10**9
MS = 10**6
START = 1_800_000_000


def simulate(offsets, seconds=25, seed=0, camera_latency=80 * MS, host="robot"):
    """A quick arm and a slow camera on one host. Gives (true time, error, step) for each message of each."""
    rng, arrivals = random.Random(seed), []
    for name, hz, latency, jitter in (("arm", 100, 0, 4 * MS), ("cam", 30, camera_latency, 25 * MS)):
        for k in range(hz * seconds):
            true = START * SECOND + k * SECOND // hz
            arrivals.append((true + latency + rng.randrange(jitter), name, true))
    stream = Stream(source="s", is_camera=False, required=True, latched=False, host=host)
    clock, seen = ClockMap({"arm": stream, "cam": stream}), {"arm": [], "cam": []}
    for received, name, true in sorted(arrivals):
        elapsed = (true - START * SECOND) / SECOND
        mapped, step = clock.map(name, true + round(offsets[name](elapsed) * SECOND), received)
        if elapsed > 1:
            seen[name].append((elapsed, mapped - true, step))
    return seen


def worst(samples, after=0):
    return max(abs(error) for elapsed, error, _ in samples if elapsed > after)


def steps(samples):
    return [step / SECOND for _, _, step in samples if step]


def test_a_slow_camera_is_not_taken_for_a_late_clock():
    seen = simulate(dict.fromkeys(["arm", "cam"], lambda _: -7200))
    assert worst(seen["cam"]) < MS and worst(seen["arm"]) < MS
    assert not steps(seen["cam"]) and not steps(seen["arm"])


def test_clocks_over_five_seconds_apart_are_two_clocks():
    seen = simulate({"arm": lambda _: 46, "cam": lambda _: 40}, camera_latency=0)
    assert worst(seen["cam"]) < 4 * MS and worst(seen["arm"]) < MS


@pytest.mark.parametrize("drift", [200e-6, -200e-6])
def test_drift_leaves_the_streams_paired(drift):
    seen = simulate(dict.fromkeys(["arm", "cam"], lambda elapsed: drift * elapsed), seconds=60)
    assert worst(seen["cam"]) < 3 * MS and worst(seen["arm"]) < 3 * MS and not steps(seen["arm"])


@given(st.sampled_from([-3600, -5, -0.5, -0.15, 0.2, 0.7, 5, 3600]), st.integers(0, 99))
def test_a_step_of_the_host_is_reported_and_changes_no_time(step, seed):
    seen = simulate(dict.fromkeys(["arm", "cam"], lambda elapsed: step * (elapsed > 3)), seconds=6, seed=seed)
    for samples in seen.values():
        assert worst(samples) < 6 * MS
        assert steps(samples) == [pytest.approx(step, abs=0.03)]


@pytest.mark.parametrize("step", [-100, -0.5, 0.5, 100])
@pytest.mark.parametrize("stepping", ["arm", "cam"])
@pytest.mark.parametrize("host", ["robot", "localhost"])
def test_a_step_of_one_stream_leaves_the_two_paired(step, stepping, host):
    offsets = {"arm": lambda _: 0, "cam": lambda _: 0} | {stepping: lambda elapsed: step * (elapsed > 5)}
    seen = simulate(offsets, host=host)
    for samples in seen.values():
        assert worst(samples) < 26 * MS and worst(samples, after=7) < 4 * MS


def test_one_wild_stamp_does_no_lasting_harm():
    seen = simulate({"arm": lambda elapsed: 9999 * (4.999 < elapsed < 5.001), "cam": lambda _: 0})
    assert worst(seen["arm"]) < 6 * MS and worst(seen["cam"]) < 6 * MS
