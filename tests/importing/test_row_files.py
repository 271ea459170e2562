"""Files that are rows already give the same rows."""

import json
import os

import numpy as np
import pytest

from recorder import Dataset
from recorder.builder.rebuild.run import rebuild
from recorder.dataset.check.run import check
from recorder.importing.backlog import Backlog
from recorder.importing.pieces import TakeChoice
from recorder.importing.run import BacklogImport
from tests.support.command import run
from tests.support.pictures import has_true_colours
from tests.support.reading import fingerprint
from tests.support.row_files import ROWS, aloha, depths_mm, guessed, h5py, libero, robomimic, unitree, values
from tests.support.scripted import changed, shown


def imported(path, root, profile=None, task=None):
    backlog = Backlog([path], None, None, None)
    return BacklogImport(backlog, root, profile or guessed(path), TakeChoice(task=task), print).run(1, lambda *_: None)


def assert_rows(episode, camera, rows=ROWS, plus=0):
    assert shown(episode, camera) == [plus + row for row in range(rows)]
    assert all(map(has_true_colours, episode.frames(camera)))
    assert not any(episode[key].any() for key in episode.dataset.features if key.endswith(".stale"))


@pytest.mark.slow
def test_the_command_asks_for_alohas_rate_and_then_needs_nothing_else(tmp_path, root):
    (folder := tmp_path / "aloha").mkdir()
    aloha(folder / "episode_2.hdf5")
    before, command = fingerprint(folder), ["import", folder, "--output", root, "--task", "fold", "--workers", 1]
    assert "--rate HZ" in run(*command).stderr and not root.exists()
    assert run(*command, "--rate", 50).returncode == 0 and fingerprint(folder) == before
    aloha(folder / "episode_10.hdf5", rows=61, plus=200)
    assert "Imported 1 episode, 61 frames" in run(*command).stdout
    for episode, rows, plus in zip(Dataset(root), (ROWS, 61), (0, 200), strict=True):
        assert_rows(episode, "cam_high", rows, plus)
        assert_rows(episode, "cam_left_wrist", rows, plus + 100)
        assert np.array_equal(episode["observation.state"], values(14, rows, plus))
        assert np.array_equal(episode["action"], values(14, rows, plus + 1000))
    assert json.loads((root / "meta/modality.json").read_text())["action"]["right_gripper"]["start"] == 13
    assert check(root, deep=True).sound


@pytest.mark.parametrize(("fps", "rows"), [(1, 5), (3, 11), (7, 2), (28, 3), (30, 95), (120, 131), (1000, 40)])
def test_any_rate_and_length(tmp_path, root, fps, rows):
    imported(aloha(tmp_path / "a.hdf5", rows=rows, fps=fps), root, task="fold")
    episode = Dataset(root)[0]
    assert episode.dataset.fps == fps and np.array_equal(episode["action"], values(14, rows, 1000))
    assert_rows(episode, "cam_high", rows)
    assert not episode.record.problems


@pytest.mark.slow
def test_robomimic_and_a_rebuild_with_what_no_feature_used(tmp_path, root):
    profile = guessed(path := robomimic(tmp_path / "image.hdf5"))
    imported(path, root, profile)
    part = {"object": {"source": "robot", "field": "obs/object", "size": 10}}
    other = changed(profile, {"features.observation.object": {"parts": part}}).with_next_state_action()
    rebuild(Dataset(root), other, again := tmp_path / "again")
    for old, new, rows, plus in zip(Dataset(root), Dataset(again), (ROWS, 9), (0, 100), strict=True):
        assert np.array_equal(old["action"], values(7, rows, plus)) and old.tasks == ["Lift"]
        assert old["next.done"].ravel().tolist() == [False] * (rows - 1) + [True]
        assert np.allclose(np.squeeze(list(old.frames("agentview_depth"))), depths_mm(rows), rtol=0.005)
        assert old.raw.stat().st_size < 20_000  # it has no images
        assert_rows(old, "agentview_image", rows, plus)
        assert_rows(new, "agentview_image", rows, plus)
        assert np.array_equal(new["observation.object"], values(10, rows))
        assert np.array_equal(new["action"][:-1], old["observation.state"][1:])


@pytest.mark.slow
def test_libero_and_images_that_stay_in_raw(tmp_path, root):
    profile = guessed(path := libero(tmp_path / "demo.hdf5")).changed(raw="all")
    imported(path, root, profile)
    rebuild(Dataset(root), changed(profile, {"cameras.agentview_rgb.resize": [48, 32]}), again := tmp_path / "again")
    for episode in (Dataset(root)[0], Dataset(again)[0]):
        assert_rows(episode, "agentview_rgb")
        assert episode.tasks == ["open the drawer"]


def test_unitree(tmp_path, root):
    imported(unitree(tmp_path / "episode_0001", sound=True), root)
    episode = Dataset(root)[0]
    assert_rows(episode, "color_1", plus=100)
    assert np.array_equal(episode["observation.state"], values(28)) and episode.tasks == ["stack the cups"]
    assert episode["observation.audio"][:, -1, 0].tolist() == [100 * row + 99 for row in range(ROWS)]


@pytest.mark.slow
def test_a_file_with_no_action_gets_the_next_state(tmp_path, root):
    with h5py.File(path := aloha(tmp_path / "a.hdf5", fps=50), "a") as file:
        del file["action"], file["base_action"]
    done = run("import", path, "--output", root, "--task", "fold", "--action", "next-state", "--workers", 1)
    assert done.returncode == 0 and np.array_equal(Dataset(root)[0]["action"], values(14)[[*range(1, ROWS), -1]])


@pytest.mark.slow
def test_damaged_and_odd_files_do_not_stop_the_others(tmp_path, root):
    (folder := tmp_path / "aloha").mkdir()
    for number in (1, 2, 3):
        aloha(folder / f"good_{number}.hdf5", fps=50, plus=number)
    aloha(folder / "wide.hdf5", size=16, fps=50), aloha(folder / "slow.hdf5", fps=30), (folder / "empty.h5").touch()
    with h5py.File(cut := aloha(folder / "cut.hdf5", rows=60, fps=50)) as file:
        end = file["observations/images/cam_left_wrist"].id.get_chunk_info(30).byte_offset
    os.truncate(cut, end)
    summary = imported(folder, root, guessed(folder / "good_1.hdf5"), "fold")
    refused = {os.path.basename(name): why for name, why in summary.refused.items()}  # noqa: PTH119
    assert refused.keys() == {"wide.hdf5", "slow.hdf5", "empty.h5"}
    assert "16 values" in refused["wide.hdf5"] and "are 30, and 50" in refused["slow.hdf5"]
    (aside,) = (episode for episode in Dataset(root).everything if episode.reason)
    assert aside.reason == "damaged" and len(Dataset(root)) == 3 and shown(aside, "cam_high") == list(range(60))
    assert aside["capture.cam_left_wrist.stale"].ravel().tolist() == [0] * 30 + [1] * 30


def test_another_fps_takes_whole_rows_and_says_so(tmp_path, root):
    path = aloha(tmp_path / "a.hdf5", fps=50)
    assert "resampled" in imported(path, root, guessed(path).changed(fps=25), "fold").notes[0]
    episode = Dataset(root)[0]
    assert shown(episode, "cam_high") == episode["observation.state"][:, 0].tolist() == list(range(0, ROWS, 2))
