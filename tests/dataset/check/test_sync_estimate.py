"""The estimator, on signals whose delay is known exactly."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recorder.dataset.check.sync.estimate import Delay, Doubt, estimate_delay


def wander(seed, values=3):
    """A smooth motion that never repeats, as a function of seconds."""
    random = np.random.default_rng(seed)
    hz, phases = random.uniform(0.1, 3.5, (60, values)), random.uniform(0, 7, (60, values))
    return lambda seconds: (np.sin(2 * np.pi * hz * seconds[:, None, None] + phases) / hz).sum(axis=1)


def steps(motion, lag_ms=0, fps=30, clips=range(8), seconds=6):
    return [np.diff(motion(10 * n + np.arange(seconds * fps) / fps - lag_ms / 1000), axis=0) for n in clips]


@pytest.mark.slow
@settings(max_examples=25)
@given(st.integers(0, 999), st.floats(-1000, 1000), st.sampled_from([10, 20, 30, 44]))
def test_the_interval_holds_the_true_delay_whatever_the_units_and_noise(seed, lag_ms, fps):
    motion, random = wander(seed), np.random.default_rng(seed)
    seen = [each @ np.vander([1, -0.5, 2]) for each in steps(motion, lag_ms, fps)]
    seen = [each + random.normal(0, 0.5 * each.std(), each.shape) for each in seen]
    found = estimate_delay([([each * [1e-3, 1, 1e3] for each in steps(motion, 0, fps)], seen)], fps)
    assert abs(found.lag_ms - lag_ms) <= found.error_ms < 300 / fps


@pytest.mark.parametrize("seed", range(20))
def test_unrelated_signals_have_no_delay(seed):
    assert isinstance(estimate_delay([(steps(wander(seed)), steps(wander(seed + 100)))], 30), Doubt)


@pytest.mark.parametrize("lag_ms", [-2500, 1480, 1600, 1750])
def test_a_delay_out_of_reach_is_not_mistaken_for_a_nearer_one(lag_ms):
    assert isinstance(estimate_delay([(steps(wander(1)), steps(wander(1), lag_ms))], 30), Doubt)


@pytest.mark.parametrize("hz", [0.5, 1, 3])
def test_periodic_motion_fits_several_delays(hz):
    def swing(seconds):
        return np.sin(2 * np.pi * hz * seconds)[:, None]

    assert estimate_delay([(steps(swing), steps(swing, 100))], 30) is Doubt.PERIODIC


def test_little_or_no_motion_is_named():
    moving = steps(wander(0))
    still = [0 * each for each in moving]
    assert estimate_delay([(moving[:1], moving[:1])], 30) is Doubt.SHORT
    assert estimate_delay([([np.nan * each for each in moving], moving)], 30) is Doubt.SHORT
    assert estimate_delay([(still, moving)], 30) is Doubt.STILL
    assert estimate_delay([(moving, still)], 30) is Doubt.FROZEN


def test_a_delay_that_changes_is_not_averaged():
    motion = wander(3)
    seen = steps(motion, 40, clips=range(4)) + steps(motion, 110, clips=range(4, 8))
    assert estimate_delay([(steps(motion), seen)], 30) is Doubt.CHANGING


def test_views_that_disagree_widen_the_interval():
    motion = wander(4)
    found = estimate_delay([(steps(motion), steps(motion, lag)) for lag in (80, 120)], 30)
    assert isinstance(found, Delay) and found.lag_ms == pytest.approx(100, abs=3) and found.error_ms > 19
