"""A kill or a power cut before each file operation of a commit, and of the recovery from it."""

import random

import numpy as np
import pytest

from recorder import DatasetWriter
from recorder.writers.workspace.plan import Plan
from recorder.writers.workspace.workspace import Workspace
from tests.support.crashes import essence, image_of, restore, watched
from tests.support.damage import stored
from tests.support.journals import batches, build, write_journal
from tests.support.pictures import SIZE, numbered

ROWS = 3
FEATURES = {
    "observation.images.front": {"dtype": "video", "shape": (SIZE[1], SIZE[0], 3)},
    "observation.state": {"dtype": "float32", "shape": (2,)},
}


@pytest.fixture
def root(root):
    root.mkdir()
    return root


def recoveries(root, images, recover, again):
    """Each different outcome, with `root` holding it. Where `again(image)`, the recovery crashes at each step too."""
    waiting, tried, outcomes = list(images), set(), set()
    while waiting:
        image = waiting.pop()
        if (key := essence(image)) in tried:
            continue
        tried.add(key)
        restore(image, root)
        if again(image):
            with watched(root) as disk:
                recover()
            waiting += disk.images
        else:
            recover()
        if (outcome := essence(image_of(root))) not in outcomes:
            outcomes.add(outcome)
            assert not (root / ".recorder").exists()
            yield


def reasons_of_whole_takes(root):
    takes = stored(root)
    for _, episode in takes.values():
        assert list(episode.shown()) == list(episode["observation.state"][:, 0]) == list(range(ROWS))
    return [record.get("reason") for record, _ in takes.values()]


@pytest.mark.timeout(1800)
@pytest.mark.slow
@pytest.mark.parametrize(
    "depth", ["one recovery", "some recoveries", pytest.param("every recovery", marks=pytest.mark.exhaustive)]
)
@pytest.mark.parametrize("takes", [[None], [None, None], ["operator"]], ids=["first", "second", "discard"])
def test_a_journaled_take_is_stored_once(root, version, takes, depth):
    raw = "signals" if depth == "one recovery" else "none"  # each folder multiplies the states of repeated crashes
    for number, reason in enumerate(takes):
        build(root)
        write_journal(root, f"t{number}", batches(f"t{number}", ROWS, reason, version, raw=raw))
    before = {name: content for name, content in image_of(root).items() if name.startswith(("data", "videos"))}
    with watched(root) as disk:
        build(root)
    assert all(image.items() >= before.items() for image in disk.images)
    planned = [image for image in disk.images if ".recorder/plan.json" in image]
    assert len(set(map(essence, planned))) > 15

    some = set(map(essence, random.Random(0).sample(planned, 4)))

    def again(image):
        if depth == "some recoveries":
            return essence(image) in some
        return depth == "every recovery" or essence(image) == essence(planned[0])

    recovered = recoveries(root, disk.images, lambda: build(root), again)
    outcomes = [(reasons_of_whole_takes(root), len(list(root.glob("**/raw/*.mcap")))) for _ in recovered]
    assert outcomes and all(outcome == (takes, len(takes) * (raw != "none")) for outcome in outcomes)


@pytest.mark.slow
@pytest.mark.parametrize(
    "takes",
    [pytest.param([None], marks=pytest.mark.heavy), [None, None], pytest.param(["operator"], marks=pytest.mark.heavy)],
    ids=["first", "second", "discard"],
)
def test_the_python_writer_stores_all_of_a_save_or_none(root, version, takes, monkeypatch):
    # On a slow machine, the periodic sync would store the open take, which this test does not cover.
    monkeypatch.setattr("recorder.writers.python_api.frame_journal._SYNC_EVERY_S", 600)

    def open_writer():
        return DatasetWriter.create(root, 30, FEATURES, "stack", format=version)

    def save(writer, reason):
        for row in range(ROWS):
            writer.add_frame({"observation.images.front": numbered(row), "observation.state": np.float32([row, 0])})
        (writer.save_episode_as_discarded(reason) if reason else writer.save_episode()).result()

    with open_writer() as writer:
        for reason in takes[:-1]:
            save(writer, reason)
    with watched(root) as disk, open_writer() as writer:
        save(writer, takes[-1])
        when_done = disk.synced_image()
    outcomes = recoveries(root, disk.images, lambda: open_writer().close(), lambda _: False)
    assert {tuple(reasons_of_whole_takes(root)) for _ in outcomes} == {tuple(takes[:-1]), tuple(takes)}
    restore(when_done, root)
    assert reasons_of_whole_takes(root) == takes  # with no recovery at all


def test_a_file_that_a_plan_deletes_and_then_replaces_survives_a_replay(root):
    write_journal(root, "ta", batches("ta", ROWS))
    build(root)
    (note := root / "note").write_bytes(b"old")
    with watched(root) as disk:
        plan = Plan(Workspace(root))
        plan.delete(note)
        plan.write(note, b"new")
        plan.commit()
    outcomes = recoveries(root, disk.images, lambda: build(root), lambda _: False)
    assert {note.read_bytes() for _ in outcomes} == {b"old", b"new"}


def test_a_take_that_a_replayed_plan_stores_is_reported(root):
    write_journal(root, "ta", batches("ta", ROWS))
    with watched(root) as disk:
        build(root)
    restore(next(image for image in disk.images if ".recorder/plan.json" in image), root)
    assert [report["take"] for report in build(root) if report["event"] == "committed"] == ["ta"]
