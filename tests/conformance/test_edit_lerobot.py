"""Real LeRobot loads what every edit, export and merge leaves, sees the source's pictures, and appends to it."""

import json
import shutil

import pytest

from recorder import Dataset
from tests.support import foreign
from tests.support.components import run_in
from tests.support.editing import B_FRAMES, annotate, command, edit_json, record, shared_files, with_stills
from tests.support.reading import fingerprint

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(600)]

CLOSED_GROUPS = {"x265-params": B_FRAMES["libx265"]["x265-params"] + ":open-gop=0"}  # LeRobot cannot seek in open ones
LEROBOT = {"v3.0": "lerobot-0.7.1", "v2.1": "lerobot-0.3.3"}


def assert_loads(version, sources, results, unextended=()):
    """`results` has, for each root, its episodes: a source, a number in it, and a new task if it has one."""
    jobs = {str(root): root not in (*sources, *unextended) for root in (*sources, *results)}
    loaded = run_in(LEROBOT[version], "lerobot_edits.py", json.dumps(jobs))
    for root, episodes in results.items():
        expected = []
        for source, number, *task in episodes:
            expected += [[*(task or row[:1]), *row[1:]] for row in loaded[str(source)]["rows"][2 * number :][:2]]
        found = loaded[str(root)]
        assert found["rows"] == expected, root
        if jobs[str(root)]:
            assert found["after"][:-2] == expected and found["after"][-1][0] == "their task", root
            assert len(Dataset(root)) == len(episodes) + 1


def test_lerobot_loads_and_extends_our_edits(tmp_path, version):
    a, b = annotate(record(tmp_path / "a", range(3), version)), record(tmp_path / "b", [5], version)
    edit_json(a / "meta/info.json", splits={"train": "0:1,2:3", "val": "1:2"})
    stills, before = with_stills(tmp_path / "stills", version), fingerprint(a)
    discarded, restored, relabelled = (shutil.copytree(a, tmp_path / name) for name in ("d", "r", "l"))
    command("discard", discarded, 1)
    pile = (discarded / "discarded").rename(tmp_path / "pile")  # LeRobot 0.3.3 cannot append beside it
    command("discard", restored, 0, 2)
    command("restore", restored, 1, 0)
    command("relabel", relabelled, 1, "--task", "积木")
    command("export", a, "--output", linked := tmp_path / "linked", "--link", "--episodes", "2,0")
    command("merge", b, a, "--output", merged := tmp_path / "merged")
    command("export", stills, "--output", fewer := tmp_path / "fewer", "--episodes", 1)
    results = {
        discarded: [(a, 0), (a, 2)],
        pile: [(a, 1)],
        restored: [(a, 1), (a, 2), (a, 0)],
        relabelled: [(a, 0), (a, 1, "积木"), (a, 2)],
        linked: [(a, 2), (a, 0)],
        merged: [(b, 0), (a, 0), (a, 1), (a, 2)],
        fewer: [(stills, 1)],
    }
    for root in results if version == "v2.1" else ():
        shutil.rmtree(root / "scores", ignore_errors=True)  # nor beside any other Parquet file
    sources = [a, b, stills]
    for encoder in B_FRAMES if version == "v3.0" else ():
        options = CLOSED_GROUPS if encoder == "libx265" else None
        sources.append(shared := shared_files(tmp_path / encoder, encoder, options=options))
        command("export", shared, "--output", cut := tmp_path / f"cut {encoder}", "--episodes", "2,0,1")
        command("export", shared, "--output", whole := tmp_path / f"whole {encoder}", "--link")
        results |= {cut: [(shared, 2), (shared, 0), (shared, 1)], whole: [(shared, number) for number in range(3)]}
    videos = {path: path.read_bytes() for source in sources for path in source.rglob("*.mp4")}
    assert_loads(version, sources, results)
    assert fingerprint(a) == before and all(path.read_bytes() == content for path, content in videos.items())


def test_lerobot_loads_edits_of_real_data(real_data, tmp_path, version):
    names = {"v3.0": ("g1_real_v30", "g1_real_v21"), "v2.1": ("g1_real_v21", "g1_real_v30")}[version]
    source, edited = (foreign.writable_copy(real_data / names[0], tmp_path / name) for name in ("source", "edited"))
    command("discard", edited, 1)
    command("merge", real_data / names[1], edited, "--output", merged := tmp_path / "merged", "--format", version)
    for name in ("v3.0", "v2.1"):
        command("export", real_data / "gr1_sim_v20", "--output", tmp_path / name, "--format", name, "--episodes", "3,1")
    command(
        "export",
        tmp_path / {"v3.0": "v2.1", "v2.1": "v3.0"}[version],
        "--output",
        tmp_path / "sim",
        "--format",
        version,
    )
    results = {
        edited: [(source, number) for number in (0, 2, 3)],
        merged: [(source, number) for number in (0, 2, 3)],
        tmp_path / "sim": [(tmp_path / version, 0), (tmp_path / version, 1)],
    }
    assert_loads(version, [source, tmp_path / version], results, unextended=results)


def test_the_oldest_av_cuts_every_codec_without_loss(tmp_path):
    found = run_in("lerobot-0.7.1", "cut_clips.py", tmp_path)
    assert found["av"].startswith("15.") and found["exact"] == dict.fromkeys(B_FRAMES, True)
