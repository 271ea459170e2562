"""Someone renames, deletes or replaces the dataset during a run. Takes are stored where they can be."""

import shutil
import time

import pytest

from tests.support.command import Recording, until
from tests.support.damage import assert_whole, begin, injected, reasons, saved_take, stored
from tests.support.reading import fingerprint
from tests.support.writing import write

pytestmark = pytest.mark.slow


def two_takes(robot, root, tmp_path, midway):
    """`midway` happens during the second. Returns both ids, the exit status and all that was said."""
    with Recording(root, robot.write_patient_profile(tmp_path)) as recording:
        recording.next("ready")
        first = saved_take(robot, recording)
        recording.next("committed")
        second = begin(robot, recording)
        until(lambda: list(root.glob(".recorder/stage/*/*")), "the builder to begin")
        midway()
        time.sleep(0.5)
        robot.press("c")
        recording.next("stopped", take=second)
        return first, second, recording.stop(), str(recording.all("warning", "error"))


@pytest.mark.parametrize("replaced", [False, True])
def test_takes_follow_a_renamed_dataset(robot, root, tmp_path, replaced):
    write(other := tmp_path / "other", [1])
    before, moved = fingerprint(other), tmp_path / "moved"

    def move():
        root.rename(moved)
        if replaced:
            other.rename(root)

    first, second, status, said = two_takes(robot, root, tmp_path, move)
    assert status == 0 and f"follow it to {moved}" in said
    assert reasons(moved) == {first: None, second: None} and not (moved / ".recorder").exists()
    assert_whole(stored(moved)[second][1])
    assert fingerprint(root) == before if replaced else not root.exists()


@pytest.mark.parametrize("put_back", [False, True])
def test_the_open_take_of_a_deleted_dataset_is_stored_beside_it(robot, root, tmp_path, put_back):
    def delete():
        shutil.copytree(root, copy := tmp_path / "copy")
        shutil.rmtree(root)
        if put_back:
            copy.rename(root)

    first, second, status, said = two_takes(robot, root, tmp_path, delete)
    [rescued] = tmp_path.glob("*.rescued-*")
    assert status == 1 and str(rescued) in said and f"1 ({first})" in said
    assert reasons(rescued) == {second: None}
    assert_whole(stored(rescued)[second][1])
    assert reasons(root) == {first: None} if put_back else not root.exists()


def test_the_status_is_1_when_a_committed_take_has_lost_its_video(robot, root, tmp_path):
    first, _, status, said = two_takes(robot, root, tmp_path, lambda: shutil.rmtree(root / "videos"))
    assert status == 1 and f"1 ({first})" in said


def test_the_status_is_1_when_a_journal_is_deleted_before_it_is_built(robot, root, tmp_path):
    blind = """
        from recorder.writers.workspace.workspace import Workspace
        Workspace.journal_files = lambda _: []
    """
    with Recording(root, robot.write_profile(tmp_path), env=injected(tmp_path, builder=blind)) as recording:
        recording.next("ready")
        take = saved_take(robot, recording)
        shutil.rmtree(root / ".recorder/journal")
        assert recording.stop() == 1
        recording.next("error", f"1 ({take})")
