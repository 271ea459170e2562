"""What the operator hears about a take's first and last images, and about the rig."""

from contextlib import closing, contextmanager
from functools import cache

import pytest

from benchmarks.failures import FilmedTake, Room
from recorder import Dataset
from recorder.builder import quality
from recorder.meta.format.schema import Feature, Schema
from recorder.meta.ledger.records import Record, new_id
from recorder.writers.store import open_store
from recorder.writers.workspace.workspace import Workspace

ROOM, CAMERA, POSE = Room(500, ("above",)), "observation.images.above", "observation.pose"
FEATURES = {CAMERA: Feature(dtype="video", shape=(120, 160, 3)), POSE: Feature(dtype="float32", shape=(1,))}


@cache
def ends(number, failure=None):
    take = FilmedTake(ROOM, number, failure)
    return [take.image("above", row) for row in (0, len(take) - 1)]


@contextmanager
def run(root, version=None, from_files=False):
    """Yields a function that commits a take of two images, and returns the notices."""
    workspace = Workspace(root)

    def commit(images, task="task", pose=1.0, reason=None):
        template, record = store.adopt(Schema(fps=30, features=FEATURES, format=version)), Record(id=new_id())
        with closing(store.new_episode(template)) as episode:
            for image in images:
                episode.add({CAMERA: image, POSE: [pose]}, task)
            contents, record.reason = episode.finish(), reason
            if from_files:
                contents.ends = {}
            quality.assess(store, template, contents, record)
            store.commit(episode.plan, template, contents, record)
        return list(quality.notices(record))

    with workspace.claim(), open_store(workspace, print) as store:
        yield commit


@pytest.mark.slow
def test_a_resumed_run_names_the_camera_of_an_odd_end_start_or_view(root, version):
    with run(root, version) as commit:
        assert not any(commit(ends(number)) for number in range(14))
    with run(root, version, from_files=version == "v2.1") as commit:
        assert not commit(ends(40, "drop"), task="another task")
        assert not commit(ends(40, "drop"), reason="operator")
        (end,), (start,), (view,) = (commit(ends(40, failure)) for failure in ("drop", "hand", "moved camera"))
        assert not commit(ends(14))
    assert end.spoken.startswith("That take ended ") and end.spoken.endswith(", on the above camera")
    assert end.message.startswith("Episode 15: ended ") and (end.event, end.stream) == ("warning", "above")
    assert start.spoken == "That take started unlike the others, on the above camera"
    assert view.spoken.startswith("above camera was moved")
    assert not any(episode.record.warnings or episode.record.advice for episode in Dataset(root))


def test_nothing_is_said_before_a_task_has_enough_takes(root):
    with run(root) as commit:
        assert not any(commit(ends(number)) for number in range(5)) and not commit(ends(40, "moved camera"))


@pytest.mark.slow
@pytest.mark.parametrize("change", ["view", "end"])
def test_a_change_that_the_operator_keeps_becomes_the_usual(root, change):
    def changed(number):
        return [image[::-1].copy() for image in ends(number)] if change == "view" else ends(number, "missed grasp")

    with run(root) as commit:
        assert not any(commit(ends(number)) for number in range(14))
        said = [bool(commit(changed(number))) for number in range(40, 52)]
        assert said[0] and not any(said[3:])
        if change == "view":
            assert commit([image[::-1].copy() for image in ends(40, "reversed")])


def test_a_column_that_is_zero_from_the_first_take_is_said_once_in_each_run(root):
    for first in (0, 3):
        with run(root) as commit:
            (notice,), *later = (commit(ends(number), pose=0.0) for number in range(3))
        assert notice.message.startswith(f"Episode {first}: pose is all zero.") and not any(later)
