"""`recorder reshape`, and what must still work afterwards: recording, rebuilding and restoring."""

import numpy as np
import pytest

from recorder import Dataset, RecorderError
from recorder.builder.rebuild.run import rebuild
from recorder.dataset.edit import editing
from recorder.dataset.read.folder import stamp
from tests.support import foreign
from tests.support.editing import SCORES, annotate, command, contents, record
from tests.support.reading import fingerprint
from tests.support.reshaping import STATE, complaints, slices
from tests.support.scripted import ScriptedRig, Sender, camera, changed, shown
from tests.support.writing import CAMERA

TOP = "observation.images.top"


def inodes(root):
    return sorted(path.stat().st_ino for path in root.rglob("*.mp4"))


def two_cameras(**changes):
    senders = {
        "front": camera(),
        "wrist": camera(edit=lambda t, fields: None if t > 3.1 and round(t * 30) % 3 else fields),
        "arm": Sender(100),
    }
    return ScriptedRig(senders, {"cameras.wrist.latency_s": 0.01, f"features.{STATE}.parts.arm.scale": 2} | changes)


@pytest.mark.slow
def test_both_folders_change_and_no_video_is_written(root, version):
    annotate(record(root, range(3), version))
    command("discard", root, 1)
    folders = root, root / "discarded"
    before, videos = [contents(folder) for folder in folders], inodes(root)
    facts, scores = (
        [(e.id, e.labels, e.reason, e.entry.extra) for e in Dataset(root).everything],
        (root / SCORES).read_bytes(),
    )

    said = command("reshape", root, "--rename", "front=top", "--rename", "half=elbow", "--rename-task", "task 1", "odd")

    assert said == "Reshaped 3 episodes.\n" and not (root / ".strays").exists()
    before[1][0] |= {"tasks": ["odd"], "task": ["odd"] * 4}
    for folder, old in zip(folders, before, strict=True):
        assert contents(folder) == [{TOP if key == CAMERA else key: value for key, value in e.items()} for e in old]
        assert Dataset(folder).features[STATE].names == ["tick", "elbow", "gripper"]
        assert not (folder / "videos" / CAMERA).exists() and not complaints(folder)
    assert [(e.id, e.labels, e.reason, e.entry.extra) for e in Dataset(root).everything] == facts
    assert inodes(root) == videos and (root / SCORES).read_bytes() == scores
    command("restore", root, 0)


@pytest.mark.slow
def test_a_task_gets_a_new_text_without_any_row_being_written(root, version):
    annotate(record(root, range(3), version))
    command("discard", root, 1)
    opened, before = Dataset(root), [contents(folder) for folder in (root, root / "discarded")]
    rows = {path: stamp(path) for path in root.glob("**/data/*/*")}
    swap = {"task 0": "task 1", "task 1": "task 0"}
    with editing(root) as editor:
        assert editor.reshape(rename_task=swap) == 3
    for folder, old in zip((root, root / "discarded"), before, strict=True):
        renamed = [e | {key: [swap.get(text, text) for text in e[key]] for key in ("tasks", "task")} for e in old]
        assert contents(folder) == renamed != old and not complaints(folder)
    assert len(rows) == 3 and all(stamp(path) == old for path, old in rows.items())
    assert all("task" in e.record.edited for e in Dataset(root).everything if e.task in swap)
    with pytest.raises(RecorderError, match="renamed while it was being read"):
        _ = opened.tasks
    command("restore", root, 0)
    command("reshape", root, "--rename-task", "task 0", "task 1")
    assert "task 0" not in Dataset(root).tasks.values() and not complaints(root)


def test_what_is_dropped_waits_in_strays(root):
    record(root, range(2))
    old = {digest for name, digest in fingerprint(root).items() if name.startswith(("data/", "videos/")) and digest}
    with editing(root) as editor:
        assert editor.reshape(drop=["front", "half"]) == 2
        assert editor.dataset.cameras == [] and editor.dataset[0][STATE].shape == (3, 2)
    assert old < set(fingerprint(root / ".strays").values()) and not complaints(root)


def test_a_mistake_changes_nothing(root):
    before = fingerprint(record(root, range(2)))
    with pytest.raises(RecorderError, match="cannot hold 400"):
        command("reshape", root, "--rename", "front=top", "--dtype", f"{STATE}=uint8")
    assert fingerprint(root) == before


def test_videos_of_an_undeclared_camera_are_not_overwritten(root):
    record(root, [0])
    (orphan := root / "videos" / TOP / "chunk-000/file-000.mp4").parent.mkdir(parents=True)
    orphan.write_bytes(b"a take")
    command("reshape", root, "--rename", "front=top")
    assert [path.read_bytes() for path in (root / ".strays").rglob("*.mp4.*")] == [b"a take"]


@pytest.mark.parametrize("name", ["g1_real_v30", "gr1_sim_v20"])
def test_other_tools_datasets_keep_their_format_and_videos(real_data, root, name):
    old = Dataset(real_data / name)
    videos, key = inodes(foreign.writable_copy(old.root, root)), old.stored_cameras[0]
    command("reshape", root, "--rename", f"{key}={TOP}", "--choose", "action=0-6")
    new = Dataset(root)
    assert new.info.codebase_version == old.info.codebase_version and inodes(root) == videos
    assert np.array_equal(new[-1]["action"], old[-1]["action"][:, :7])
    assert np.array_equal(new[-1].frame(TOP, 5), old[-1].frame(key, 5))


def test_the_ledger_follows_and_recording_resumes(root):
    before = two_cameras().record(root, 1)
    command("reshape", root, "--rename", "wrist=hand", "--drop", "front", "--rename", "arm=limb")
    (episode,), hand = Dataset(root), "observation.images.hand"
    after = episode.record
    assert [key for key in episode.dataset.features if "stale" in key] == ["capture.hand.stale", "capture.arm.stale"]
    assert after.health["hand"] == before.health["wrist"] and after.latencies_s == {"hand": 0.01}
    assert after.measures.cameras == {hand: before.measures.cameras["observation.images.wrist"]}
    assert after.measures.groups == {"state.limb": before.measures.groups["state.arm"]}
    assert after.problems == [problem.replace("wrist", "hand") for problem in before.problems] != []
    assert after.pixels.keys() == after.checksums.keys() == after.content.videos.keys() == {hand}
    assert slices(root) == {"limb": (0, 2)} and episode.raw

    part = {"source": "arm", "field": "q", "size": 2, "scale": 2}
    rig = ScriptedRig({"hand": camera(), "arm": Sender(100)}, {f"features.{STATE}.parts": {"limb": part}})
    assert after.scaling == rig.profile.scaling()
    rig.record(root, 1)
    assert len(Dataset(root)) == 2 and not [each for each in complaints(root) if "hand" not in each]


@pytest.mark.slow
def test_a_rebuild_finds_each_cameras_own_video_or_refuses(root, tmp_path):
    rig = two_cameras()
    rig.record(root, 1)
    old = Dataset(root)[0]
    front, wrist, state = shown(old), shown(old, "wrist"), old[STATE]
    command("reshape", root, "--rename", "front=wrist", "--rename", "wrist=front", "--choose", f"{STATE}=1")
    assert "was reshaped" in command("profiles", root)
    assert rebuild(Dataset(root), rig.profile, tmp_path / "again").videos_encoded == 0
    again = Dataset(tmp_path / "again")[0]
    assert (shown(again), shown(again, "wrist")) == (front, wrist) and np.array_equal(again[STATE], state)

    command("reshape", root, "--drop", "front")  # which was recorded as the wrist
    with pytest.raises(RecorderError, match="wrist was dropped"):
        rebuild(Dataset(root), rig.profile, tmp_path / "both")
    rebuild(
        Dataset(root), changed(rig.profile, {"cameras.wrist": None, "sources.wrist_source": None}), tmp_path / "one"
    )
    assert shown(Dataset(tmp_path / "one")[0]) == front


def test_a_window_keeps_its_samples_times(root):
    part = {"source": "arm", "field": "q", "names": ["up", "down"], "window": 4}
    ScriptedRig(changes={"features.observation.force": {"parts": {"pad": part}}}).record(root, 0.5)
    times, values = Dataset(root)[0].samples("observation.force")
    command("reshape", root, "--rename", "observation.force=observation.touch", "--drop", "up")
    after = Dataset(root)[0].samples("observation.touch")
    assert np.array_equal(after[0], times) and np.array_equal(after[1], values[:, 1:]) and not complaints(root)
    command("reshape", root, "--drop", "observation.touch")
    assert not [key for key in Dataset(root).features if "touch" in key] and not complaints(root)


def test_a_dataset_whose_takes_are_all_discarded_is_reshaped(root):
    command("discard", record(root, [0]), 0)
    command("reshape", root, "--rename", "front=top", "--choose", "action=1,0")
    command("restore", root, 0)
    assert Dataset(root).cameras == [TOP] and not complaints(root)
