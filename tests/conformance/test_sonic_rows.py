"""From SONIC's bytes to rows, through capture's checks and the builder's alignment, on a clock that the test sets."""

import random
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recorder.hardware_configs.g1_kinematics import wrist_poses

from recorder.builder.decoded import DecodedMessage
from recorder.builder.hooks import HookRunner, Sample
from recorder.builder.rows import RowBuilder
from recorder.capture.streams.receiver import Receiver
from recorder.journal.records import Mark
from recorder.meta.profile.profile import load_profile
from recorder.meta.profile.setup import RecordingSetup
from recorder.sources.fields import MalformedError
from recorder.sources.protocols.payloads import unpack_packed
from recorder.sources.reader import SourceReader
from tests.support import sonic
from tests.support.pictures import jpeg, numbered
from tests.support.sonic import (
    NO_HANDS,
    NO_PLANNER,
    NO_POSE,
    PLANNER,
    PLANNER_HANDS,
    POSE,
    POSE_HANDS,
    assert_holds,
    g1_debug,
    manager_state,
    packed,
    planner,
    pose,
)

MS = 10**6
START = 10**18
PICTURE = jpeg(numbered(0))


@cache
def profile():
    return load_profile("g1_sonic")


def take(headset=(), state=g1_debug, rows=15, delay=lambda _: 0, lead_in=5):
    """Tick n is sent 20 n ms after the start. `headset` holds (ms, message). Returns columns, with `troubles`."""
    ticks = range(-lead_in, rows + 5)
    sent = [(20 * n + delay(n), "g1_debug", state(n)) for n in ticks]
    sent += [(20 * n, "cameras", sonic.pictures(PICTURE, 1000 + n / 50, ["ego_view"])) for n in ticks[::2]]
    sent += [(ms, message.partition(b"{")[0].decode(), message) for ms, message in headset]
    troubles, made, maker, early = [], [], None, []
    receiver = Receiver(profile(), troubles.append)
    readers = {source: SourceReader(profile(), source) for source in profile().sources}
    for ms, source, message in sorted(sent, key=lambda each: each[0]):
        if ms >= 0 and not maker:
            header = receiver.take_header("t", "t", START, RecordingSetup(profile=profile(), sizes=receiver.sizes))
            maker = RowBuilder(header, SimpleNamespace(add=lambda row, _: made.append(row), tracks={}), None)
            for kind in ("stop", "end"):
                maker.add_mark(Mark(kind=kind, at_ns=START + (20 * rows - 10) * MS))
        early += filter(None, [receiver.receive(source, [message], START + round(ms * MS))])
        while maker and early:
            raw = early.pop(0)
            maker.add_message(raw, DecodedMessage(readers[raw.source], raw.frames, raw.received_ns))
    maker.make_last_rows()
    columns = {key: np.array([row[key] for row in made]) for key in made[0] if "images" not in key}
    return columns | {"troubles": [trouble.message for trouble in troubles]}


def steadily(*messages):
    return [(ms, message) for ms in range(-45, 400, 20) for message in messages]


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        (0, NO_POSE | NO_PLANNER | PLANNER_HANDS),
        (1, POSE | NO_PLANNER | POSE_HANDS),
        (2, NO_POSE | NO_PLANNER | PLANNER_HANDS),
        (3, NO_POSE | NO_PLANNER | PLANNER_HANDS),
        (4, POSE | NO_PLANNER | POSE_HANDS),
        (5, NO_POSE | PLANNER | PLANNER_HANDS),
    ],
)
def test_the_mode_decides_which_messages_count(mode, expected):
    columns = take(steadily(pose(), planner(), manager_state(mode)))
    assert_holds(columns, sonic.ROBOT | expected | {"teleop.stream_mode": mode})
    sonic.assert_state(columns)
    assert not columns["troubles"]


def test_with_no_headset_the_mode_is_0():
    assert_holds(take(), NO_POSE | NO_PLANNER | NO_HANDS | {"teleop.stream_mode": 0})
    assert_holds(take(steadily(pose())), NO_POSE | POSE_HANDS | {"teleop.stream_mode": 0})


@pytest.mark.parametrize(
    ("mode", "message", "fresh", "expired", "hands", "end"),
    [(4, pose(), POSE, NO_POSE, POSE_HANDS, 8), (5, planner(), PLANNER, NO_PLANNER, PLANNER_HANDS, 13)],
    ids=["pose", "planner"],
)
def test_a_command_counts_from_its_arrival_until_it_expires_but_its_hands_stay(
    mode, message, fresh, expired, hands, end
):
    columns = take([(-60_000, manager_state(mode)), (40, message)])
    assert_holds(columns, expired | NO_HANDS, slice(2))
    assert_holds(columns, fresh | hands, slice(2, end))
    assert_holds(columns, expired | hands | {"teleop.stream_mode": mode}, slice(end, None))


def test_hands_come_from_the_other_topic_only_if_their_own_was_never_heard():
    handless = {"left_hand_joints": None, "right_hand_joints": None}
    assert_holds(take(steadily(manager_state(1), planner())), PLANNER_HANDS)
    assert_holds(take(steadily(manager_state(5), pose())), POSE_HANDS)
    assert_holds(take(steadily(manager_state(2), pose(), planner(**handless))), NO_HANDS)
    assert_holds(take(steadily(manager_state(1), pose(**handless), planner())), NO_HANDS | POSE)


def test_poses_without_a_body_neither_replace_nor_prolong_the_last_one():
    tokens = {"token_state": ("f32", np.ones((1, 64))), "frame_index": ("i64", 9)}
    policy = packed("pose", 4, tokens | {"left_hand_joints": ("f32", np.ones((1, 7)))})
    for other, warned in (
        (policy, False),
        (pose(smpl_joints=None), True),
        (pose(smpl_joints=("f32", np.ones((24, 3)))), True),
    ):
        columns = take([(-1, manager_state(1)), (-1, pose()), *steadily(other)])
        assert_holds(columns, POSE | POSE_HANDS, slice(5))
        assert_holds(columns, NO_POSE | POSE_HANDS, slice(5, None))
        assert bool(columns["troubles"]) == warned


def test_fields_that_a_command_lacks_have_their_defaults():
    bare = packed("pose", 2, {"smpl_joints": ("f32", sonic.ramp(2000, 1, 24, 3))})
    assert_holds(take(steadily(manager_state(1), bare)), NO_POSE | {"teleop.smpl_joints": POSE["teleop.smpl_joints"]})
    bare = packed("planner", 1, {"mode": ("i32", 3)})
    assert_holds(take(steadily(manager_state(5), bare)), NO_PLANNER | {"teleop.planner_mode": 3})


@pytest.mark.parametrize("token", [None, []])
def test_fields_that_the_controller_does_not_send_have_their_defaults(token):
    columns = take(
        state=lambda n: g1_debug(n, token_state=token, base_quat=None, init_base_quat=None, delta_heading=None)
    )
    identities = dict.fromkeys(["observation.root_orientation", "observation.init_base_quat"], (1, 0, 0, 0))
    zeros = {"action.motion_token": 0, "teleop.delta_heading": 0}
    assert_holds(columns, identities | zeros | {"observation.projected_gravity": [0, 0, -1]})
    assert not columns["troubles"]


@pytest.mark.parametrize("change", [{"token_state": 32 * [1.0]}, {"body_q": 30 * [0.0]}, {"base_quat": "level"}])
def test_a_state_that_does_not_fit_is_a_missing_sample_and_is_named(change):
    columns = take(state=lambda n: g1_debug(n, **(change if n == 7 else {})))
    assert list(np.flatnonzero(columns["capture.g1_debug.stale"])) == [7]
    assert [next(iter(change)) in message for message in columns["troubles"]] == [True]
    assert_holds(columns, sonic.ROBOT)


def test_whole_numbers_may_be_packed_as_integers():
    def state(kind):
        whole = {"body_q": 29 * [kind(0)], "base_quat": [kind(n) for n in (0, 1, 0, 0)], "token_state": 64 * [kind(2)]}
        return lambda n: g1_debug(n, ros_timestamp=kind(0), delta_heading=kind(-1), **whole)

    integers, floats = (take(steadily(manager_state(1), pose()), state(kind)) for kind in (int, float))
    assert_holds(integers, {key: floats[key] for key in sonic.COLUMNS}, tolerance=0)
    assert_holds(integers, {"action.motion_token": 2, "observation.projected_gravity": [0, 0, 1]})


def test_the_worked_examples():
    worked = sonic.examples()
    assert sonic.COLUMNS["observation.state"][2] == worked["joint_names"]
    for example in worked["examples"]:
        columns = take(state=lambda n, sent=example["input"]: g1_debug(n, **sent), rows=2)
        for key, values in example["expected"].items():
            assert_holds(columns, {key: values}, tolerance=worked["tolerance"].get(key, 1e-6))
        gravity = columns["observation.projected_gravity"].astype(float)
        assert np.array_equal(gravity, gravity.astype(np.float32))

    rows = worked["target_body_orientation_sequence"]["rows"]
    poses = [(40 + 20 * n, pose(body_quat_w=("f32", 5 * [row["body_quat_w"]]))) for n, row in enumerate(rows)]
    headings = {2 + n: row["delta_heading"] for n, row in enumerate(rows)}
    columns = take([(-1, manager_state(1)), *poses], lambda n: g1_debug(n, delta_heading=headings.get(n, 2.0)))
    key = "teleop.target_body_orientation"
    assert_holds(columns, {key: [row[key] for row in rows]}, slice(2, 5), 1e-6)

    columns = take(steadily(manager_state(5), planner(vr_orientation=("f32", worked["rot6d"].pop("vr_orientation")))))
    assert_holds(columns, worked["rot6d"], tolerance=1e-6)


def test_wrists_agree_with_the_urdf_chain_in_any_pose():
    def matrix(axis, angle):
        cross = np.cross(np.eye(3), axis)
        return np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross

    worked, (x, y, z) = sonic.examples(), np.eye(3)
    for body_q in np.random.default_rng(0).uniform(-3.5, 3.5, (60, 29)):
        for chain, found in zip(worked["chain"].values(), np.reshape(wrist_poses(body_q), (2, 7)), strict=True):
            position, facing = np.zeros(3), np.eye(3)
            for joint in chain:
                angle = body_q[worked["permutation"][joint["state_index"]]]
                angle = np.clip(angle, joint["clip"][0] + 1e-6, joint["clip"][1] - 1e-6)
                position, (roll, pitch, yaw) = position + facing @ joint["xyz"], joint["rpy"]
                facing = facing @ matrix(z, yaw) @ matrix(y, pitch) @ matrix(x, roll) @ matrix(joint["axis"], angle)
            sine = np.linalg.norm(found[4:])
            assert np.abs(matrix(found[4:] / sine, 2 * np.arctan2(sine, found[3])) - facing).max() < 1e-12
            assert np.abs(found[:3] - position).max() < 1e-12 and max(found[3:], key=abs) > 0


def test_the_wrists_at_rest_are_where_the_clipped_shoulders_put_them():
    left = [0.199781542, 0.185100690, 0.100256194, 0.995487994, 0.094887533, 0.000018261, -0.000097970]
    assert np.abs(np.array(wrist_poses(29 * [0])[:7]) - left).max() < 1e-9


@pytest.mark.parametrize("together", [1, 3, 5, 10])
def test_unstamped_ticks_stay_consecutive_when_they_come_in_bursts(together):
    rng = random.Random(together)
    jitter = {burst: rng.uniform(0, 8) for burst in range(-99, 99)}
    columns = take(rows=60, lead_in=40, delay=lambda n: (together - 1 - n % together) * 19.95 + jitter[n // together])
    assert set(np.diff(columns["observation.state"][:, 0])) == {1} and not columns["capture.g1_debug.stale"].any()


def test_every_toggle_acts_once_even_straight_after_another_and_abort_wins():
    receiver = Receiver(profile(), pytest.fail)
    quiet, collect, both = manager_state(0), manager_state(0, collect=True), manager_state(0, True, True)
    for now, message in enumerate([quiet, quiet, collect, collect, quiet, quiet, both, quiet, collect, quiet]):
        receiver.receive("manager_state", [message], START + now)
    receiver.receive("pose", [pose()], START + 20)
    assert receiver.pressed == ["start_or_save", "start_or_save", "discard", "start_or_save"]


ANY_ARRAY = st.builds(np.full, st.sampled_from([0, 1, 3, 4, 7, 12, 29, 64, (5, 4), (2, 0)]), st.floats())
READ = "body_q base_quat delta_heading token_state body_quat_w frame_index joint_pos mode vr_orientation speed"


@given(st.dictionaries(st.sampled_from(READ.split()), ANY_ARRAY | st.floats() | st.text(), min_size=6), st.data())
def test_no_message_makes_the_hook_fail(fields, data):
    mode = data.draw(st.sampled_from([1, 5, np.nan, 1e30]))
    samples = dict.fromkeys(profile().hook.sources, Sample(fields | {"stream_mode": mode}, 0, False))
    with np.errstate(over="ignore"):
        assert len(HookRunner(profile(), None)(samples)) == len(sonic.COLUMNS) - 2


SHAPES = st.lists(st.integers(0, 4), min_size=1, max_size=3)


@given(st.lists(st.tuples(st.sampled_from(list(sonic.TYPES)), SHAPES), max_size=8), st.sampled_from(["le", "be"]))
def test_packed_arrays_come_back_as_sent(layout, endian):
    sent = {f"field{n}": (kind, sonic.ramp(n, *shape)) for n, (kind, shape) in enumerate(layout)}
    found = unpack_packed(packed("", 3, sent, endian))
    assert found.keys() == {"v", *sent}
    for name, (kind, values) in sent.items():
        assert np.array_equal(found[name], values.astype(sonic.TYPES[kind]))


def test_a_header_may_fill_its_space():
    name = "n" * (1281 - packed("", 1, {"n": ("u8", 7)}).index(b"\0"))
    message = packed("", 1, {name: ("u8", 7)})
    assert b"\0" not in message and unpack_packed(message)[name] == 7


def test_damaged_packed_messages_are_read_or_refused_and_nothing_else():
    rng, outcomes = random.Random(0), set()
    words = [
        b"-1",
        b"0",
        b"1e9",
        b"99999999999999999999",
        b"null",
        b"true",
        b"[]",
        b"{}",
        b'"O"',
        b"[[1]]",
        b"[0,65536]",
    ]
    spots = [b"[1]", b"[3]", b'"f32"', b'"le"', b'"mode"', b"9", b'{"name":"mode","dtype":"i32","shape":[1]}']
    spots += [planner()[planner().index(b"[") : planner().index(b"}\0")]]
    whole = planner()
    for _ in range(3000):
        header, body = whole[7:1287].rstrip(b"\0"), whole[1287:]
        if rng.random() < 0.5:
            header = header.replace(rng.choice(spots), rng.choice(words), 1)
        message = bytearray(header.ljust(1280, b"\0") + body)
        for _ in range(rng.choice([0, 0, 1, 5])):
            message[rng.randrange(len(message))] = rng.randrange(256)
        try:
            fields = unpack_packed(bytes(message[: rng.choice([None, None, rng.randrange(len(message))])]))
            assert sum(array.nbytes for name, array in fields.items() if name != "v") <= len(body)
            outcomes.add("read")
        except MalformedError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


def test_an_empty_array_whose_other_sides_overflow_is_refused():
    header = b'{"fields":[{"name":"a","dtype":"f64","shape":[0,65536,65536,65536,65536,65536]}]}'
    with pytest.raises(MalformedError):
        unpack_packed(header.ljust(1280, b"\0"))
