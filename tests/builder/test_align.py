import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recorder.builder.align import Aligner, choose_lead
from recorder.meta.profile.rig import Stream

SECOND = 10**9
MS = 10**6
START = 100 * SECOND


def stream(camera=False, latched=False, required=True):
    return Stream(source="s", is_camera=camera, required=required, latched=latched)


def ticks(hz, seconds=12, phase=0, noise=0, seed=0):
    rng = random.Random(seed)
    return [
        START - SECOND + phase + round(k * SECOND / hz + rng.uniform(-noise, noise)) for k in range(int(hz * seconds))
    ]


def align(times, seconds=10, fps=30, late=None, latched=(), live=True, start=START, cut=False):
    """Rows, where each sample's value is its number. The first stream leads."""
    streams = {name: stream(latched=name in latched) for name in times}
    periods = {name: int(np.median(np.diff(t))) if len(t) > 1 else 0 for name, t in times.items()}
    aligner = Aligner(fps, streams, periods, next(iter(times)), start, start + round(seconds * SECOND))
    arrivals = sorted((t + (late or {}).get(name, 0), name, t, k) for name in times for k, t in enumerate(times[name]))
    rows = []
    for received, name, time, number in arrivals:
        aligner.add(name, time, received, number)
        if live:
            rows += aligner.rows()
    if cut:
        aligner.cut_short()
    return rows + list(aligner.rows(final=True))


def values(rows, name):
    return np.array([row.picks[name].value for row in rows])


def stale(rows, name):
    return [n for n, row in enumerate(rows) if row.picks[name].stale]


@given(st.integers(1, 33 * MS), st.integers(0, 400 * MS), st.sampled_from([10, 30, 50, 200]), st.integers(0, 99))
def test_each_image_once_with_the_state_of_its_own_moment(phase, late, arm_hz, seed):
    times = {"cam": ticks(30, 5, phase, noise=8 * MS, seed=seed), "arm": ticks(arm_hz, 5)}
    rows = align(times, seconds=3, late={"cam": late})
    assert abs(len(rows) - 90) <= 1
    assert set(np.diff(values(rows, "cam"))) == {1}
    assert rows[0].picks["cam"].time_ns == min(t for t in times["cam"] if t >= START)
    for row in rows:
        moment = row.picks["cam"].time_ns
        assert abs(row.picks["arm"].time_ns - moment) == min(abs(t - moment) for t in times["arm"])
    assert not stale(rows, "cam") and not stale(rows, "arm")


@given(st.integers(0, 999), st.sampled_from([7, 25, 30, 60, 100]), st.floats(0, 0.4))
def test_following_a_take_live_gives_the_rows_of_reading_it_afterwards(seed, hz, loss):
    rng = random.Random(seed)
    times = {"cam": ticks(hz, 5, noise=MS, seed=seed), "arm": ticks(50, 5)}
    times = {name: [t for t in each if rng.random() > loss] for name, each in times.items()}
    rows = align(times, seconds=3, late={"cam": 90 * MS})
    assert rows == align(times, seconds=3, late={"cam": 90 * MS}, live=False)
    for name in times:
        assert (np.diff(values(rows, name)) >= 0).all()
        assert all(
            rows[n].picks[name].time_ns <= rows[n].time_ns or not values(rows, name)[n] for n in stale(rows, name)
        )


@pytest.mark.parametrize("hz", [29.7, 30.3])
def test_a_lead_that_drifts_slips_only_as_often_as_it_must(hz):
    rows = align({"cam": ticks(hz, noise=3 * MS), "arm": ticks(200)})
    assert abs(len(rows) - 300) <= 1 and np.count_nonzero(np.diff(values(rows, "cam")) != 1) <= 3
    assert not stale(rows, "cam")


def test_a_lead_at_twice_the_rate_gives_every_second_sample():
    assert set(np.diff(values(align({"cam": ticks(60, noise=4 * MS)}), "cam"))) == {2}


def test_a_gap_repeats_the_past_and_other_streams_go_on():
    camera = ticks(30, phase=MS)
    rows = align({"cam": camera[:60] + camera[180:], "arm": ticks(200)})
    assert len(rows) == 300 and stale(rows, "cam") == list(range(30, 150))
    assert set(values(rows, "cam")[29:150]) == {59}
    assert set(np.diff(values(rows, "arm"))) <= {6, 7}


def test_a_slow_stream_is_not_stale():
    assert not stale(align({"cam": ticks(30), "slow": ticks(2)}), "slow")


def test_a_latched_stream_gives_its_latest_value_and_never_the_next():
    rows = align({"cam": ticks(30, phase=MS), "mode": [START - 50 * SECOND, START + SECOND + 5 * MS]}, latched=["mode"])
    assert list(values(rows, "mode")) == [0] * 31 + [1] * 269 and not stale(rows, "mode")


def test_a_stream_that_was_never_heard_has_no_sample():
    assert {row.picks["spare"] for row in align({"cam": ticks(30), "spare": []})} == {None}


def test_a_lead_that_is_dead_from_the_start_does_not_cost_the_rows():
    rows = align({"cam": ticks(30, seconds=1), "arm": ticks(200)})
    assert len(rows) == len(stale(rows, "cam")) == 300


@given(st.floats(1, 3), st.sampled_from([29.7, 30, 30.3]))
def test_takes_that_meet_lose_no_image(split_s, hz):
    times = {"cam": ticks(hz, 6, noise=2 * MS)}
    first, second = align(times, split_s), align(times, 1, start=START + round(split_s * SECOND))
    assert values(second, "cam")[0] - values(first, "cam")[-1] in ((1,) if hz <= 30 else (1, 2))


def test_a_take_shorter_than_an_image_has_no_rows():
    assert align({"cam": ticks(30, phase=20 * MS)}, seconds=0.005) == []


def test_a_journal_cut_short_ends_where_its_streams_do():
    rows = align({"cam": ticks(30, seconds=3, phase=MS), "arm": ticks(200, seconds=3.1)}, cut=True)
    assert len(rows) == 60 and not stale(rows, "cam") and not stale(rows, "arm")


def test_a_dead_stream_holds_only_a_few_seconds_in_memory():
    aligner = Aligner(30, {"cam": stream(), "arm": stream()}, {"cam": 33 * MS, "arm": 5 * MS}, "cam", START, 2 * START)
    made = 0
    for time in ticks(30, 21):
        aligner.add("cam", time, time, None)
        made += len(list(aligner.rows()))
    assert made > 17 * 30


def test_the_first_camera_leads_unless_it_is_slow_and_a_source_is_not():
    streams = {"a": stream(camera=True), "b": stream(camera=True), "mode": stream(latched=True), "arm": stream()}
    periods = {"a": 35 * MS, "b": 20 * MS, "mode": MS, "arm": 20 * MS}
    assert choose_lead(streams, periods, 30) == "a"
    assert choose_lead(streams, periods, 50) == "arm"
    assert choose_lead(streams, periods, 100) == "a"
    assert choose_lead(streams | {"a": stream(camera=True, required=False)}, periods, 30) == "b"


def spread(arrivals, period, live):
    """Rows of unstamped 50 Hz ticks."""
    aligner, rows = Aligner(50, {"arm": stream()}, {"arm": period}, "arm", START, START + 4 * SECOND), []
    for number, arrival in enumerate(arrivals):
        aligner.add("arm", arrival, arrival, number)
        aligner.spread_burst("arm")
        rows += aligner.rows() if live else ()
    return rows + list(aligner.rows(final=True))


STALLS = st.dictionaries(st.sampled_from([40, 95, 150, 205]), st.integers(0, 900 * MS))


@given(st.integers(0, 999), st.integers(0, 12 * MS), STALLS, st.integers(19_300_000, 20_700_000), st.booleans())
def test_unstamped_ticks_stay_consecutive_under_jitter_and_after_stalls(seed, jitter, stalls, period, live):
    rng, arrivals, sent = random.Random(seed), [0], ticks(50, 7, phase=seed * 20_000)
    for number, time in enumerate(sent):
        arrivals.append(max(arrivals[-1] + 50_000, time + rng.randint(0, jitter) + stalls.get(number, 0)))
    rows = spread(arrivals[1:], period, live)
    assert abs(len(rows) - 200) <= 1 and set(np.diff(values(rows, "arm"))) == {1} and not stale(rows, "arm")
    for row in rows:
        number = row.picks["arm"].value
        assert abs(row.time_ns - sent[number]) <= 15 * MS and row.time_ns <= arrivals[number + 1]


def test_spreading_does_not_hide_ticks_that_never_came():
    sent = ticks(50, 7, phase=MS)
    rows = spread(sent[:100] + sent[110:], 20 * MS, live=True)
    assert stale(rows, "arm") == list(range(50, 60))
    assert [row.picks["arm"].time_ns for row in rows if not row.picks["arm"].stale] == sent[50:100] + sent[110:250]
