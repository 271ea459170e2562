"""A raw file follows its episode through every change, and leaves the dataset only when it is asked for."""

import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recorder import Dataset, RecorderError
from recorder.dataset.check.run import check, repair
from recorder.dataset.edit.editor import editing
from tests.support import other_tool, writing
from tests.support.editing import command, record
from tests.support.exporting import discard_while_recording, exported
from tests.support.raw import files_with_raw, plant_raw, raw_bytes, with_own_raw
from tests.support.reading import fingerprint


@pytest.fixture
def ids(root, version):
    return plant_raw(record(root, range(4), version))


def links(root):
    return [episode.record.raw for episode in Dataset(root).everything]


def raw_findings(root, deep=False):
    findings = check(root, deep=deep).findings
    return [(f.level, f.episode, f.message) for f in findings if (f.file or "").startswith("raw")]


def mark_idle(root, name, *spans):
    idle = [{"start": start, "end": end} for start, end in spans]
    with editing(root) as editor:
        editor.amend({name: {"labels": {"auto": {"quality": 1, "idle": idle}}}})


@pytest.mark.slow
@settings(max_examples=8)
@given(st.lists(st.tuples(st.sampled_from(["discard", "flag", "restore", "relabel"]), st.integers(0, 2)), max_size=5))
def test_any_edits_leave_each_file_with_its_episode(tmp_path_factory, steps):
    ids = plant_raw(root := record(tmp_path_factory.mktemp("edits") / "data", range(3)))
    for action, number in steps:
        name = ids[number]
        changes = {"restore": {"restore": [name]}, "relabel": {"relabel": {name: "new"}}}
        with editing(root) as editor:
            editor.apply(**changes.get(action, {"discard": {name: "operator"}, "in_place": action == "flag"}))
        assert sorted(with_own_raw(root)) == sorted(ids) and len(files_with_raw(root)) == 3


def test_discarding_and_restoring_move_the_file(root, ids):
    command("discard", root, 1)
    assert (root / f"discarded/raw/{ids[1]}.mcap").exists() and not (root / f"raw/{ids[1]}.mcap").exists()
    command("restore", root, 0)
    assert with_own_raw(root) == [ids[0], *ids[2:], ids[1]] and not (root / "discarded").exists()
    assert not raw_findings(root)


def test_a_file_in_the_way_is_kept(root, ids):
    command("discard", root, 1)
    (root / f"raw/{ids[1]}.mcap").write_bytes(b"another")
    command("restore", root, 0)
    assert [path.read_bytes() for path in root.glob(".strays/raw/*")] == [b"another"] and ids[1] in with_own_raw(root)


def test_an_edit_refuses_to_leave_behind_a_file_on_another_disk(root, ids, tmp_path):
    (root / "raw").symlink_to((root / "raw").rename(tmp_path / "disk"))
    with pytest.raises(RecorderError, match="leads outside"), editing(root) as editor:
        editor.apply(discard={ids[0]: "operator"})
    assert len(Dataset(root)) == len(files_with_raw(tmp_path / "disk")) == 4


def test_the_file_of_a_removed_episode_is_reported_and_then_set_aside(root, ids):
    (root / "raw/my own bag.mcap").write_bytes(b"mine")
    other_tool.reorder(root, [0, 2, 3])
    assert raw_findings(root) == [("warning", None, "belongs to no episode")]
    assert f"Moving raw/{ids[1]}.mcap" in command("relabel", root, 0, "--task", "new")
    assert [path.read_bytes() for path in root.glob(".strays/raw/*")] == [raw_bytes(ids[1])]
    assert with_own_raw(root) == [ids[0], *ids[2:]] and (root / "raw/my own bag.mcap").exists()


def test_a_recording_says_that_a_file_lost_its_episode(root, ids, caplog):
    other_tool.reorder(root, [0, 2, 3])
    with caplog.at_level("INFO", "recorder"):
        record(root, [7])
    assert f"raw/{ids[1]}.mcap" in caplog.text and with_own_raw(root) == [ids[0], *ids[2:]]


@pytest.mark.slow
def test_our_edits_never_mend_a_link_that_another_tool_broke(root, ids):
    other_tool.change_one(root, 2, lambda episode: episode.only(range(1, 5)))
    assert raw_findings(root) == [("warning", 2, "no longer explains the rows, which another tool changed")]
    command("discard", root, 2)
    assert (root / f"discarded/raw/{ids[2]}.mcap").exists()
    command("restore", root, 0)
    assert with_own_raw(root) == [*ids[:2], ids[3]] and (root / f"raw/{ids[2]}.mcap").exists()
    said = command("export", root, "--output", out := root.with_name("out"), "--raw")
    assert "No raw messages are copied for 1 episode" in said and "another tool changed its rows" in said
    assert len(files_with_raw(out)) == 3 and links(out)[3] is None
    _, aside = repair(root, print)
    assert (root / aside[f"raw/{ids[2]}.mcap"]).read_bytes() == raw_bytes(ids[2]) and not raw_findings(root)


def test_a_repair_sets_the_file_aside_with_its_episode(root, ids):
    other_tool.files_of(root, 1)[1].unlink()
    _, aside = repair(root, print)
    assert (root / aside[f"raw/{ids[1]}.mcap"]).read_bytes() == raw_bytes(ids[1])
    assert with_own_raw(root) == [ids[0], *ids[2:]] and len(files_with_raw(root)) == 4 and not raw_findings(root)


def test_check_and_info_tell_of_missing_and_damaged_files(root, ids):
    paths = [root / f"raw/{name}.mcap" for name in ids]
    size = sum(path.stat().st_size for path in paths)
    assert json.loads(command("info", root, "--json"))["raw"] == {"episodes": 4, "lost": 0, "bytes": size}
    paths[0].unlink()
    paths[1].write_bytes(paths[1].read_bytes()[:-20])
    content = bytearray(paths[2].read_bytes())
    content[content.index(b"zstd") + 40] ^= 1
    paths[2].write_bytes(content)
    found = [("warning", 0, "is missing"), *(("warning", n, "is cut short, damaged or unreadable") for n in (1, 2))]
    assert raw_findings(root) == found[:2] and raw_findings(root, deep=True) == found and check(root).sound
    assert "missing or outdated for 1 take" in command("info", root)
    shutil.rmtree(root / "raw")
    assert "Episodes 0-3: raw is missing" in command("check", root)


@pytest.mark.parametrize("how", [["export"], ["export", "--include", "all", "--link"], ["merge", "--no-raw"]])
def test_a_copy_has_no_raw_messages_unless_asked(root, ids, how):
    command("discard", root, 1)
    assert "--raw adds them" in command(how[0], root, *how[1:], "--output", out := root.with_name("out"))
    assert not files_with_raw(out) and not any(links(out)) and not raw_findings(out)


def test_an_export_takes_only_the_files_of_its_own_episodes(root, ids):
    command("discard", root, 1)
    before = fingerprint(root)
    out = exported(root, "out", "--raw", "--episodes", f"2,{ids[1]}", "--include", "all", "--labels", "--plain")
    assert with_own_raw(out) == [ids[3], ids[1]] and len(files_with_raw(out)) == 2
    assert with_own_raw(kept := exported(root, "kept", "--raw")) == [ids[0], *ids[2:]]
    assert len(files_with_raw(kept)) == 3 and fingerprint(root) == before


@pytest.mark.slow
def test_a_merge_takes_the_file_from_whichever_copy_has_it(root, ids, tmp_path, version):
    without, other = exported(root, "without"), record(tmp_path / "other", [8], version)
    discard_while_recording(other, 9)
    more = plant_raw(other)
    command("merge", without, root, other, "--output", out := tmp_path / "out")
    assert with_own_raw(out) == [*ids, more[0]] and len(files_with_raw(out)) == 5


def test_trims_count_the_rows_that_they_cut(root, version):
    writing.write(root, range(20), format=version, encoder_options={"g": 1})
    (name,) = plant_raw(root)
    mark_idle(root, name, (0, 3), (18, 20))
    once = exported(root, "once", "--trim-idle", "--raw")
    mark_idle(once, name, (0, 4))
    twice = exported(once, "twice", "--trim-idle", "--raw")
    assert with_own_raw(twice) == [name] and links(twice)[0].first_row == 7
    assert Dataset(twice)[0]["observation.state"][0, 0] == 4 * 7
    without = exported(root, "without", "--trim-idle")
    assert "Leaving out 1 raw file" in command("merge", root, without, "--output", out := root.with_name("out"))
    assert len(Dataset(out)[0]) == 15 and not files_with_raw(out)


def test_label_columns_keep_the_link_of_a_dataset_without_state_and_action(root):
    writing.write(root, range(1, 5), features={"force": writing.JOINTS})
    ids = plant_raw(root)
    assert with_own_raw(exported(root, "out", "--labels", "--raw")) == ids
