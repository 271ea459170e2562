"""What is said about a take: by the pure functions, and by a running recorder."""

import json
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from recorder import DatasetWriter
from recorder.dataset.check.remedies import Remedy
from recorder.dataset.check.run import check
from recorder.dataset.quality.groups import groups_of
from recorder.dataset.quality.measure import measure
from recorder.dataset.quality.rules import judge
from recorder.dataset.read.dataset import Dataset
from recorder.media.thumbnails import thumbnail
from recorder.meta.format.schema import Feature
from recorder.meta.ledger.measures import Measures
from recorder.meta.ledger.records import LEDGER
from recorder.web.review.dataset_cache import DatasetCache
from recorder.web.review.quality import QualityScanner
from tests.support.command import Recording, until
from tests.support.pictures import jpeg, numbered
from tests.support.reading import ledger

GROUPS = groups_of({"action": Feature(dtype="float32", shape=(2,), names=["left_elbow", "right_elbow"])}, None)


def take(left=1.0, rows=150, spoil=lambda action: None, picture=numbered):
    noise = np.random.default_rng(rows).normal(0, 0.001, (rows, 2))
    action = np.sin(np.linspace(0, 5, rows))[:, None] * [left, 1] + noise
    spoil(action)
    pictures = {row: thumbnail(picture(row)) for row in range(0, rows, 15)}
    return measure("task", rows / 30, {"action": action}, GROUPS, {"observation.images.cam_wrist": pictures})


def put(place, value):
    return lambda action: action.__setitem__(place, value)


def flat(level):
    return np.full((48, 64, 3), level, np.uint8)


@pytest.mark.parametrize(
    ("changes", "said", "needs_peers"),
    [
        ({"left": 0}, "left arm never moved", True),
        ({"rows": 40}, "much shorter than usual", True),
        ({"rows": 600}, "much longer than usual", True),
        ({"spoil": put((70, 0), np.nan)}, "action has NaN", False),
        ({"spoil": put(..., 0)}, "action is all zero", False),
        ({"spoil": put(..., 0.5)}, "action never changed", False),
        ({"spoil": put((70, 1), 3)}, "right arm jumped", False),
        ({"picture": lambda row: flat(3)}, "wrist camera is black", False),
        ({"picture": lambda row: flat(255)}, "wrist camera is blown out", False),
        ({"picture": lambda row: numbered(7)}, "wrist camera is frozen", False),
        ({"picture": lambda row: numbered(min(row, 45))}, "wrist camera froze", False),
        ({"picture": lambda row: numbered(row) if row < 110 else flat(0)}, "wrist camera went black", False),
    ],
)
def test_each_fault_is_said_once(changes, said, needs_peers):
    assert judge(take(**changes), [take(rows=rows) for rows in (140, 150, 170)]) == [said]
    assert judge(take(**changes), []) == ([] if needs_peers else [said])


@pytest.mark.parametrize("peers", [0, 1, 5])
def test_an_unused_arm_and_a_switched_gripper_raise_no_alarm(peers):
    for spoil in (lambda action: None, put((..., 0), 0), put((..., 0), np.arange(150) // 50 % 2)):
        assert judge(take(left=0, spoil=spoil), [take(left=0, rows=140 + n) for n in range(peers)]) == []


@given(st.sampled_from([2 * np.pi, 360]), st.floats(-0.3, 0.3))
def test_an_angle_that_wraps_does_not_jump(turn, offset):
    angle = (offset + 0.5 * np.sin(np.linspace(0, 5, 150))) * turn / (2 * np.pi)
    action = np.stack([angle % turn - turn / 2, angle], axis=1)
    measures = measure("task", 5, {"action": action}, GROUPS, {})
    assert judge(measures, []) == [] and len({motion.span for motion in measures.groups.values()}) == 1
    action[70:, 0] = (action[70:, 0] + 0.75 * turn) % turn - turn / 2
    assert judge(measure("task", 5, {"action": action}, GROUPS, {}), []) == ["left arm jumped"]


def test_catching_up_after_stale_rows_is_no_jump():
    def said(stale_rows):
        stale = np.isin(np.arange(150), stale_rows)
        return judge(measure("task", 5, {"action": action, "capture.arm.stale": stale}, GROUPS, {}), [])

    action = np.sin(np.linspace(0, 5, 150))[:, None] * [1, 1]
    action[80:105, 0] = action[79, 0]
    assert said(range(80, 105)) == [] and said([]) == said(range(10, 35)) == ["left arm jumped"]
    action[105, 1] = 3
    assert said(range(80, 105)) == ["right arm jumped"]


def test_real_takes_raise_no_alarm_until_a_hand_is_stilled(real_data):
    dataset = Dataset(real_data / "g1_real_v21")
    groups, (camera,) = groups_of(dataset.features, None), dataset.cameras
    takes = []
    for episode in dataset:
        pictures = {camera: {row: thumbnail(episode.frame(camera, row)) for row in range(0, len(episode), 30)}}
        takes.append(measure("", episode.seconds, episode.columns(), groups, pictures))
        assert judge(takes[-1], takes[:-1]) == []
    columns = {key: values.copy() for key, values in dataset[0].columns().items()}
    columns["observation.state"][:, 20:] = 0.3
    assert judge(measure("", 8, columns, groups, {}), takes) == ["right hand did not follow its commands"]
    columns["action"][:, 20:] = 0.3
    assert judge(measure("", 8, columns, groups, {}), takes) == ["right hand never moved"]


@given(st.sampled_from(["f2", "f8", "i8", "?"]).flatmap(lambda t: arrays(t, st.tuples(st.integers(1, 30), st.just(2)))))
def test_any_numbers_give_measures_that_the_ledger_can_hold(action):
    measures = measure("task", 1, {"action": action}, GROUPS, {"camera": {0: thumbnail(flat(90))}})
    assert Measures.model_validate_json(measures.model_dump_json()) == measures
    assert judge(measures, [measures] * 3) == [said for said in judge(measures, []) if "jumped" not in said]


@pytest.mark.slow
def test_the_recorder_judges_kept_takes_against_those_of_an_earlier_run(tmp_path, root, robot):
    profile = robot.write_profile(tmp_path)
    robot.arm.edit = lambda tick, message: message | {"hand": {"grip": tick}}
    with Recording(root, profile) as recording:
        recording.next("ready")
        robot.take(0.6)
        assert recording.next("committed")["verdict"] == "kept" and recording.stop() == 0
    robot.arm.edit, robot.encode = None, lambda number: jpeg(numbered(number) // 32)
    with Recording(root, profile) as recording:
        recording.next("ready")
        robot.take(0.6, "x")
        recording.next("committed")
        robot.take(0.6)
        kept = recording.next("committed")
        assert recording.stop() == 0
    said = [event for event in recording.events if "spoken" in event]
    assert {"front camera is black", "gripper never moved"} <= {event["spoken"] for event in said}
    assert all(e["take"] == kept["take"] and recording.events.index(e) > recording.events.index(kept) for e in said)
    assert ledger(root)[1]["warnings"] == [event["spoken"] for event in said]


def test_an_impact_that_a_release_called_a_jump_is_none(root):
    features = {key: {"dtype": "float32", "shape": (2,)} for key in ("action", "observation.wrench")}
    with DatasetWriter.create(root, fps=30, features=features, task="task") as writer:
        for glitch in (0, 3):
            for row in range(90):
                action = np.sin(row / 20 + np.arange(2)) + glitch * (row == 50)
                writer.add_frame({"action": action, "observation.wrench": np.full(2, 40.0 * (row == 30))})
            writer.save_episode()
    header, *lines = (root / LEDGER).read_text().splitlines()
    old = {"task": "task", "seconds": 3, "groups": {"state.wrench": {"column": "observation.wrench", "jump": 40}}}
    stored = {"measures": old, "warnings": ["wrench jumped", "much shorter than usual"]}
    (root / LEDGER).write_text("\n".join([header, *(json.dumps(json.loads(line) | stored) for line in lines), ""]))
    record = Dataset(root)[0].record
    assert record.warnings == ["much shorter than usual"] and judge(record.measures, []) == []
    assert judge(take(), [record.measures] * 2) == []
    cache = DatasetCache(root)
    with closing(QualityScanner(cache)) as scanner:
        scanner.request_scan()
        until(lambda: scanner.results.is_final(cache.current()))
    assert list(scanner.results.warnings.values()) == [[], ["action jumped"]]
    assert [(finding.episode, finding.message) for finding in check(root).findings] == [(1, "action jumped")]


@pytest.mark.parametrize(
    ("held", "jumps", "remedy"), [(0, 1, Remedy.REVIEW), (1, 0, Remedy.LOOK), (4, 0, Remedy.CHECK_RIG)]
)
def test_only_a_spoilt_take_among_good_ones_gets_advice_to_discard_it(root, held, jumps, remedy):
    features = {key: {"dtype": "float32", "shape": (2,)} for key in ("observation.state", "action")}
    with DatasetWriter.create(root, fps=30, features=features, task="task") as writer:
        for number in range(4):
            for row in range(120):
                read = row // 20 * 20 if number < held else row
                state, action = (np.sin(each / 30 + number + np.arange(2)) for each in (read, row))
                writer.add_frame({"observation.state": state + (number < jumps and row == 60), "action": action})
            writer.save_episode()
    assert [finding.kind for finding in check(root).findings] == [remedy] * (held + jumps)


@pytest.mark.parametrize(("rows", "deep"), [(10, False), (50, True)])
def test_check_finds_images_that_are_held_in_every_take(root, rows, deep):
    features = {"front": {"dtype": "video", "shape": numbered(0).shape}, "action": {"dtype": "float32", "shape": (1,)}}
    with DatasetWriter.create(root, fps=30, features=features, task="task") as writer:
        for row in range(200):
            writer.add_frame({"front": numbered(row // rows), "action": [np.sin(row / 40)]})
        writer.save_episode()
    (finding,) = check(root, deep=deep).findings
    assert finding.message.startswith("front camera holds its images" if deep else "front shows only about 3 new")
