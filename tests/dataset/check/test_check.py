"""`recorder check` and `recorder info`: planted faults, real datasets, and repairs."""

import json
import os
import shutil
import signal
import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recorder.dataset.check import row_reader
from recorder.dataset.check.findings import LEROBOT
from recorder.dataset.check.run import check, repair
from recorder.errors import DatasetError
from tests.support import faults, writing
from tests.support.command import run
from tests.support.components import PROJECT, python_of, run_in
from tests.support.foreign import groot_export, writable_copy
from tests.support.reading import fingerprint, ledger, read_episodes
from tests.support.remedies import command

TAKES = [range(10), range(100, 112), range(200, 214)]


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    for version in ("v3.0", "v2.1"):
        writing.write(folder / version, *TAKES, format=version)
    return folder


@pytest.fixture
def clean(originals, root, version):
    return shutil.copytree(originals / version, root)


def ready(report):
    return {name for name, state in report.trainers.items() if state.ready}


def found(report, level="fault"):
    return {(finding.code, finding.episode) for finding in report.findings if finding.level == level}


def contents(root, pattern="*"):
    return {path.read_bytes() for path in root.rglob(pattern) if path.is_file()}


def test_a_clean_dataset_has_no_finding_and_needs_no_repair(clean):
    before = fingerprint(clean)
    status, output = command("check", clean, "--deep", "--repair", "--json")
    report = json.loads(output)
    assert (status, report["sound"], report["findings"], report["repaired"]) == (0, True, [], [])
    assert fingerprint(clean) == before


@pytest.mark.parametrize("fault", faults.REPAIRABLE)
def test_a_planted_fault_is_found_and_repaired_with_nothing_deleted(clean, fault):
    plant, codes, episode, left = faults.REPAIRABLE[fault]
    ids = [line["id"] for line in ledger(clean)]
    plant(clean)
    before, videos = fingerprint(clean), contents(clean, "*.mp4")
    report = check(clean)
    named = [f for f in report.findings if f.code in codes.split() and episode in (f.episode, ...)]
    assert named and named[0].level == "fault" and named[0].file and named[0].repairable, report.findings
    assert fingerprint(clean) == before
    faulty = {(clean / f.file).read_bytes() for f in named if (clean / f.file).is_file()}

    repair(clean, print)
    assert check(clean).findings == []
    assert [list(episode.shown()) for episode in read_episodes(clean)] == [list(TAKES[n]) for n in left]
    assert [line["id"] for line in ledger(clean)] == [ids[n] for n in left]
    assert videos | faulty <= contents(clean)
    assert not [path for path in clean.glob(".strays/**/*") if path.suffix in (".mp4", ".parquet")]


def test_what_only_a_person_can_mend(clean):
    (clean / "meta/modality.json").write_text(json.dumps({"state": {"arm": {"start": 0, "end": 9}}}))
    faults.edit_json(clean / "meta/info.json", discarded_episode_indices=[1])
    (clean / ".recorder/journal").mkdir(parents=True)
    (clean / ".recorder/journal/1-t1.mcap").touch()
    report = check(clean)
    assert found(report) == {("modality", None), ("flagged", 1), ("unfinished", None)} and not ready(report)
    status, output = command("check", clean)
    assert status == 1 and "recorder recover" in output and "state.arm takes 0:9" in output


def test_an_interrupted_change_is_reported_and_left_alone(clean):
    (clean / ".recorder").mkdir()
    (clean / ".recorder/plan.json").write_text('[{"do": "delete", "target": "meta/stats.json"}]')
    before = fingerprint(clean)
    assert found(check(clean)) == {("unfinished", None)} and fingerprint(clean) == before


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda root: shutil.rmtree(root / "videos"), "No episode"),
        (lambda root: faults.edit_json(root / "meta/info.json", fps=25), "25 fps"),
    ],
)
def test_a_repair_that_would_do_harm_is_refused(clean, spoil, said):
    spoil(clean)
    before = fingerprint(clean)
    with pytest.raises(DatasetError, match=said):
        repair(clean, print)
    assert fingerprint(clean) == before


def test_good_scores_follow_their_episodes_through_a_repair(clean):
    faults.score(clean, [0, 1], [10, 12])
    assert found(check(clean), "warning") == {("scores", None)}
    faults.video(clean, 2).unlink()
    repair(clean, print)
    assert check(clean).findings == [] and (clean / "scores/progress.parquet").exists()


def test_only_deep_decodes_every_frame(root):
    writing.write(root, range(60), format="v2.1", encoder_options={"g": 1})
    faults.overwrite_frame(faults.video(root, 0), 5)
    assert check(root).sound and found(check(root, deep=True)) == {("damaged", 0)}


@pytest.mark.slow
def test_poor_takes_are_warnings(root):
    spoilers = [{}, {}, {}, {"action": np.full(3, np.nan)}, {"action": np.zeros(3)}]
    spoilers += [{writing.CAMERA: np.full((64, 96, 3), level, np.uint8)} for level in (0, 255, 90)]
    with writing.create(root, fps=10) as writer:
        for spoiler in spoilers:
            writing.add(writer, range(12), **spoiler)
            writer.save_episode()
        writing.add(writer, range(60))
        writer.save_episode()
    assert [(finding.episode, finding.message) for finding in check(root).findings] == [
        (3, "action has NaN"),
        (4, "action is all zero"),
        (5, "front camera is black"),
        (6, "front camera is blown out"),
        (7, "front camera is frozen"),
        (8, "much longer than usual"),
    ]
    assert command("check", root)[0] == 0


def test_the_command_given_for_each_trainer_gets_there(clean, tmp_path, version):
    report = check(clean)
    assert ready(report) == ({"LeRobot"} if version == "v3.0" else {"openpi", "Evo-1"})
    for name in report.trainers.keys() - ready(report):
        words = report.trainers[name].command.split()[1:]
        assert command(*({"DIR": clean, "OUT": tmp_path / name}.get(word, word) for word in words))[0] == 0
        assert name in ready(check(tmp_path / name))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "trainers"), [("g1_real_v21", {"openpi"}), ("g1_real_v30", {"LeRobot"})])
def test_the_real_recordings_are_sound(real_data, name, trainers):
    report = check(real_data / name)
    assert [finding.code for finding in report.findings] == ["repeats"] and ready(report) == trainers


@pytest.mark.slow
def test_the_simulated_set_is_untidy_until_it_is_repaired(real_data, root):
    status, output = command("check", writable_copy(real_data / "gr1_sim_v20", root))
    assert status == 1
    for untidy in (
        "images.egoview, which has no files",
        "no frame_index",
        "fps as 20.0",
        "total_videos",
        "total_chunks",
    ):
        assert untidy in output
    repair(root, print)
    assert check(root).sound


@pytest.mark.slow
@pytest.mark.parametrize(("number", "finding", "frames"), [(3, ("unlisted", 3), 1038), (1, ("numbering", None), 761)])
def test_a_list_that_lacks_an_episode_of_shared_files(real_data, root, number, finding, frames):
    faults.unlist(writable_copy(real_data / "g1_real_v30", root), number)
    assert finding in found(check(root))
    repair(root, print)
    report = check(root)
    assert {finding.code for finding in report.findings} <= {"repeats"} and report.frames == frames


@pytest.mark.slow
@pytest.mark.parametrize("group_rows", [1038, 400, 7])
def test_a_shared_file_is_read_an_episode_at_a_time(real_data, root, group_rows):
    (path,) = writable_copy(real_data / "g1_real_v30", root).glob("data/*/*")
    pq.write_table(pq.read_table(path), path, row_group_size=group_rows)
    runs = [
        row_reader.RowRun(n, path, start, rows, 1038) for n, (start, rows) in enumerate([(0, 9), (9, 700), (709, 329)])
    ]
    tables = list(row_reader.tables_of(path, runs))
    assert list(map(len, tables)) == [9, 700, 329] and pa.concat_tables(tables).equals(
        pq.read_table(path), check_metadata=True
    )
    assert check(root).sound


def test_a_wide_row_group_is_decoded_once_and_never_held_whole(tmp_path, monkeypatch):
    rows, path, decoded = 30_000, tmp_path / "wide.parquet", []
    column = pa.FixedSizeListArray.from_arrays(np.random.default_rng(0).random(rows * 32, np.float32), 32)
    table = pa.table({f"column{n}": column for n in range(16)})
    pq.write_table(table, path, use_dictionary=False, data_page_size=1 << 16)
    iter_batches = pq.ParquetFile.iter_batches

    def counted_batches(*arguments, **options):
        for batch in iter_batches(*arguments, **options):
            decoded.append(batch.num_rows * batch.num_columns)
            yield batch

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", counted_batches)
    runs, before = [row_reader.RowRun(n, path, n * 300, 300, rows) for n in range(100)], pa.total_allocated_bytes()
    held = [pa.total_allocated_bytes() - before for _ in row_reader.tables_of(path, runs)]
    assert (len(held), sum(decoded)) == (100, rows * 16)
    assert max(held) < table.nbytes / 3


def test_info_tells_of_kept_and_discarded_episodes(root):
    with writing.create(root, task="[red]stack\x1b[2J", collection_info={"operator": "op1"}) as writer:
        for save in (writer.save_episode, writer.skip_and_start_new_episode, writer.save_episode):
            writing.add(writer, range(15))
            save()
    lines = ledger(root)
    with (root / "meta/recorder/ledger.jsonl").open("a") as file:
        file.write(json.dumps(lines[1] | {"health": {"arm": {"lost": 3}}}) + "\n")
    facts = json.loads(command("info", root, "--episodes", "--json")[1])
    assert (facts["episodes"], facts["hours"] * 3600, facts["operators"]) == (2, pytest.approx(1), {"op1": 2})
    assert facts["discards"] == {"redo": 1} and facts["cameras"][writing.CAMERA]["width"] == 96
    assert facts["bytes"] == sum(path.stat().st_size for path in root.rglob("*") if path.is_file())
    assert [(e["folder"], e["number"], e["verdict"]) for e in facts["episode_list"]] == [
        (".", 0, "kept"),
        (".", 1, "kept"),
        ("discarded", 0, "discarded"),
    ]
    text = command("info", root, "--episodes")[1]
    assert "\x1b" not in text
    assert all(said in text for said in ("[red]stack", "arm: 3 lost, in 1 episode", "discarded/0", lines[0]["id"]))


def test_the_discarded_folder_is_checked_and_repaired_too(clean):
    assert command("discard", clean, "0-1")[0] == 0
    faults.video(clean / "discarded", 0).unlink()
    assert check(clean).sound and found(check(clean), "warning") == {("discarded", None)}
    status, text = command("check", clean / "discarded", "--repair")[:2]
    assert status == 0 and "Repaired" in text and "Trainers" not in text
    assert check(clean).findings == [] and command("restore", clean, "0")[0] == 0
    assert [episode.shown()[0] for episode in read_episodes(clean)] == [200, 100]


def test_lerobot_is_not_ready_where_it_would_take_the_path_for_a_pattern(tmp_path):
    writing.write(tmp_path / "d [1]", [1])
    assert "pattern" in check(tmp_path / "d [1]").trainers[LEROBOT].why


def test_what_groot_leaves(root):
    assert found(check(groot_export(root))) == {("flagged", 1), ("stray", None)}


@pytest.mark.slow
def test_a_folder_that_is_no_dataset_gets_one_line(tmp_path):
    done = run("check", tmp_path, "--repair")
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "not a LeRobot dataset" in done.stderr
    assert not list(tmp_path.iterdir())
    (tmp_path / "meta").mkdir()
    (tmp_path / "meta/info.json").write_text("{")
    assert found(check(tmp_path)) == {("unreadable", None)}


@pytest.mark.heavy
def test_lerobot_loads_what_is_left_of_its_own_crash(tmp_path):
    left = {tmp_path / "usual": 2, tmp_path / "small files": 4}
    for (root, episodes), flags in zip(left.items(), ([], ["small"]), strict=True):
        script = [python_of("lerobot-0.7.1"), PROJECT / "tests/scripts/lerobot_killed.py", root, *flags]
        env = os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONPATH": str(PROJECT)}
        done = subprocess.run(script, env=env, capture_output=True, text=True)
        assert done.returncode == -signal.SIGKILL, done.stderr[-3000:]
        footage = contents(root, "*.mp4") | contents(root, "*.png") | {faults.data(root, -1).read_bytes()}
        assert run("check", root).returncode == 1
        report = json.loads(run("check", root, "--repair", "--json").stdout)
        assert (report["findings"], report["episodes"]) == ([], episodes)
        assert footage <= contents(root)
    loaded = run_in("lerobot-0.7.1", "lerobot_load.py", *left)
    for root, episodes in left.items():
        assert loaded[str(root)]["episodes"] == episodes
        for row in loaded[str(root)]["rows"]:
            number = 100 * row["episode_index"] + row["frame_index"]
            assert (row[writing.CAMERA]["number"], row["observation.state"][0]) == (number, 4 * number)
            assert row["task"] == f"task {row['episode_index'] % 3}"
