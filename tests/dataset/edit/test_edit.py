"""`discard`, `restore` and `relabel`."""

import json
import os
import shutil
from dataclasses import dataclass

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recorder import Dataset, RecorderError
from recorder.dataset.edit.editor import Editor, editing
from tests.support import foreign
from tests.support.crashes import essence, image_of, restore, watched
from tests.support.editing import (
    SCORES,
    annotate,
    command,
    contents,
    edit_json,
    numbers_of,
    record,
    shared_files,
    task_of,
    tasks_in,
)
from tests.support.reading import fingerprint, read_episodes, read_json
from tests.support.writing import CAMERA, add, create, write

TAKES = 4


@pytest.fixture(scope="module", params=["v3.0", "v2.1"])
def original(request, tmp_path_factory):
    return annotate(record(tmp_path_factory.mktemp("original"), range(TAKES), request.param))


@pytest.fixture
def recorded(original, root):
    return shutil.copytree(original, root)


@dataclass
class Take:
    number: int
    id: str
    task: str
    reason: str | None = None


def takes_in(root):
    return [Take(number, episode.id, task_of(number)) for number, episode in enumerate(Dataset(root))]


def assert_statistics(root, counted):
    states = [4 * number for take in counted for number in numbers_of(take.number)]
    stats = read_json(root / "meta/stats.json").get("observation.state") if states else None
    for name, value in {"min": np.min, "max": np.max, "mean": np.mean, "std": np.std}.items() if states else ():
        assert stats[name][0] == pytest.approx(value(states))
    assert not states or stats["q99"][0] == pytest.approx(np.quantile(states, 0.99))


def assert_holds(root, takes, pictures=False):
    stored, dataset = read_episodes(root, pictures), Dataset(root)
    scores = pq.read_table(root / SCORES) if takes else None
    for take, episode, rows in zip(takes, dataset, stored, strict=True):
        assert (episode.id, episode.reason, episode.tasks) == (take.id, take.reason, [take.task])
        assert (episode.collection.operator, episode.labels.note) == (f"op {take.number}", f"note {take.number}")
        assert episode.entry.extra == {"their_key": [take.number] * 2}
        assert list(rows["observation.state"][:, 0] / 4) == list(numbers_of(take.number))
        assert not pictures or list(rows.shown()) == list(numbers_of(take.number))
        assert {tasks_in(root)[number] for number in rows["task_index"]} == {take.task}
    if takes:
        assert scores["progress"].to_pylist() == [number for take in takes for number in numbers_of(take.number)]
        for key in ("index", "episode_index", "frame_index"):
            assert scores[key].to_pylist() == [value for rows in stored for value in rows[key]]
        assert json.loads(scores.schema.metadata[b"lerobot.scores.dataset"])["total_frames"] == len(scores)
        per_episode = dataset.layout.episode_stats(["index"])
        assert [per_episode[n]["index"]["max"] for n in range(len(takes))] == [[rows["index"][-1]] for rows in stored]
    assert dataset.info.discarded_episode_indices == [n for n, take in enumerate(takes) if take.reason]
    assert_statistics(root, [take for take in takes if dataset.holds_discards or not take.reason])


def apply_to_model(main, pile, verb, chosen):
    for take in chosen:
        if verb in ("task 0", "new task"):
            take.task = verb
            continue
        take.reason = None if verb == "restore" else verb
        source, target = (pile, main) if verb == "restore" else (main, pile)
        if verb != "flagged" and take in source:
            source.remove(take)
            target.append(take)


VERBS = st.sampled_from(["operator", "restore", "flagged", "task 0", "new task"])
EDITS = st.tuples(VERBS, st.lists(st.integers(0, TAKES - 1), min_size=1, unique=True))


@pytest.mark.slow
@settings(max_examples=10)
@given(edits=st.lists(EDITS, min_size=3, max_size=5))
def test_everything_follows_its_episode_through_any_edits(original, tmp_path_factory, edits):
    root = shutil.copytree(original, tmp_path_factory.mktemp("edited") / "set")
    takes = takes_in(root)
    main, pile = list(takes), []
    with editing(root) as editor:
        for verb, numbers in edits:
            ids = [takes[number].id for number in numbers]
            if verb == "restore":
                editor.apply(restore=ids)
            elif verb in ("operator", "flagged"):
                editor.apply(discard=dict.fromkeys(ids, verb), in_place=verb == "flagged")
            else:
                editor.apply(relabel=dict.fromkeys(ids, verb))
            apply_to_model(main, pile, verb, [takes[number] for number in numbers])
            assert_statistics(root, [take for take in main if not take.reason])
    assert_holds(root, main, pictures=True)
    if pile:
        assert_holds(root / "discarded", pile, pictures=True)
    assert (root / "discarded").exists() == bool(pile)


@pytest.mark.slow
def test_the_commands_print_how_numbers_moved(recorded):
    ids = [episode.id for episode in Dataset(recorded)]
    assert command("discard", recorded, 1).splitlines()[:2] == [f"1 -> discarded/0  ({ids[1]})", "2-3 -> 1-2"]
    command("discard", recorded, ids[0].upper(), "--reason", "Blurred")
    command("relabel", recorded, "discarded/1", "--task", "naïve")
    assert command("restore", recorded, 1).splitlines()[0] == f"discarded/1 -> 2  ({ids[0]})"
    expected = [(ids[2], "task 0", None), (ids[3], "task 1", None), (ids[0], "naïve", None)]
    assert [(e.id, e.task, e.reason) for e in Dataset(recorded).everything] == [
        *expected,
        (ids[1], "task 1", "operator"),
    ]


def test_a_refused_edit_changes_nothing(recorded):
    before = fingerprint(recorded)
    refusals = {
        "no episode 9": ["discard", recorded, 0, 9],
        "no episode 99999": ["discard", recorded, "9" * 5000 + "-" + "9" * 5000],
        "not discarded": ["restore", recorded, 0],
        "task is empty": ["relabel", recorded, 0, "--task", " "],
    }
    for message, arguments in refusals.items():
        with pytest.raises(RecorderError, match=message):
            command(*arguments)
    with editing(recorded), pytest.raises(RecorderError, match="in use"):
        command("discard", recorded, 0)
    sorted(recorded.rglob("*.mp4"))[-1].rename(aside := recorded.with_name("aside"))
    with pytest.raises(RecorderError, match="missing or damaged"):
        command("discard", recorded, 0)
    assert len(before.items() ^ fingerprint(recorded).items()) == 1 and aside.exists()


def test_recording_goes_on_after_either_folder_is_emptied(recorded):
    command("discard", recorded, "0-3")
    assert read_episodes(recorded) == [] and not (recorded / "data").exists()
    record(recorded, [7])
    command("restore", recorded, "0-3")
    assert not (recorded / "discarded").exists()
    with create(recorded) as writer:
        add(writer, numbers_of(8))
        writer.save_episode_as_discarded()
    record(recorded, [9])
    assert [episode.shown()[0] for episode in read_episodes(recorded)] == [700, 0, 100, 200, 300, 900]
    assert [episode.shown()[0] for episode in read_episodes(recorded / "discarded")] == [800]
    assert_statistics(recorded, [Take(number, "", "") for number in (7, 0, 1, 2, 3, 9)])


@pytest.mark.slow
def test_undoing_the_last_verdict_neither_reads_nor_writes_earlier_episodes(recorded):
    with create(recorded) as writer:
        add(writer, numbers_of(5))
        last = writer.save_episode().result().take
        earlier = {path: path.read_bytes() for path in sorted(recorded.glob("data/*/*"))[1 : TAKES - 1]}
        for path in earlier:
            status = path.stat()  # unreadable, in a way that only reading it would show
            path.write_bytes(bytes(status.st_size))
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        editor = Editor(writer._store, print)
        for _ in range(2):
            editor.apply(discard={last: "operator"})
            assert_statistics(recorded, takes_in(recorded))
            editor.apply(restore=[last])
        add(writer, numbers_of(6))
        writer.save_episode()
    for path, content in earlier.items():
        assert path.read_bytes() == bytes(len(content))
        path.write_bytes(content)
    assert [episode.shown()[0] for episode in read_episodes(recorded)] == [0, 100, 200, 300, 500, 600]
    assert_statistics(recorded, [Take(number, "", "") for number in (0, 1, 2, 3, 5, 6)])


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    "edit",
    [
        ("discard", 0),
        pytest.param(("reshape", "--rename", "front=top", "--drop", "half"), marks=pytest.mark.heavy),
        pytest.param(("discard", 0, 1), marks=pytest.mark.heavy),
        pytest.param(("restore", 0), marks=pytest.mark.heavy),
        pytest.param(("relabel", 1, "--task", "other"), marks=pytest.mark.heavy),
    ],
    ids=str,
)
def test_a_kill_or_power_cut_at_any_step_leaves_the_old_state_or_the_new(root, version, edit):
    def settled():
        Dataset(root)
        files = image_of(root).items()
        return {name: content for name, content in files if content is not None and not name.startswith(".recorder/")}

    write(root, range(2), range(2, 5), format=version)
    if edit[0] == "restore":
        command("discard", root, 0)
    old = settled()
    with watched(root) as disk:
        command(edit[0], root, *edit[1:])
    new, outcomes = settled(), []
    for image in {essence(image): image for image in disk.images}.values():
        restore(image, root)
        outcomes.append([old, new].index(settled()))
    assert set(outcomes) == {0, 1} and len(outcomes) > 20


@pytest.mark.parametrize("name", ["g1_real_v21", "g1_real_v30"])
def test_real_data_survives_a_discard_and_a_restore(real_data, root, name):
    before = Dataset(foreign.writable_copy(real_data / name, root))
    expected = {e.id: (e["action"], e.frame(before.cameras[0], 0), e.frame(before.cameras[0], -1)) for e in before}
    command("discard", root, 1)
    command("restore", root, 0)
    after = Dataset(root)
    assert [episode.id for episode in after] == [before[n].id for n in (0, 2, 3, 1)]
    for episode in after:
        found = episode["action"], episode.frame(after.cameras[0], 0), episode.frame(after.cameras[0], -1)
        assert all(map(np.array_equal, found, expected[episode.id]))
    assert len(read_episodes(root, pictures=False)) == 4


def test_groots_annotations_follow_a_relabel_in_v20(real_data, root):
    def texts(dataset, number):
        columns = [key for key in dataset.features if key.startswith("annotation.")]
        return [{dataset.tasks[n] for n in dataset[number][key].tolist()} for key in columns]

    before = Dataset(foreign.writable_copy(real_data / "gr1_sim_v20", root))
    expected = [texts(before, number) for number in range(5)]
    command("relabel", root, 0, "--task", "something else")
    after = Dataset(root)
    assert after.info.codebase_version == "v2.0" and after[0].tasks == ["something else", *before[0].tasks[1:]]
    assert [texts(after, number) for number in range(5)] == [[{"something else"}, expected[0][1]], *expected[1:]]


def test_a_flag_is_lifted_and_a_stray_video_in_the_way_is_kept(root):
    foreign.groot_export(root)
    command("restore", root, 1)
    assert [episode.verdict for episode in Dataset(root)] == ["kept", "kept"]
    command("discard", root, 1)
    (root / foreign.GROOT_STRAY.replace("2.mp4", "1.mp4")).write_bytes(b"in the way")
    command("restore", root, 0)
    assert [episode.shown()[0] for episode in read_episodes(root)] == [1000, 2000]
    assert {path.read_bytes() for path in (root / ".strays").rglob("*.mp4.*")} == {b"unfinished", b"in the way"}


@pytest.mark.slow
def test_shared_files_are_edited_without_changing_a_picture(root):
    before = contents(shared_files(root, "libx264"))
    command("relabel", root, 0, "--task", before[0]["tasks"][0])
    assert contents(root) == before and len(list(root.rglob("*.mp4"))) == 1
    command("discard", root, 1)
    assert contents(root) == before[::2] and contents(root / "discarded") == [before[1]]
    write(root, range(50, 53))
    assert contents(root)[:2] == before[::2] and list(read_episodes(root)[2].shown()) == [50, 51, 52]


@pytest.mark.slow
def test_the_first_episode_of_a_shared_video_keeps_it_when_one_is_restored(root):
    before = contents(shared_files(root, "libx264"))
    write(root, range(50, 53))
    command("discard", root, 3)
    command("restore", root, 0)
    assert contents(root)[:3] == before


def test_a_list_that_lacks_episodes_is_not_edited(root):
    edit_json(shared_files(root, "libx264") / "meta/info.json", total_episodes=4)
    with pytest.raises(RecorderError, match="counts 4 episodes, and lists 3"):
        command("discard", root, 0)


def test_a_ledger_with_a_repeated_id_and_damaged_histograms_loses_no_episode(recorded):
    path, dataset = recorded / "meta/recorder/ledger.jsonl", Dataset(recorded)
    text = path.read_text().replace(dataset[2].id, dataset[1].id)
    path.write_text(text.replace(dataset[3].record.pixels[CAMERA], "?"))
    command("discard", recorded, 2)
    assert [episode.shown()[0] for episode in read_episodes(recorded)] == [0, 100, 300]
