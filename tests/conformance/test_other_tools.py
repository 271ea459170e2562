"""What we keep beside LeRobot's files stays with its take, whatever another tool does in place."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recorder import Dataset, RecorderError
from recorder.dataset.check.run import check
from recorder.meta.ledger.content import content_of_rows
from recorder.meta.ledger.records import LEDGER, UNMATCHED
from recorder.training import Mixture
from tests.support import faults, foreign, other_tool
from tests.support.editing import SCORES, command, edit_json, shared_files
from tests.support.journals import batches, build, write_journal
from tests.support.pictures import number_on
from tests.support.reading import fingerprint, read_episodes, read_json, read_lines
from tests.support.takes import ROWS, label, numbers_of, record, said, takes_in
from tests.support.writing import CAMERA, FEATURES, add, create, write

CHANGES = {
    "swapped": lambda root: other_tool.reorder(root, [1, 0, 3, 2]),
    "first deleted": lambda root: other_tool.reorder(root, [1, 2, 3]),
    "shortened": lambda root: other_tool.change_one(root, 0, lambda each: each.only([0, 1, 5, 6, 7])),
    "corrected": lambda root: other_tool.change(root, lambda all_: [e.scaled("action", 0.5) for e in all_[::-1]]),
    "encoded again": lambda root: other_tool.change(root, lambda all_: [e.encoded_again() for e in all_[::-1]]),
}
WRITERS = {
    "none": lambda root: None,
    "resume": lambda root: record(root, [9]),
    "label": lambda root: label(root, 1, success=True),
    "discard": lambda root: command("discard", root, 1),
    "repair": lambda root: command("check", root, "--repair"),
}


@pytest.fixture(scope="module", params=["v3.0", "v2.1"])
def original(request, tmp_path_factory):
    return record(tmp_path_factory.mktemp("takes") / "four", range(4), request.param)


@pytest.fixture
def four(original, root):
    return shutil.copytree(original, root)


def without_content(root):
    """The ledger as the first release wrote it."""
    header, *records = read_lines(root / LEDGER)
    bare = [
        {key: value for key, value in each.items() if key not in ("content", "checksums", "edited")} for each in records
    ]
    (root / LEDGER).write_text("".join(json.dumps(line) + "\n" for line in (header, *bare)))


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("change", CHANGES)
def test_ids_and_labels_stay_with_their_takes(four, change, writer):
    before = said(four)
    CHANGES[change](four)
    left = takes_in(four)
    WRITERS[writer](four)
    assert {take: facts for take, facts in said(four).items() if take != 9} == {take: before[take] for take in left}


def test_a_take_of_equal_length_in_anothers_place_gets_nothing_of_it(four):
    before, original = said(four), other_tool.load(four)[3]
    other_tool.change_one(four, 3, lambda each: each.showing(numbers_of(7)))
    assert "ids and labels from before" in command("relabel", four, 0, "--task", "x")
    assert said(four)[7][1:] == (None, "") and said(four)[7][0] != before[3][0]
    assert [line["labels"]["note"] for line in read_lines(four / UNMATCHED)] == ["note 3"]
    other_tool.change(four, lambda episodes: [original, *episodes])
    assert said(four)[3] == before[3]


def test_a_copy_made_in_place_does_not_take_the_originals_id(four):
    before = said(four)
    other_tool.reorder(four, [2, 1, 2, 3, 0])
    assert [episode.id == before[2][0] for episode in Dataset(four)] == [False, False, True, False, False]


def test_labels_on_rows_do_not_outlive_a_cut_and_are_not_lost(four, tmp_path):
    label(four, 1, success=True, subtasks=[{"start": 0, "end": 8, "name": "reach"}])
    command("export", four, "--output", listed := tmp_path / "listed")
    other_tool.change_one(listed, 1, lambda each: each.only(range(4, ROWS)))
    command("export", listed, "--output", out := tmp_path / "out", "--format", "v2.1")
    assert (Dataset(out)[1].labels.success, Dataset(out)[1].labels.subtasks) == (True, [])
    assert "sub_tasks" not in read_lines(out / "meta/episodes.jsonl")[1]
    label(listed, 0, success=False)
    assert read_lines(listed / UNMATCHED)[0]["labels"]["subtasks"][0]["name"] == "reach"


def test_a_flag_goes_with_its_take_unless_the_list_was_changed_too(four):
    edit_json(four / "meta/info.json", discarded_episode_indices=[2])
    record(four, [4])
    other_tool.reorder(four, [1, 2, 3, 4])
    assert [episode.verdict for episode in Dataset(four)] == ["kept", "discarded", "kept", "kept"]
    edit_json(four / "meta/info.json", discarded_episode_indices=[3])
    assert [episode.verdict for episode in Dataset(four)] == ["kept", "kept", "kept", "discarded"]


@pytest.mark.parametrize("change", ["swapped", "first deleted", "corrected"])
def test_records_without_content_follow_their_takes_where_brightness_tells(four, change):
    before = said(four)
    without_content(four)
    assert said(four) == before
    CHANGES[change](four)
    after = said(four)  # takes 1 and 2 are equally bright, so nothing tells them apart
    assert after[3] == before[3] and all(facts == before[take] or facts[2] == "" for take, facts in after.items())
    record(four, [9])
    assert all("content" in line for line in read_lines(four / LEDGER)[1:])


def test_records_without_content_are_not_guessed_after_a_swap_of_equally_bright_takes(four):
    before = said(four)
    without_content(four)
    other_tool.reorder(four, [0, 2, 1, 3])
    as_found = said(four)
    for after in (as_found, said(record(four, [9]))):
        assert (after[0], after[3]) == (before[0], before[3])
        assert all(after[take][2] == "" and after[take][0] not in (before[1][0], before[2][0]) for take in (1, 2))
    assert [line["labels"]["note"] for line in read_lines(four / UNMATCHED)] == ["note 1", "note 2"]


def test_records_without_content_are_not_guessed_where_nothing_tells(root):
    features = {key: feature for key, feature in FEATURES.items() if key != CAMERA}
    write(root, range(3), range(10, 14), range(20, 24), range(30, 34), features=features, format="v2.1")
    ids = [episode.id for episode in Dataset(root)]
    without_content(root)
    (root / "data/chunk-000/episode_000003.parquet").unlink()
    lines = (path := root / "meta/episodes.jsonl").read_text().splitlines(keepends=True)
    path.write_text("".join(lines[:3]))
    assert [episode.id in ids for episode in Dataset(root)] == [True, False, False]


@pytest.mark.parametrize("writer", ["resume", "label", "discard"])
def test_scores_do_not_pass_to_the_take_that_moved_into_their_place(four, writer):
    faults.score(four, range(4), [ROWS] * 4)
    CHANGES["swapped"](four)
    assert "scores" in {finding.code for finding in check(four).findings}
    with pytest.raises(RecorderError, match="out of date"):
        Mixture(four)
    WRITERS[writer](four)
    assert not (four / SCORES).exists() and len(list(four.glob(".strays/scores/*"))) == 1


@pytest.mark.parametrize("while_open", [False, True])
def test_statistics_are_those_of_corrected_rows_and_replaced_pictures(four, while_open):
    def correct():
        white = other_tool.encoded([np.full((64, 96, 3), 255, np.uint8)] * ROWS)
        other_tool.change(
            four, lambda all_: [type(e)(e.scaled("action", 0.01).rows, white, e.listed, e.stats) for e in all_]
        )

    correct() if not while_open else None
    with create(four) as writer:
        correct() if while_open else None
        add(writer, [0])
        writer.save_episode()
    stats, rows = read_json(four / "meta/stats.json"), np.concatenate([e["action"] for e in read_episodes(four)])
    assert stats["action"]["mean"] == pytest.approx(rows.mean(axis=0), rel=1e-5)
    assert CAMERA not in stats or np.min(stats[CAMERA]["mean"]) > 0.95


def test_a_value_corrected_deep_inside_a_long_episode_is_noticed(root):
    features = {"action": {"dtype": "float32", "shape": (64,)}}
    write(root, range(500), features=features)
    table = pq.read_table(path := root / Dataset(root)[0].entry.data)
    values = np.array(table["action"].to_pylist())
    values[250] = 1e6
    pq.write_table(other_tool.put(table, "action", list(values)), path, use_dictionary=False, write_statistics=False)
    write(root, [1], features=features)
    assert read_json(root / "meta/stats.json")["action"]["max"][0] == 1e6


def unlisted_rows_in_the_last_file(root):
    table = pq.read_table(path := other_tool.files_of(root, 3)[0])
    pq.write_table(pa.concat_tables([table, other_tool.put(table, "episode_index", [4] * ROWS)]), path)


def unlisted_episode(root):
    (data, video), (new_data, new_video) = other_tool.files_of(root, 3), other_tool.files_of(root, 4)
    pq.write_table(other_tool.put(pq.read_table(data), "episode_index", [4] * ROWS), new_data)
    shutil.copy(video, new_video)


def rows_cut_from_the_first_file(root):
    pq.write_table(pq.read_table(path := other_tool.files_of(root, 0)[0]).slice(0, 5), path)


@pytest.mark.parametrize("damage", [unlisted_rows_in_the_last_file, unlisted_episode, rows_cut_from_the_first_file])
def test_every_writer_refuses_rows_that_the_list_does_not_account_for(four, tmp_path, damage):
    damage(four)
    every_writer_refuses(four, tmp_path / "out")


def every_writer_refuses(root, out, why=""):
    before = fingerprint(root)
    for attempt in (
        lambda: create(root),
        lambda: command("discard", root, 1),
        lambda: command("relabel", root, 1, "--task", "x"),
        lambda: command("export", root, "--output", out),
    ):
        with pytest.raises(RecorderError, match=f"{why}.*recorder check .* --repair"):
            attempt()
        assert fingerprint(root) == before and not out.exists()


def a_repair_pairs_each_take_with_its_pictures(root, out, takes):
    """And the writers go on. `takes` are ranges of numbers."""
    command("check", root, "--repair")
    assert check(root).findings == []
    write(root, added := range(150, 154))
    command("export", root, "--output", out)
    for folder in (root, out):
        found = [(e.shown().tolist(), (e["observation.state"][:, 0] / 4).tolist()) for e in read_episodes(folder)]
        assert found == [([*numbers], [*numbers]) for numbers in (*takes, added)]


VIDEO_FILE, VIDEO_START, VIDEO_END = (f"videos/{CAMERA}/{n}" for n in ("file_index", "from_timestamp", "to_timestamp"))
MIX_UPS = {  # how, and what the refusal says
    "tables exchanged": (lambda root: faults.swap(faults.data(root, 1), faults.data(root, 2)), "holds the rows of"),
    "videos exchanged": (lambda root: faults.swap(faults.video(root, 1), faults.video(root, 2)), "another take's"),
    "both exchanged": (
        lambda root: [faults.swap(file(root, 1), file(root, 2)) for file in (faults.data, faults.video)],
        "holds the rows of",
    ),
    "listed with each other's table": (
        lambda root: faults.edit_list(root, {1: {"data/file_index": 2}, 2: {"data/file_index": 1}}),
        "holds the rows of",
    ),
    "listed with each other's video": (
        lambda root: faults.edit_list(root, {1: {VIDEO_FILE: 2}, 2: {VIDEO_FILE: 1}}),
        "another take's images",
    ),
    "listed with one video": (lambda root: faults.edit_list(root, {2: {VIDEO_FILE: 1}}), "the same frames"),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("original", "mix_up"),
    [(version, name) for name in MIX_UPS for version in ("v3.0", "v2.1") if version == "v3.0" or "listed" not in name],
    indirect=["original"],
)
def test_takes_with_each_others_files_are_refused_until_a_repair(four, tmp_path, mix_up):
    before, (plant, why) = said(four), MIX_UPS[mix_up]
    plant(four)
    every_writer_refuses(four, tmp_path / "out", why)
    a_repair_pairs_each_take_with_its_pictures(four, tmp_path / "out", [*map(numbers_of, range(4))])
    assert before.items() <= said(four).items()


@pytest.mark.slow
@pytest.mark.parametrize("original", ["v3.0"], indirect=True)
@pytest.mark.parametrize("mix_up", ["tables exchanged", "listed with each other's table", "listed with one video"])
def test_mixed_up_files_are_refused_and_repaired_without_a_ledger_too(four, tmp_path, mix_up):
    theirs, (plant, why) = other_tool.foreign_copy(four, tmp_path / "theirs"), MIX_UPS[mix_up]
    plant(theirs)
    every_writer_refuses(theirs, tmp_path / "out", why)
    a_repair_pairs_each_take_with_its_pictures(theirs, tmp_path / "out", [*map(numbers_of, range(4))])


@pytest.mark.slow
@pytest.mark.parametrize("start", [0, 7])
def test_overlapping_footage_in_a_shared_video_is_refused_until_a_repair(root, tmp_path, start):
    shared_files(root, "libx264", lengths=(8, 8, 8))
    faults.edit_list(root, {1: {VIDEO_START: start / 30, VIDEO_END: (start + 8) / 30}})
    every_writer_refuses(root, tmp_path / "out", "Episodes 0 and 1 are listed with the same frames")
    a_repair_pairs_each_take_with_its_pictures(root, tmp_path / "out", [range(8), range(8, 16), range(16, 24)])


def test_a_wrong_count_of_frames_stops_a_resume(four):
    edit_json(four / "meta/info.json", total_frames=5)
    with pytest.raises(RecorderError, match=f"counts 5 frames, but the episodes have {4 * ROWS}"):
        create(four)


def test_a_broken_off_file_is_out_of_a_trainers_way_after_a_resume(four):
    other_tool.files_of(four, 7)[0].write_bytes(b"PAR1 no footer")
    record(four, [4])
    assert [episode.shown()[0] // 16 for episode in read_episodes(four)] == [0, 1, 2, 3, 4]
    assert [path.read_bytes() for path in four.glob(".strays/data/*/*")] == [b"PAR1 no footer"]


def test_unlisted_footage_survives_an_edit_and_stays_out_of_an_export(root, tmp_path):
    shared_files(root, "libx264", lengths=(8, 8, 8))
    video = next(root.rglob("*.mp4")).read_bytes()
    pq.write_table(pq.read_table(path := next(root.glob("data/*/*"))).slice(0, 16), path)
    pq.write_table(pq.read_table(path := root / other_tool.V3_LIST).slice(0, 2), path)
    edit_json(root / "meta/info.json", total_episodes=2, total_frames=16)
    command("export", root, "--output", out := tmp_path / "out")
    assert [episode.shown().tolist() for episode in read_episodes(out)] == [[*range(8)], [*range(8, 16)]]
    assert check(out).findings == []
    assert "frames of no listed episode" in command("discard", root, 0)
    assert [path.read_bytes() for path in root.glob(".strays/**/*.mp4.*")] == [video]


def test_a_sonic_dataset_has_no_statistics_for_groots_cleaning_to_outdate(root, tmp_path):
    features = FEATURES | {"teleop.smpl_pose": {"dtype": "float32", "shape": (6,)}}
    write(root, range(3), features=features, format="v2.1")
    assert not (root / "meta/stats.json").exists()
    (root / "meta/stats.json").write_text("{}")  # as training leaves it
    write(root, range(3, 6), range(6, 9), features=features)
    command("discard", root, 0)
    command("export", root, "--output", tmp_path / "old")
    command("export", root, "--output", tmp_path / "new", "--format", "v3.0")
    assert list(tmp_path.rglob("stats.json")) == [tmp_path / "new/meta/stats.json"]


def test_an_open_dataset_gives_its_own_rows_or_says_why_not(four):
    dataset, late = Dataset(four), Dataset(four)
    samples = Mixture(four, validation_share=0, image_size=(64, 96)).train
    record(four, [4])
    assert dataset[3]["action"][0, 0] == -4 * numbers_of(3)[0] and dataset.discarded is None
    command("discard", four, 1)
    assert number_on(dataset[0].frame(CAMERA, 1)) == 1 and samples[0]["episode_index"] == 0
    for read in (
        lambda: dataset[1]["observation.state"],
        lambda: dataset[2].frame(CAMERA, 0),
        lambda: samples[ROWS],
        lambda: late.everything,
        lambda: late.tasks,
    ):
        with pytest.raises(RecorderError, match="edited while it was being read"):
            read()


def test_an_open_dataset_notices_files_swapped_by_another_tool(four):
    dataset = Dataset(four)
    for one, two in zip(other_tool.files_of(four, 0), other_tool.files_of(four, 1), strict=True):
        spare = one.rename(one.with_suffix(".tmp"))
        two.rename(one), spare.rename(two)
    for read in (lambda: dataset[0]["action"], lambda: dataset[0].frame(CAMERA, 0)):
        with pytest.raises(RecorderError, match="no longer the same file"):
            read()


@pytest.mark.parametrize("name", ["v2.1", "v3.0"])
def test_released_recordings_keep_their_ids_when_reordered(real_data, root, name):
    foreign.writable_copy(real_data.with_name("released") / "5886fd2" / name, root)
    before = [(episode.id, episode.labels) for episode in Dataset(root)]
    assert all(name.startswith("t") for name, _ in before) and before[0][1].success
    other_tool.reorder(root, [1, 0])
    assert [(episode.id, episode.labels) for episode in Dataset(root)] == before[::-1]
    other_tool.change(root, lambda episodes: [episodes[1].only(range(10, 25))])
    assert (Dataset(root)[0].id, Dataset(root)[0].labels.success) == (before[0][0], True)


def test_a_recorded_take_keeps_its_checks_through_a_copy(root, tmp_path):
    root.mkdir()
    write_journal(root, "ta", batches("ta", 5))
    build(root)
    copy = shutil.copytree(root, tmp_path / "copy", copy_function=shutil.copyfile)
    assert Dataset(copy)[0].record == Dataset(root)[0].record and Dataset(copy)[0].record.measures


@given(st.integers(0, 2**32), st.integers(30, 2000), st.floats(0.5, 1))
def test_a_cut_is_told_from_another_take_that_rests_in_the_same_pose(seed, rows, share):
    random = np.random.default_rng(seed)
    take, other = random.normal(size=(2, rows, 6)).cumsum(axis=1)
    take[:10] = other[:10] = 0.25
    whole = content_of_rows([take])
    assert whole == content_of_rows([take[:, :2], np.float32(take[:, 2:])])
    assert len(whole.shared_rows(content_of_rows([take[random.random(rows) < share]]))) > 1
    assert not whole.shared_rows(content_of_rows([other]))
