"""Real LeRobot reads, extends and merges what we write, and we carry on what it writes."""

import json
import shutil

import pytest

from tests.support import foreign
from tests.support.components import run_in
from tests.support.reading import fingerprint, ledger, read_episodes, read_json
from tests.support.robot import Robot
from tests.support.writing import CAMERA, FEATURES, TASK, add, create, write

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(600)]

LEROBOT = {"v3.0": "lerobot-0.7.1", "v2.1": "lerobot-0.3.3"}
THEIR_TASK = "their task"
OTHER_TASK = "积木を積む, s'il vous plaît"
RICH = FEATURES | {
    "done": {"dtype": "bool", "shape": (1,), "names": None},
    "reward": {"dtype": "float64", "shape": (1,), "names": None},
    "note": {"dtype": "string", "shape": (1,), "names": None},
    "grid": {"dtype": "float32", "shape": (2, 3), "names": None},
}
NO_CAMERA = {key: feature for key, feature in FEATURES.items() if key != CAMERA}
STILLS = FEATURES | {CAMERA: FEATURES[CAMERA] | {"dtype": "image"}}


def lerobot(version, *jobs):
    # In a process of its own, because a writer that is left open is closed when Python exits.
    return run_in(LEROBOT[version], "lerobot_write.py", json.dumps(jobs, default=str), env={})


def assert_as_sent(loaded, tasks, first=0):
    """`tasks` has one for each episode from `first` on."""
    assert loaded["episodes"] == first + len(tasks)
    rows = [row for row in loaded["rows"] if row["episode_index"] >= first]
    assert {row["episode_index"] for row in rows} == set(range(first, loaded["episodes"]))
    for row in rows:
        tick = row["observation.state"][0]
        assert row["task"] == tasks[row["episode_index"] - first]
        window = [-action[0] for action, pad in zip(row["action"], row["action_is_pad"], strict=True) if not pad]
        assert window[0] == tick and window == sorted(window)
        for picture in (value for key, value in row.items() if key.startswith("observation.images.")):
            assert picture["true_colours"]
            assert picture["number"] == tick / 4 or any(row[key] for key in row if key.endswith(".stale"))
    assert rows[-1]["action_is_pad"] == [False, True, True]


def assert_loads(version, expected):
    loaded = run_in(LEROBOT[version], "lerobot_load.py", *expected, "--rows", 6)
    for root, (tasks, *first) in expected.items():
        assert_as_sent(loaded[str(root)], tasks, *first)
    return loaded


def test_lerobot_reads_extends_and_merges_ours_and_we_extend_its(tmp_path, version):
    ours, recorded, theirs, theirs_rich = (tmp_path / name for name in ("ours", "recorded", "theirs", "theirs_rich"))
    stills = tmp_path / "stills"
    extras = {"script_config": {"gain": 2}, "collection_info": {"operator": "ada"}}
    with create(ours, RICH, format=version, **extras) as writer:
        add(writer, range(20), RICH)
        writer.save_episode()
        add(writer, range(100, 109), RICH, task=OTHER_TASK)
        writer.save_episode()
        add(writer, range(200, 205), RICH)
        writer.save_episode_as_discarded()
    write(tmp_path / "blind", range(5), range(5, 6), features=NO_CAMERA, format=version)
    for codec in ("hevc", "av1"):
        write(tmp_path / codec, range(20), format=version, vcodec=codec)
    with Robot() as robot:
        foreign.record(robot, recorded, robot.write_profile(tmp_path), "--format", version, endings="cxc")
    expected = {
        ours: ([TASK, OTHER_TASK],),
        ours / "discarded": ([TASK],),
        recorded: ([TASK, TASK],),
        recorded / "discarded": ([TASK],),
        tmp_path / "blind": ([TASK, TASK],),
        tmp_path / "hevc": ([TASK],),
        tmp_path / "av1": ([TASK],),
    }

    # 0.3.3 counts every file under the root, so it cannot append beside `discarded/`.
    skipped = shutil.ignore_patterns(*(["discarded"] if version == "v2.1" else []))
    grown = shutil.copytree(ours, tmp_path / "grown", ignore=skipped)
    regrown = shutil.copytree(recorded, tmp_path / "regrown", ignore=skipped)
    jobs = [("append", root, [300, 301, 302]) for root in (grown, regrown)]
    jobs += [("create", theirs, FEATURES, [1, 2, 3]), ("create", theirs_rich, RICH, [1, 2, 3])]
    jobs += [("create", stills, STILLS, [1, 2, 3])]
    if version == "v3.0":
        jobs += [("merge", tmp_path / f"merged_{root.name}", [root, root / "discarded"]) for root in (ours, recorded)]
        jobs += [("delete", tmp_path / "fewer", tmp_path / "merged_recorded", [0]), ("leave_open", tmp_path / "open")]
        jobs += [("create", tmp_path / "both", RICH, [1, 2]), ("carry_on", tmp_path / "both", RICH, [3, 4])]
        expected[tmp_path / "both"] = ([THEIR_TASK, TASK],)
        expected |= {tmp_path / "merged_recorded": ([TASK] * 3,), tmp_path / "open/discarded": ([TASK],)}
    lerobot(version, *jobs)
    if version == "v3.0":
        assert "script_config" not in read_json(grown / "meta/info.json")
        assert [(line["reason"], line["length"]) for line in ledger(tmp_path / "open/discarded")] == [
            ("interrupted", 20)
        ]
        write(tmp_path / "merged_ours", range(400, 404), features=RICH)
        write(tmp_path / "fewer", range(400, 404))
        expected |= {tmp_path / "merged_ours": ([TASK, OTHER_TASK, TASK, TASK],), tmp_path / "fewer": ([TASK] * 3,)}

    before = {root: fingerprint(root) for root in (grown, regrown, theirs, theirs_rich, stills)}
    for root, features in {grown: RICH, theirs: FEATURES, stills: STILLS, theirs_rich: RICH}.items():
        write(root, range(400, 410), features=features)
    with Robot() as robot:
        for root in (regrown, theirs, stills):
            foreign.record(robot, root, robot.write_profile(tmp_path), endings="cx" if root == stills else "c")
    for root, files in before.items():
        episodes = {name: digest for name, digest in files.items() if not name.startswith("meta")}
        assert episodes.items() <= fingerprint(root).items()
        assert len(read_episodes(root)) == len(ledger(root))
    info = read_json(grown / "meta/info.json")
    assert (info["script_config"], info["data_collection_info"]["teleoperator_username"]) == ({"gain": 2}, "ada")

    expected |= {
        grown: ([TASK, OTHER_TASK, THEIR_TASK, TASK],),
        regrown: ([TASK, TASK, THEIR_TASK, TASK],),
        theirs: ([THEIR_TASK, TASK, TASK],),
        stills: ([THEIR_TASK, TASK, TASK],),
        stills / "discarded": ([TASK],),
        theirs_rich: ([THEIR_TASK, TASK],),
    }
    if version == "v2.1":
        groot = foreign.groot_export(tmp_path / "groot")
        write(groot, range(10))
        expected[groot] = (["demo", "demo", TASK],)
    loaded = assert_loads(version, expected)
    assert CAMERA in loaded[str(stills)]["stats"]
    for root in (ours, grown, theirs_rich):
        assert CAMERA in loaded[str(root)]["stats"]
        for row in loaded[str(root)]["rows"]:
            tick = row["observation.state"][0]
            assert (row["done"], row["reward"], row["note"]) == (bool(tick), tick, f"né {tick / 4:g}")
            assert row["grid"] == [[tick] * 3] * 2


def test_lerobot_reads_a_real_dataset_that_we_carried_on(tmp_path, version, real_data):
    root = foreign.writable_copy(real_data / f"g1_real_{version.replace('.', '')}", tmp_path / "real")
    write(root, range(6), features=foreign.own_features(root))
    with Robot(("cam_high",), (640, 480)) as robot:
        foreign.record(robot, root, robot.write_profile(tmp_path, foreign.g1_profile(robot)))
    assert_loads(version, {root: ([TASK, TASK], 4)})
