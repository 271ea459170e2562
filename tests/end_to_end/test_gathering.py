"""Three recorders run while their folders are gathered again and again."""

import subprocess
from contextlib import ExitStack

import pytest

from recorder import Dataset, RecorderError
from tests.support.command import RECORDER, Recording, until
from tests.support.editing import command
from tests.support.reading import read_episodes
from tests.support.robot import Robot, assert_paired


@pytest.mark.slow
def test_each_take_of_three_stations_is_gathered_once(root, tmp_path):
    folders, committed = [tmp_path / name / "takes" for name in "abc"], {}
    gathering = ["merge", *folders, "--into", root]
    with ExitStack() as running:
        stations = []
        for folder in folders:
            folder.parent.mkdir()
            robot = running.enter_context(Robot())
            recording = Recording(folder, robot.write_patient_profile(folder.parent), "--operator", folder.parent.name)
            stations.append((robot, running.enter_context(recording)))
        for _, recording in stations:
            recording.next("ready")

        def record(endings, meanwhile):
            for robot, recording in stations:
                robot.press("c")
                recording.next("started")
            meanwhile()
            began = [robot.tick() for robot, _ in stations]
            for (robot, _), ending, tick in zip(stations, endings, began, strict=True):
                until(lambda robot=robot, tick=tick: robot.tick() > tick + 30)
                robot.press(ending)
            command(*gathering)  # while the stations commit
            committed.update({(event := r.next("committed"))["take"]: event["reason"] for _, r in stations})

        def killed():
            with subprocess.Popen([RECORDER, *map(str, gathering)], stderr=subprocess.DEVNULL) as process:
                until(lambda: any(root.glob(".recorder/stage/*/*")) or process.poll() is not None)
                process.kill()

        record("ssc", lambda: command(*gathering))
        record("fsx", lambda: command(*gathering))
        stations[0][0].take(0.3, "s")
        committed[stations[0][1].next("committed")["take"]] = None
        record("csf", killed)
        assert [recording.stop() for _, recording in stations] == [0, 0, 0]
    command("discard", folders[1], first := Dataset(folders[1])[0].id)
    command(*gathering)
    assert len(committed) == 10 and "Added 0" in command(*gathering)
    assert sorted((e.id, e.reason) for e in Dataset(root).everything) == sorted(
        (committed | {first: "operator"}).items()
    )
    assert all(episode.raw for episode in Dataset(root).everything)
    for episode in read_episodes(root):
        assert_paired(episode, late=set().union(*(robot.late for robot, _ in stations)))
    assert "71%  (5 of 7" in command("info", root) and "71%  (5 of 7" in command("info", *folders, root)
    command("check", root)
    command("merge", folders[0], "--into", first_only := tmp_path / "first")
    command("export", folders[1], "--plain", "--output", plain := tmp_path / "plain")
    with pytest.raises(RecorderError, match=r"has capture\..*, which not every source has"):
        command("merge", plain, "--into", first_only)
