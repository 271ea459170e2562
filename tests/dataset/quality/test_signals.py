"""Jumps, held readings and commands that are not followed: found where they are planted, and nowhere else."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.takes import simulate
from recorder.dataset.quality.groups import groups_of
from recorder.dataset.quality.measure import measure
from recorder.dataset.quality.rules import flaws_of_all, judge
from recorder.dataset.read.dataset import Dataset
from recorder.meta.format.schema import Feature
from recorder.meta.ledger.measures import Measures

ROWS, FPS = 300, 30
JOINTS = ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper"]
STATE, ACTION = "observation.state", "action"
SEEDS = range(8)
NAMINGS = pytest.mark.parametrize("names", [JOINTS, [f"joint_{n}" for n in range(6)], None], ids=str)


def teleop(seed, lag=4):
    """An arm that follows late, with sag and noise, and a gripper that an object stops."""
    rng, t = np.random.default_rng(seed), np.arange(-60, ROWS)[:, None, None] / FPS
    arm = (0.3 * np.sin(t * rng.uniform(0.4, 2, (5, 3)) + rng.uniform(0, 7, (5, 3)))).sum(axis=2)
    grip = np.interp(t[:, 0], [3, 3.5, 7, 7.5], [1, 0, 0, 1])
    action = np.hstack([arm + rng.uniform(-1, 1, 5), grip])
    state = action[60 - lag :][:ROWS] + rng.normal(0, 0.001, (ROWS, 6)) + [0, 0.04, 0.03, 0, 0, 0]
    state[:, 5] = state[:, 5].clip(0.6).round(2)
    return state, action[60:].copy()


def measured(state, action, names=JOINTS, more=None, state_names=None, fps=FPS):
    columns = {STATE: state, ACTION: action} | (more or {})
    named = {STATE: state_names or names, ACTION: names}
    features = {k: Feature(dtype="float32", shape=v.shape[1:], names=named.get(k)) for k, v in columns.items()}
    flat = {key: values.reshape(len(values), -1) for key, values in columns.items()}  # as `check` reads them
    return measure("task", len(state) / fps, flat, groups_of(features, None), {})


def said(*args, peers=(), **more):
    return judge(measured(*args, **more), peers)


def impacts(seed, *shape, decay=0.0):
    rng = np.random.default_rng(seed)
    force = rng.normal(0, 0.05, (ROWS, *shape))
    force[100:130] += 40 * decay ** np.arange(30).reshape(-1, *[1] * len(shape))
    return force


@NAMINGS
@pytest.mark.parametrize("lag", [0, 4, 30])
def test_lag_sag_and_a_gripper_on_an_object_raise_no_alarm(names, lag):
    assert not any(said(*teleop(seed, lag), names) for seed in SEEDS)


OTHER_ACTIONS = {
    "degrees": np.degrees,
    "one in percent": lambda action: action * [1, 1, 1, 1, 1, 100],
    "one reversed": lambda action: action * [1, -1, 1, 1, 1, 1],
    "another zero": lambda action: action + np.array([0, 0, 1.5, 0, 0, 0]),
    "changes": lambda action: np.gradient(action, axis=0),
    "velocities": lambda action: np.gradient(action, axis=0) * FPS,
    "another space": lambda action: np.sin(action @ np.random.default_rng(0).normal(0, 0.5, (6, 6))),
}


@NAMINGS
@pytest.mark.parametrize("kind", OTHER_ACTIONS)
def test_an_action_that_is_no_target_position_raises_no_alarm(names, kind):
    takes = {
        seed: measured(state, OTHER_ACTIONS[kind](action), names) for seed in SEEDS for state, action in [teleop(seed)]
    }
    assert not any(flaws_of_all(takes).values()) and not any(judge(take, []) for take in takes.values())


def stuck(values, rows, places, noise=0.001):
    part = values[rows, places]
    values[rows, places] = part[0] + np.random.default_rng(0).normal(0, noise, part.shape)


@NAMINGS
@pytest.mark.parametrize("fault", ["one motor", "all motors", "stopped halfway"])
def test_a_command_that_is_not_followed_is_found_in_the_first_take(names, fault):
    for seed in SEEDS:
        state, action = teleop(seed)
        widest = np.ptp(action[:, :5], axis=0).argmax()
        stuck(
            state, slice(120 if fault == "stopped halfway" else 0, None), widest if fault == "one motor" else slice(6)
        )
        assert any(warning.endswith("did not follow its commands") for warning in said(state, action, names)), seed


def test_a_gripper_that_never_stirs_is_found():
    state, action = teleop(0)
    state[:, 5] = 1
    assert said(state, action) == ["gripper did not follow its commands"]


def test_a_gap_in_many_takes_belongs_to_the_rig():
    takes = {}
    for seed in SEEDS:
        state, action = teleop(seed)
        stuck(state, slice(None), np.ptp(action[:, :5], axis=0).argmax())
        takes[seed] = measured(state, action)
    assert {flaw[:3] for (flaw,) in flaws_of_all(takes).values()} == {("arm did not follow its commands", False, True)}


@NAMINGS
@pytest.mark.parametrize("rows", [5, 16, 50])
@pytest.mark.parametrize("kind", ["target", "changes"])
def test_held_readings_are_found_unless_their_rows_are_marked_stale(names, rows, kind):
    state, action = teleop(rows)
    state, stale = state[np.arange(ROWS) // rows * rows], np.arange(ROWS)[:, None] % rows > 0
    action = OTHER_ACTIONS.get(kind, np.copy)(action)
    (warning,) = said(state, action, names, more={"capture.slow.stale": np.ones((ROWS, 1))})
    assert warning.endswith("readings are held for many rows")
    assert not any("readings" in each for each in said(state, action, names, more={"capture.arm.stale": stale}))


@pytest.mark.parametrize("rows", [slice(100, 150), slice(150, None)])
def test_readings_that_freeze_once_are_found(rows):
    state, action = teleop(1)
    stuck(state, rows, slice(5), noise=0)
    assert said(state, action) == ["arm readings froze"]


@NAMINGS
def test_coarse_encoders_at_rest_are_not_held(names):
    for seed in SEEDS:
        rows = np.r_[0:100, [100] * 100, 100:200]
        state, action = (values[rows] for values in teleop(seed, lag=0))
        assert said(state.round(2), action + np.random.default_rng(seed).normal(0, 0.002, action.shape), names) == []


@pytest.mark.parametrize("decay", [0, 0.5, 0.95, 1])
@pytest.mark.parametrize(
    ("key", "shape"),
    [("wrench", (6,)), ("ft_sensor", (6,)), ("audio", (1600,)), ("mic", (8,)), ("pad", (35, 6)), ("aux", (3,))],
)
def test_impacts_and_sounds_are_no_jumps(key, shape, decay):
    loud, quiet = ({f"observation.{key}": impacts(0, *shape, decay=decay) * gain} for gain in (1, 0.01))
    assert said(*teleop(0), more=loud) == []
    assert said(*teleop(0), more=quiet, peers=[measured(*teleop(n), more=loud) for n in range(3)]) == []


def test_a_force_in_the_state_neither_jumps_nor_hides_a_glitch():
    state, action = teleop(0)
    state, names = np.hstack([state, impacts(0, 3)]), [*JOINTS, "fx", "fy", "fz"]
    assert said(state, action, state_names=names) == said(state, action, None) == []
    state[200, 2] += 0.6
    assert said(state, action, state_names=names) == ["arm jumped"]


@NAMINGS
@pytest.mark.parametrize("rows", [slice(200, 201), slice(200, 203), slice(200, 240), slice(200, None)], ids=str)
@pytest.mark.parametrize("column", [0, 1])
def test_a_glitch_of_a_joint_is_a_jump(names, rows, column):
    for seed in SEEDS:
        take = teleop(seed)
        take[column][rows, seed % 5] += 1
        assert any(warning.endswith(" jumped") for warning in said(*take, names)), seed


def at_rate(values, fps):
    rows = np.arange(0, len(values) - 1, FPS / fps)
    return np.transpose([np.interp(rows, np.arange(len(values)), each) for each in np.transpose(values)])


@pytest.fixture(scope="module")
def brisk_takes():
    return [simulate(seed, failing=0.15) for seed in range(20)]


@pytest.mark.parametrize("fps", [5, 10, 15, 24, 100])
def test_quick_motion_is_no_jump_at_any_rate(brisk_takes, fps):
    takes = (measured(at_rate(take.state, fps), at_rate(take.action, fps), None, fps=fps) for take in brisk_takes)
    assert not any(flaws_of_all(dict(enumerate(takes))).values())


@pytest.mark.parametrize("fps", [5, 10, 100])
@pytest.mark.parametrize("lasts", [1, None])
@pytest.mark.parametrize("column", [0, 1])
def test_a_glitch_is_found_at_any_rate(fps, lasts, column):
    for seed in SEEDS:
        take = [at_rate(values, fps) for values in teleop(seed)]
        take[column][6 * fps :, seed % 5][:lasts] += 1.5
        assert any(each.endswith((" jumped", " its commands")) for each in said(*take, fps=fps)), seed


def test_a_gripper_may_snap_and_twitch_but_not_leave_its_range():
    state, action = teleop(0)
    action[:, 5] = np.repeat([1, 0, 1, 0, 1], [20, 1, 100, 100, 79]) + np.random.default_rng(0).normal(0, 0.004, ROWS)
    state[:, 5] = np.roll(action[:, 5], 2)
    assert said(state, action) == []
    state[50, 5] = 5
    assert said(state, action) == ["gripper jumped"]


def spoilt(seed, fault):
    state, action = teleop(seed)
    more = {"observation.pose": state[:, :3] * (fault != "zero")}
    if fault in ("step", "spike"):
        action[150 : 151 if fault == "spike" else None, 0] += 1 + seed / 2
    elif fault == "stuck":
        stuck(state, slice(None), 2)
    elif fault == "idle":
        state[:, 5] = action[:, 5] = 1
    rows = slice(60 if fault == "short" else None)
    return measured(state[rows], action[rows], more={key: values[rows] for key, values in more.items()})


POOL = [
    spoilt(seed, fault) for fault in ("none", "step", "spike", "stuck", "idle", "short", "zero") for seed in range(3)
]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(range(len(POOL))), min_size=1, max_size=70), st.randoms(use_true_random=False))
def test_no_warning_depends_on_the_order_of_the_takes(chosen, random):
    takes = [(number, POOL[each]) for number, each in enumerate(chosen)]
    found = flaws_of_all(dict(takes))
    random.shuffle(takes)
    assert flaws_of_all(dict(takes)) == found
    (number, take), *others = takes
    assert judge(take, [other for _, other in others]) == [flaw.text for flaw in found[number] if not flaw.is_shared]


def test_real_takes_raise_no_alarm_until_a_fault_is_planted(real_data):
    dataset = Dataset(real_data / "g1_small_40")
    groups, takes = groups_of(dataset.info.columns, None), [episode.columns() for episode in dataset]

    def measures(columns, state=None):
        return measure("", len(columns[STATE]) / FPS, columns | ({} if state is None else {STATE: state}), groups, {})

    assert not any(flaws_of_all(dict(enumerate(map(measures, takes)))).values())
    for columns in takes[::4]:
        state, joint = columns[STATE], 7 + np.ptp(columns[ACTION][:, 7:14], axis=0).argmax()
        dead, glitch = state.copy(), state.copy()
        stuck(dead, slice(None), joint)
        glitch[len(state) // 2, joint] += 0.3
        assert judge(measures(columns, dead), []) == ["right arm did not follow its commands"]
        assert judge(measures(columns, glitch), []) == ["right arm jumped"]
        (warning,) = judge(measures(columns, state[np.arange(len(state)) // 20 * 20]), [])
        assert warning.endswith("readings are held for many rows")


@settings(derandomize=True, deadline=None)
@given(
    st.integers(1, 80),
    st.sampled_from([1, 5, 30, 1000]),
    st.sampled_from([JOINTS, None]),
    st.lists(st.tuples(st.integers(0, 1), st.slices(80), st.slices(6), st.floats()), max_size=4),
)
def test_any_state_and_action_give_measures_that_the_ledger_can_hold(rows, fps, names, damage):
    take = [values[::3][:rows] for values in teleop(0)]
    for column, at, places, value in damage:
        take[column][at, places] = value
    groups = groups_of(dict.fromkeys((STATE, ACTION), Feature(dtype="float64", shape=(6,), names=names)), None)
    with np.errstate(all="raise", under="ignore"):
        measures = measure("task", rows / fps, dict(zip((STATE, ACTION), take, strict=True)), groups, {})
    assert Measures.model_validate_json(measures.model_dump_json()) == measures
