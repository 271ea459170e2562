"""`recorder.Dataset`, and what every command makes of a dataset that is damaged or leads elsewhere."""

import json
import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recorder import Dataset, RecorderError
from tests.support import foreign
from tests.support.command import run
from tests.support.editing import B_FRAMES, SCORES, annotate, command, edit_json, record, set_episode_key, shared_files
from tests.support.reading import fingerprint, read_episodes, read_json
from tests.support.writing import CAMERA

WRONG = [None, -1, "x", [[]], {"a": 1}, 1e400]


@pytest.fixture(scope="module", params=["v3.0", "v2.1"])
def original(request, tmp_path_factory):
    root = annotate(record(tmp_path_factory.mktemp("original"), range(3), request.param))
    command("discard", root, 2)
    return root


@pytest.mark.parametrize("encoder", B_FRAMES)
def test_any_frame_comes_exactly_in_any_order(root, encoder):
    expected = read_episodes(shared_files(root, encoder))
    wanted = [(number, row) for number, episode in enumerate(expected) for row in range(len(episode))]
    wanted += [*wanted[::-1], *np.random.default_rng(0).permutation(wanted).tolist()]
    with Dataset(root) as dataset, ThreadPoolExecutor(2) as pool:
        found = pool.map(lambda place: dataset[place[0]].frame("front", place[1]), wanted)
        for (number, row), picture in zip(wanted, found, strict=True):
            assert np.array_equal(picture, expected[number].frames[CAMERA][row])
        copy = pickle.loads(pickle.dumps(dataset))
        assert np.array_equal(copy[-1].frame(CAMERA, -1), expected[-1].frames[CAMERA][-1])
        for key in ("action", "index", "action"):
            assert all(np.array_equal(dataset[n][key], episode[key]) for n, episode in enumerate(expected))


def test_real_data_reads_alike_in_both_formats(real_data):
    old, new, sim = (Dataset(real_data / name) for name in ("g1_real_v21", "g1_real_v30", "gr1_sim_v20"))
    assert [sum(map(len, dataset)) for dataset in (old, new, sim)] == [1038, 1038, 2096] and old.tasks == new.tasks
    for one, two in zip(old, new, strict=True):
        assert all(np.array_equal(values, two[key]) for key, values in one.columns().items())
        assert np.array_equal(one.frame(old.cameras[0], 101), two.frame(old.cameras[0], 101))
    assert sim[4]["observation.state"].dtype == np.float64 and sim[4].frame("ego_view", -1).shape == (256, 256, 3)


def test_rows_verdicts_and_types_need_no_video(root):
    shutil.rmtree(foreign.groot_export(root) / "videos")
    dataset = Dataset(root)
    assert [(e.verdict, e.reason, e.task) for e in dataset] == [
        ("kept", None, "demo"),
        ("discarded", "flagged", "demo"),
    ]
    assert dataset[1]["action"].dtype == np.float64 and dataset[1]["index"].tolist() == list(range(10, 20))
    assert [episode.id for episode in dataset] == [episode.id for episode in Dataset(root)]
    for message, read in {
        "missing or damaged": lambda: dataset[0].frame("front", 0),
        "Did you mean 'action'": lambda: dataset[0]["acton"],
        "no camera": lambda: dataset[0].frame("wrist", 0),
        "0 to 1": lambda: dataset[2],
    }.items():
        with pytest.raises(RecorderError, match=message):
            read()


def test_an_unknown_users_home_is_taken_for_a_folder_name():
    with pytest.raises(RecorderError, match="~no-such-user"):
        Dataset("~no-such-user/x")


@pytest.mark.slow
def test_a_folder_that_is_no_dataset_gets_one_line_and_stays_as_it_is(tmp_path):
    (tmp_path / "notes").write_text("mine")
    for folder in (tmp_path, tmp_path / "notes", tmp_path / "absent"):
        for name, *rest in (["discard", 0], ["restore", 0], ["relabel", 0, "--task", "x"], ["merge", "--output", "o"]):
            with pytest.raises(RecorderError, match="is not a LeRobot dataset"):
                command(name, folder, *rest)
    done = run("export", tmp_path, "--output", tmp_path / "out")
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1
    assert list(fingerprint(tmp_path)) == ["notes"]


def assert_refused(root, tmp_path, message):
    before = fingerprint(tmp_path)
    for arguments in (["discard", root, 0], ["export", root, "--output", tmp_path / "out"]):
        with pytest.raises(RecorderError, match=message):
            command(*arguments)
    assert fingerprint(tmp_path) == before


@pytest.mark.parametrize("template", ["../mine.mp4", "{tmp}/mine.mp4", "{{video_key.__class__}}"])
def test_a_template_cannot_lead_outside(original, root, tmp_path, template):
    shutil.copy(next(shutil.copytree(original, root).rglob("*.mp4")), tmp_path / "mine.mp4")
    edit_json(root / "meta/info.json", video_path=template.format(tmp=tmp_path))
    assert_refused(root, tmp_path, "outside it|plain placeholders")


@pytest.mark.parametrize("name", ["data", "data/*/*", "videos/*/*/*", "meta/tasks.*", "discarded", "scores"])
def test_a_link_cannot_lead_outside(original, root, tmp_path, name):
    path = max(shutil.copytree(original, root).glob(name))
    path.rename(tmp_path / "mine")
    path.symlink_to(tmp_path / "mine")
    assert_refused(root, tmp_path, "leads outside")


def test_a_pipe_is_not_waited_for(original, root, tmp_path):
    (path := max(shutil.copytree(original, root).glob("data/*/*"))).unlink()
    os.mkfifo(path)
    assert_refused(root, tmp_path, "not a plain file")


def damages(root):
    """Each spoils one field, with any value."""

    def in_json(name, *way):
        def spoil(value):
            text = (root / name).read_text()
            *earlier, last = text.splitlines() if name.endswith("l") else [text]
            place = content = json.loads(last)
            for key in way[:-1]:
                place = place[key]
            place[way[-1]] = value
            (root / name).write_text("\n".join([*earlier, json.dumps(content)]) + "\n")

        return spoil

    def in_table(path, name):
        def spoil(value):
            table = pq.read_table(path)
            pq.write_table(table.drop_columns(name).append_column(name, pa.array([value] * len(table))), path)

        return spoil

    yield from (in_json("meta/info.json", key) for key in read_json(root / "meta/info.json"))
    for key in (CAMERA, "action", "timestamp", "task_index"):
        yield from (in_json("meta/info.json", "features", key, name) for name in ("dtype", "shape", "names", "info"))
    yield from (in_json("meta/recorder/ledger.jsonl", key) for key in ("id", "length", "pixels", "reason"))
    yield from (in_table(min(root.glob("data/*/*")), key) for key in ("action", "timestamp", "task_index"))
    yield in_table(root / SCORES, "frame_index")
    if (root / "meta/tasks.jsonl").exists():
        yield from (in_json("meta/tasks.jsonl", key) for key in ("task", "task_index"))
        yield from (in_json("meta/episodes.jsonl", key) for key in ("episode_index", "tasks", "length"))
        yield in_json("meta/episodes_stats.jsonl", "stats")
    else:
        yield from (in_table(root / "meta/tasks.parquet", key) for key in ("task", "task_index"))
        for key in ("episode_index", "tasks", "length", "data/file_index", f"videos/{CAMERA}/from_timestamp"):
            yield lambda value, key=key: set_episode_key(root, key, [value] * 2)


@pytest.mark.slow
@pytest.mark.parametrize("every", [7, pytest.param(1, marks=pytest.mark.heavy)])
def test_metadata_of_the_wrong_type_gives_one_line_or_does_no_harm(original, root, tmp_path, every):
    shutil.copytree(original, root)
    refused = 0
    for spoil, value in [(spoil, value) for spoil in damages(root) for value in WRONG][::every]:
        for folder in tmp_path.iterdir():
            shutil.rmtree(folder)
        shutil.copytree(original, root)
        spoil(value)
        for arguments in (["export", root, "--output", tmp_path / "out", "--format", "v3.0"], ["discard", root, 1]):
            try:
                command(*arguments)
            except RecorderError as error:
                assert all(line.startswith("  recorder ") for line in str(error).splitlines()[1:])  # a remedy
                refused += 1
    assert refused > 200 / every
