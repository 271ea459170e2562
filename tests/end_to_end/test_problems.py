"""Values that cannot be stored as sent become a take's problems, which show wherever its warnings do."""

import json
import shutil

import numpy as np
import pytest

from recorder import Dataset
from recorder.annotate.motion.scorer import automatic_labels
from recorder.dataset.export.duplicates import merge_duplicates
from recorder.meta.format.depth import DEFAULT_SCALE, DepthScale
from recorder.meta.profile.controls import Action
from recorder.teleop.lines import event_text
from recorder.writers.workspace.workspace import Workspace
from tests.support.command import run, until
from tests.support.depth import FEATURES, KEY, SHAPE
from tests.support.journals import build
from tests.support.review import fetch, reviewing
from tests.support.virtual_rig import VirtualRig
from tests.support.writing import create

CLIPPED = "range is clipped to 0 to 10 m in 25% of its pixels"
ROUNDED = "action has numbers too large for float32 to hold exactly, which were rounded"


def add(writer, farthest=10_000, action=0, rows=3):
    depths = np.full(SHAPE, 900, np.uint16)
    depths[: SHAPE[0] // 4] = farthest
    for _ in range(rows):
        writer.add_frame({KEY: depths, "action": action})


def problems(root):
    return [episode.record.problems for episode in Dataset(root).everything]


@pytest.mark.parametrize(
    ("scale", "depths", "unit_m", "count"),
    [
        (DEFAULT_SCALE, np.array([0, 1, 10_000, 10_001, 65_535], np.uint16), 0.001, 2),
        (DEFAULT_SCALE, np.array([np.nan, 0, 10, 10.1, np.inf, -1], np.float32), 1, 3),
        (DepthScale(), np.array([0, 9, 10], np.uint16), 0.001, 1),
        (DepthScale(depth_min=0.3, depth_max=0.7), np.array([0, 2999, 3000, 7000], np.uint16), 0.0001, 2),
        (DepthScale(depth_min=0.3), np.array([np.nan, 0.3], np.float32), 1, 1),
    ],
)
def test_only_depths_outside_the_range_count_as_clipped(scale, depths, unit_m, count):
    assert scale.count_clipped(depths, unit_m) == count


def test_the_writer_announces_each_change_and_nothing_else(root, caplog):
    with create(root, FEATURES) as writer:
        for farthest, action in ((25_000, 0.1), (10_000, 2**24 + 1), (0, 1.8e9 + 1.5), (0, 2**30), (0, np.inf)):
            add(writer, farthest, action)
            writer.save_episode()
    assert problems(root) == [[CLIPPED], [ROUNDED], [ROUNDED], [], []]
    assert f"Episode 0: {CLIPPED}." in caplog.text and f"Episode 2: {ROUNDED}." in caplog.text


def test_clipping_is_still_known_after_a_crash(root, tmp_path):
    with create(root, FEATURES) as writer:
        add(writer, 25_000, rows=70)  # so many that the first are left only as encoded frames
        shutil.copytree(Workspace(root).journals, Workspace(tmp_path / "left").journals)
    build(tmp_path / "left")
    assert problems(tmp_path / "left") == [[CLIPPED]]


@pytest.mark.slow
def test_the_operator_is_told_of_kept_takes_at_once_and_at_the_end(root):
    rig = VirtualRig()
    send = rig._send
    rig._send = lambda source, **fields: send(source, **fields | {"target": [2**24 + 1, 0]})

    def script():
        for keys in ([Action.START_OR_SAVE], [Action.DISCARD], [Action.DISCARD, Action.UNDO]):
            for key in (Action.START_OR_SAVE, *keys):
                rig.press(key)
                yield 0.3

    assert rig.record(root, script()) == 0
    first, _, last = (event.take for event in rig.named("started"))
    told = [(event.take, event.message) for event in rig.named("warning") if ROUNDED in event.message]
    assert told == [(first, f"Episode 0: {ROUNDED}."), (last, f"Episode 1: {ROUNDED}.")]
    [summary] = rig.named("finished")
    assert summary.take_problems == {first: [ROUNDED], last: [ROUNDED]}
    assert f"Problems in 2 kept takes: {ROUNDED} (2 takes)." in event_text(summary)


@pytest.mark.slow
def test_a_problem_outlasts_edits_and_shows_in_every_report(root, tmp_path):
    with create(root, FEATURES) as writer:
        add(writer, 25_000)
        take = writer.save_episode().result().take
    out = tmp_path / "out"
    for command in (
        ("discard", take),
        ("restore", take),
        ("relabel", take, "--task", "x"),
        ("export", "--output", out),
    ):
        assert run(command[0], root, *command[1:]).returncode == 0
    assert json.loads(run("info", out, "--json").stdout)["warnings"] == {CLIPPED: 1}
    assert CLIPPED in [finding["message"] for finding in json.loads(run("check", out, "--json").stdout)["findings"]]
    with reviewing(out) as link:
        until(lambda: fetch(link, "/api/state").json["final"])
        assert CLIPPED in fetch(link, "/api/episodes").json["rows"][0]["warnings"]
    episode, copy = Dataset(out)[0], Dataset(root)[0]
    labels = automatic_labels(episode, {"subtasks": [], "idle": [], "flaws": {}})
    assert (labels.quality, labels.reasons) == (0.8, [CLIPPED])
    copy.record.problems = []
    assert merge_duplicates([copy, episode]).record.problems == [CLIPPED]
