"""A push does not undo another station's takes, labels or verdicts."""

import json
import shutil

import pytest

from recorder import Dataset
from tests.support import other_tool, writing
from tests.support.editing import command as editing_command
from tests.support.editing import shared_files
from tests.support.pushing import ID, INFO, contents, discard, fails, published, succeeds
from tests.support.takes import label, wait_in_the_review_page


def second_station(data, tmp_path, ours=True):
    """Takes of the same length, and a ledger only if we recorded them."""
    writing.write(other := tmp_path / "station", *(range(start, start + 3) for start in (100, 110, 120, 130)))
    for folder in () if ours else (data, other):
        shutil.rmtree(folder / "meta/recorder")
    return other


@pytest.mark.parametrize("ours", [True, False])
def test_a_second_station_does_not_replace_the_firsts_takes(hub, data, tmp_path, ours):
    other = second_station(data, tmp_path, ours)
    succeeds(hub, "push", data, ID)
    assert "4 episodes that" in fails(hub, "push", other, ID, "--yes") and published(hub, "main") == contents(data)
    succeeds(hub, "pull", ID, tmp_path / "pulled")
    succeeds(hub, "merge", tmp_path / "pulled", other, "--output", both := tmp_path / "both")
    succeeds(hub, "push", both, ID)
    assert json.loads(published(hub)[INFO])["total_episodes"] == 8
    assert "--replace" in fails(hub, "push", data, ID)
    succeeds(hub, "push", data, ID, "--replace")
    assert published(hub) == contents(data)


def test_a_ledger_that_another_tools_upload_left_behind_proves_nothing(hub, data, tmp_path):
    succeeds(hub, "push", data, ID)
    other_tool.change_one(theirs := shutil.copytree(data, tmp_path / "theirs"), 1, lambda e: e.showing([70, 71, 72]))
    hub.repos[ID].commit(contents(theirs))
    assert "1 episode that" in fails(hub, "push", data, ID)


@pytest.mark.slow
@pytest.mark.parametrize("ours", [True, False])
def test_takes_that_were_held_here_may_be_removed(hub, data, tmp_path, ours):
    second_station(data, tmp_path, ours)
    succeeds(hub, "push", data, ID)
    discard(data, 0)
    other_tool.change(data, lambda episodes: [episodes[1].only([0, 2]), episodes[2]])
    succeeds(hub, "push", data, ID)
    succeeds(hub, "pull", ID, tmp_path / "pulled")
    assert [episode.id for episode in Dataset(tmp_path / "pulled")] == [episode.id for episode in Dataset(data)]


def ids_in(folder):
    return [episode.id for episode in Dataset(folder)]


NEWER = {
    "note": lambda folder: label(folder, 1, note="newer"),
    "outcome": lambda folder: label(folder, 1, success=False),
    "task": lambda folder: editing_command("relabel", folder, 1, "--task", "newer"),
    "discard": lambda folder: discard(folder, 1),
    "waiting discard": lambda folder: wait_in_the_review_page(folder, ids_in(folder)[1], "operator"),
}


@pytest.mark.parametrize("change", NEWER)
def test_a_stale_copy_does_not_undo_newer_labels_or_verdicts(hub, data, tmp_path, change):
    def facts(folder):
        return [(episode.id, episode.labels, episode.tasks) for episode in Dataset(folder).kept]

    stale = shutil.copytree(data, tmp_path / "stale")
    succeeds(hub, "push", data, ID)
    NEWER[change](data)
    succeeds(hub, "push", data, ID)
    head = hub.repos[ID].head
    assert f"newer labels or verdicts of 1 episode, such as {ids_in(stale)[1]}" in fails(hub, "push", stale, ID)
    assert hub.repos[ID].head == head

    succeeds(hub, "pull", ID, tmp_path / "pulled")
    succeeds(hub, "merge", stale, tmp_path / "pulled", "--output", both := tmp_path / "both")
    assert facts(both) == facts(data) != facts(stale)
    succeeds(hub, "push", both, ID)
    assert "would undo" in fails(hub, "push", stale, ID)
    succeeds(hub, "push", stale, ID, "--replace")
    assert published(hub) == contents(stale)


def test_a_later_restore_may_be_pushed_and_the_older_discard_may_not(hub, data, tmp_path):
    name = ids_in(data)[1]
    discard(data, 1)
    succeeds(hub, "push", data, ID)
    stale = shutil.copytree(data, tmp_path / "stale")
    editing_command("restore", data, name)
    succeeds(hub, "push", data, ID)
    assert json.loads(published(hub)[INFO])["total_episodes"] == 4
    assert "would undo" in fails(hub, "push", stale, ID)


def test_an_export_may_remove_the_take_that_its_source_discarded(hub, data, tmp_path):
    succeeds(hub, "push", data, ID)
    discard(data, 1)
    succeeds(hub, "export", data, "--output", out := tmp_path / "out")
    succeeds(hub, "push", out, ID)
    (out / "meta/recorder/history.jsonl").unlink()  # it names local paths, and is not pushed
    assert published(hub) == contents(out)


@pytest.mark.parametrize("ours", [True, False])
def test_a_replay_of_the_same_rows_in_another_scene_was_never_held(hub, data, tmp_path, ours):
    replay = other_tool.foreign_copy(data, tmp_path / "replay")
    video = other_tool.load(data)[1].showing([70, 71, 72]).video
    other_tool.files_of(replay, 1)[1].write_bytes(video)
    if not ours:
        shutil.rmtree(data / "meta/recorder")
    succeeds(hub, "push", replay, ID)
    refusal = fails(hub, "push", data, ID)
    assert "1 episode that" in refusal and "never held, such as its episode 1" in refusal
    assert published(hub) == contents(replay)
    succeeds(hub, "push", data, ID, "--replace")
    assert published(hub) == contents(data)


@pytest.mark.slow
def test_a_replay_in_a_shared_video_is_told_by_its_images(hub, root, tmp_path):
    ours, replay = (shared_files(folder, "libx264") for folder in (root, tmp_path / "replay"))
    images = [writing.frame(100 + number)[writing.CAMERA] for number in range(24)]
    next(replay.rglob("*.mp4")).write_bytes(other_tool.encoded(images))
    succeeds(hub, "push", replay, ID)
    assert "3 episodes that" in fails(hub, "push", ours, ID) and published(hub) == contents(replay)
    succeeds(hub, "push", ours, ID, "--replace")
    editing_command("export", ours, "--output", out := tmp_path / "out", "--episodes", "2,1,0")
    succeeds(hub, "push", out, ID)


@pytest.mark.slow
def test_a_replay_that_we_recorded_was_never_held(hub, data, tmp_path):
    with writing.create(replay := tmp_path / "replay") as writer:
        writing.add(writer, range(10, 13), **{writing.CAMERA: writing.frame(70)[writing.CAMERA]})
        writer.save_episode()
    succeeds(hub, "push", replay, ID)
    assert "1 episode that" in fails(hub, "push", data, ID)
    discard(data, 1)
    assert "1 episode that" in fails(hub, "push", data, ID)
