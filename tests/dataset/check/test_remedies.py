"""Every remedy that `recorder check` can print, followed to the letter, leads to a sound dataset and does no harm."""

import json
import shutil
from unittest import mock

import cv2
import numpy as np
import pyarrow as pa
import pytest

from recorder import Dataset
from recorder.dataset.check.remedies import Remedy
from recorder.dataset.check.run import check, repair
from recorder.errors import DatasetError
from tests.support import faults, writing
from tests.support.faults import data, edit_features, edit_json, edit_table, edit_tables, video, with_column
from tests.support.other_tool import foreign_copy, reorder
from tests.support.pictures import number_on, numbered
from tests.support.raw import plant_raw
from tests.support.reading import fingerprint, read_episodes, read_json
from tests.support.remedies import NEW_TASK, Person, command
from tests.support.takes import wait_as_an_undo, wait_in_the_review_page
from tests.support.writing import CAMERA

TAKES = [range(10), range(100, 112), range(200, 214)]
ALL, WITHOUT_1 = [0, 1, 2], [0, 2]
ONLY_ADVICE = {Remedy.CAMERA_RATE, Remedy.CHECK_RIG, Remedy.REVIEW}  # these change no file


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    for version in ("v3.0", "v2.1"):
        writing.write(folder / version, *TAKES, format=version, encoder_options={"g": 1})
    return folder


@pytest.fixture
def clean(originals, root, version):
    return shutil.copytree(originals / version, root)


def info(**changes):
    return lambda root: edit_json(root / "meta/info.json", **changes)


def features(**changes):
    return lambda root: edit_features(root, **changes)


def text(name, content):
    return lambda root: (root / name).write_text(content)


def together(*plants):
    return lambda root: [plant(root) for plant in plants]


def column(number, name, values):
    return lambda root: edit_table(data(root, number), lambda table: with_column(table, name, values(len(table))))


def film(*numbers, **how):
    return lambda root: [faults.film(video(root, number), TAKES[number], **how) for number in numbers]


def without(name):
    return together(lambda root: edit_tables(root, lambda table: table.drop_columns([name])), features(**{name: None}))


def half_done(root):
    (root / ".recorder").mkdir()
    (root / ".recorder/plan.json").write_text('[{"do": "delete", "target": "meta/nothing"}]')


def link_videos(root):
    (root / "videos").symlink_to((root / "videos").rename(root.with_name("elsewhere")))


def other_version(root):
    edit_json(root / "meta/info.json", codebase_version="v2.1" if faults.is_v3(root) else "v3.0")


def annotate_and_add(root):
    assert command("annotate", root)[0] == 0
    with mock.patch("recorder.writers.workspace.workspace.update_scores"):  # as if it were killed before the update
        writing.write(root, range(300, 310))


def foreign_scores(root):
    faults.score(root, [0, 1], [10, 12])
    (root / "scores/progress.parquet").rename(root / "scores/their model.parquet")


def damage_discarded(root):
    assert command("discard", root, "0-1")[0] == 0
    video(root / "discarded", 0).unlink()


def blank_task(root):
    for path in root.glob("meta/tasks.*"):
        if path.suffix == ".jsonl":
            path.write_text('{"task_index": 0, "task": ""}\n')
        else:
            edit_table(path, lambda table: with_column(table, "task", [""]))


def zero_column(root):
    edit_tables(root, lambda table: with_column(table, "observation.force", np.zeros(len(table), np.float32)))


def with_nan(*numbers):
    return lambda root: [column(n, "action", lambda rows: [[np.nan] * 3] * rows)(root) for n in numbers]


def waiting_discard(root):
    wait_in_the_review_page(root, Dataset(root)[1].id, "too dark")


MODALITY = {"state": {"arm": {"start": 0, "end": 9}, "all": {"start": 0, "end": 3}}, "video": {"gone": {}}}
LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"
TWO_TASKS = {1: {"tasks": ["stack", "unstack"]}}
CASES = {  # how to plant it, a remedy that it must get, and the takes that must be left
    "half-done change": (half_done, Remedy.RECOVER, ALL),
    "cut info.json": (text("meta/info.json", "{"), Remedy.PUT_BACK, ALL),
    "no videos": (lambda root: shutil.rmtree(root / "videos"), Remedy.PUT_BACK, ALL),
    "pointer": (lambda root: video(root, 1).write_text(LFS_POINTER), Remedy.PUT_BACK, ALL),
    "wrong fps": (info(fps=10), Remedy.SET_VALUE, ALL),
    "wrong version": (other_version, Remedy.SET_VALUE, ALL),
    "misspelt version": (info(codebase_version="2"), Remedy.SET_VALUE, ALL),
    "unknown placeholder": (info(video_path="videos/{camera}.mp4"), Remedy.SET_VALUE, ALL),
    "path of no file": (info(data_path="rows.parquet"), Remedy.SET_VALUE, ALL),
    "linked videos": (link_videos, Remedy.COPY, ALL),
    "newer ledger": (text("meta/recorder/ledger.jsonl", '{"ledger": 9}\n'), Remedy.UPGRADE, ALL),
    "cut modality.json": (text("meta/modality.json", "{"), Remedy.CORRECT_FILE, ALL),
    "wrong entries": (text("meta/modality.json", json.dumps(MODALITY)), Remedy.CORRECT_ENTRY, ALL),
    "another tool's scores": (foreign_scores, Remedy.SCORE_ELSEWHERE, ALL),
    "missing video": (lambda root: video(root, 1).unlink(), Remedy.SET_ASIDE, WITHOUT_1),
    "first frame": (lambda root: faults.overwrite_frame(video(root, 1), 0), Remedy.SET_ASIDE, WITHOUT_1),
    "unsampled frame": (lambda root: faults.overwrite_frame(video(root, 1), 1), Remedy.SET_ASIDE_DEEP, WITHOUT_1),
    "odd column": (column(0, "mine", range), Remedy.DROP_COLUMN, ALL),
    "column of one episode": (
        together(column(1, "reward", range), features(reward={"dtype": "int64", "shape": [1]})),
        Remedy.DROP_COLUMN,
        ALL,
    ),
    "stale scores": (lambda root: faults.score(root, [0, 1, 2], [9, 10, 14]), Remedy.DROP_SCORES, ALL),
    "no raw files": (together(plant_raw, lambda root: shutil.rmtree(root / "raw")), Remedy.DROP_RAW, ALL),
    "cut raw file": (lambda root: text(f"raw/{plant_raw(root)[1]}.mcap", "")(root), Remedy.DROP_RAW, ALL),
    "one of two tasks": (
        together(without("task_index"), lambda root: faults.edit_list(root, TWO_TASKS)),
        Remedy.CLEAR_TASK,
        ALL,
    ),
    "no task_index": (without("task_index"), Remedy.REBUILD, ALL),
    "no episode_index": (without("episode_index"), Remedy.REBUILD, ALL),
    "no timestamp": (without("timestamp"), Remedy.REBUILD, ALL),
    "task_index in floats": (column(0, "task_index", np.zeros), Remedy.REBUILD, ALL),
    "task_index in lists": (column(0, "task_index", lambda rows: [[0]] * rows), Remedy.REBUILD, ALL),
    "timestamp in words": (column(1, "timestamp", lambda rows: ["noon"] * rows), Remedy.REBUILD, ALL),
    "wrong width": (features(action={"shape": [7]}), Remedy.REBUILD, ALL),
    "wrong type": (features(action={"dtype": "int32"}), Remedy.REBUILD, ALL),
    "wrong size": (film(0, 1, 2, size=(192, 128)), Remedy.REBUILD, ALL),
    "uneven frames": (film(1, times_ms=[40 + 33 * n + 9 * (n % 3) for n in range(12)]), Remedy.REBUILD, ALL),
    "slow video": (film(2, rate=25), Remedy.REBUILD, ALL),
    "split past the end": (info(splits={"train": "0:2", "test": "2:9"}), Remedy.REBUILD, ALL),
    "damaged discards": (damage_discarded, Remedy.CHECK_DISCARDED, [2]),
    "blank task": (blank_task, Remedy.RELABEL, ALL),
    "one of another size": (film(1, size=(192, 128)), Remedy.DISCARD_AS, WITHOUT_1),
    "one at another rate": (
        together(film(1, rate=15), column(1, "timestamp", lambda rows: np.arange(rows) / 15)),
        Remedy.DISCARD_AS,
        WITHOUT_1,
    ),
    "all flagged": (info(discarded_episode_indices=ALL), Remedy.DISCARD_AS, []),
    "poor takes": (with_nan(0, 1), Remedy.LOOK, [2]),
    "poor take behind a lost one": (together(with_nan(1), lambda root: video(root, 0).unlink()), Remedy.LOOK, [2]),
    "unscored": (annotate_and_add, Remedy.ANNOTATE, [0, 1, 2, 3]),
    "flagged": (info(discarded_episode_indices=[1]), Remedy.EXPORT_KEPT, WITHOUT_1),
    "waiting discard": (waiting_discard, Remedy.DISCARD_AS, WITHOUT_1),
    "waiting undo": (lambda root: wait_as_an_undo(root, Dataset(root)[1].id, "redo"), Remedy.RECOVER, WITHOUT_1),
    "cut list of discards": (text("meta/recorder/pending.json", "{"), Remedy.CORRECT_FILE, ALL),
    "copied episode": (
        together(lambda root: reorder(root, [0, 1, 2, 1]), lambda root: repair(root, print)),
        Remedy.DISCARD_AS,
        ALL,
    ),
    "scores after a swap": (
        together(lambda root: faults.score(root, ALL, [10, 12, 14]), lambda root: reorder(root, [0, 2])),
        Remedy.DROP_SCORES,
        WITHOUT_1,
    ),
    "zero column": (together(zero_column, lambda root: repair(root, print)), Remedy.LEAVE_OUT, ALL),
}


def test_each_remedy_has_a_case():
    assert {remedy for _, remedy, _ in CASES.values()} == set(Remedy) - ONLY_ADVICE


@pytest.mark.parametrize("case", CASES)
def test_following_the_remedies_leads_to_a_sound_dataset(originals, clean, version, case):
    plant, remedy, left = CASES[case]
    plant(clean)
    person = Person(clean, originals / version, deep=remedy is Remedy.SET_ASIDE_DEEP)
    assert remedy in {finding.kind for finding in check(clean, deep=person.deep).findings}
    person.follow_all()
    assert [f for f in check(person.root, deep=True).findings if f.kind is not Remedy.LEAVE_OUT] == []
    episodes = read_episodes(person.root)
    assert [list(episode.shown()) for episode in episodes] == [list([*TAKES, range(300, 310)][n]) for n in left]
    assert all(list(episode["observation.state"][:, 0]) == list(4 * episode.shown()) for episode in episodes)
    typed = {"blank task": ALL, "one of two tasks": [1]}.get(case, [])
    assert [each.tasks[0] for each in episodes] == [NEW_TASK if n in typed else writing.TASK for n in left]


@pytest.mark.slow
def test_the_remedies_in_json_name_episodes_by_id_so_that_their_order_does_not_matter(clean):
    together(with_nan(0, 1), info(total_frames=1))(clean)
    person = Person(clean)
    for finding in json.loads(command("check", clean, "--json")[1])["findings"]:
        person.follow(finding["remedy"].replace("DIR", f"'{clean}'"))
    assert [episode.shown()[0] for episode in read_episodes(clean)] == [200]


@pytest.mark.parametrize("case", [case for case, (_, remedy, _) in CASES.items() if remedy is Remedy.PUT_BACK])
def test_a_repair_waits_for_the_files_that_must_come_back(clean, case):
    CASES[case][0](clean)
    before = fingerprint(clean)
    with pytest.raises(DatasetError, match=r"[Pp]ut back a good copy"):
        repair(clean, print)
    assert fingerprint(clean) == before


def test_a_repair_sets_aside_the_video_that_stops_an_export(clean, tmp_path):
    faults.overwrite_frame(video(clean, 1), 1, b"\0")
    with pytest.raises(DatasetError, match=r"--repair$"):
        command("export", clean, "--output", tmp_path / "out")
    repair(clean, print)
    assert command("export", clean, "--output", tmp_path / "out")[0] == 0


def test_a_held_out_split_is_no_fault_and_outlives_a_repair(clean):
    info(splits={"train": "0:2"})(clean)
    assert check(clean).findings == []
    info(total_frames=1)(clean)
    repair(clean, print)
    assert read_json(clean / "meta/info.json")["splits"] == {"train": "0:2"}


def test_pictures_in_plain_bytes_are_read_exported_and_added_to(root, tmp_path, version):
    vectors = {key: feature for key, feature in writing.FEATURES.items() if key != CAMERA}
    writing.write(tmp_path / "ours", range(5), features=vectors, format=version)
    pngs = [cv2.imencode(".png", numbered(number)[..., ::-1])[1].tobytes() for number in range(5)]
    column(0, CAMERA, lambda _: pa.array(pngs))(foreign_copy(tmp_path / "ours", root))
    edit_features(root, **{CAMERA: writing.FEATURES[CAMERA] | {"dtype": "image"}})
    assert check(root, deep=True).findings == []
    writing.write(root, range(5, 8))
    assert command("export", root, "--output", tmp_path / "out")[0] == 0
    for dataset in map(Dataset, (root, tmp_path / "out")):
        assert [number_on(rgb) for episode in dataset for rgb in episode.frames(CAMERA)] == list(range(8))
    assert dataset[0].table([CAMERA])[0][0].as_py() == {"bytes": pngs[0], "path": None}


def test_whole_floats_in_the_list_are_read(originals, root):
    faults.edit_list(shutil.copytree(originals / "v3.0", root), {0: {f"videos/{CAMERA}/file_index": 0.0}})
    writing.write(root, range(300, 305))
    assert [number_on(episode.frame(CAMERA, 0)) for episode in Dataset(root)] == [0, 100, 200, 300]
    faults.edit_list(root, {1: {"data/file_index": 0.5}})
    with pytest.raises(DatasetError, match=r"data/file_index is 0\.5 in episode 1"):
        Dataset(root)


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("meta_data/info.json", {"codebase_version": "v1.6"}, "is a LeRobot v1.6 dataset"),
        ("meta_data/info.json", {"fps": 10}, "is a LeRobot v1.x dataset"),
        ("meta/info.json", {"codebase_version": "v4.0"}, "Upgrade the recorder"),
        ("meta/info.json", {"codebase_version": "v3.0", "fps": 1, "features": {}, "storage_format": "lance"}, "lance"),
        ("meta/episodes.jsonl", {}, "has lost its meta/info.json"),
        ("inner/meta/info.json", {}, "Did you mean"),
    ],
)
def test_a_folder_that_cannot_be_read_is_called_what_it_is(root, name, content, said):
    (root / name).parent.mkdir(parents=True)
    (root / name).write_text(json.dumps(content))
    for words in (["info"], ["check"], ["check", "--repair"]):
        with pytest.raises(DatasetError, match=said):
            command(*words, root)
