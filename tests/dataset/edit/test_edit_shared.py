"""Any run of edits, on a v3.0 dataset in which some neighbours share files, as LeRobot leaves them, and some do not."""

import shutil
from dataclasses import dataclass
from itertools import accumulate

import av
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from recorder import Dataset, RecorderError
from recorder.dataset.check.run import check
from recorder.dataset.edit.editor import editing
from tests.support.editing import B_FRAMES, command, contents, edit_json, numbers_of, record, set_episode_key, task_of
from tests.support.reading import fingerprint, read_episodes
from tests.support.writing import CAMERA, frame

TAKES = 4


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return record(tmp_path_factory.mktemp("original"), range(TAKES))


def share(root, data_files, video_files):
    """Moves each episode's rows and pictures to the file of that number."""
    tables = [pq.read_table(path) for path in sorted(root.glob("data/*/*"))]
    for path in (*root.glob("data/*/*"), *root.glob("videos/*/*/*"), *root.glob("meta/recorder/summary.*")):
        path.unlink()
    for file in set(data_files):
        rows = pa.concat_tables(table for table, its in zip(tables, data_files, strict=True) if its == file)
        pq.write_table(rows, root / f"data/chunk-000/file-{file:03d}.parquet")
    spans = []
    for file in sorted(set(video_files)):
        shown = []
        for take in (take for take, its in enumerate(video_files) if its == file):
            spans.append((len(shown), len(shown := [*shown, *numbers_of(take)])))
        with av.open(str(root / f"videos/{CAMERA}/chunk-000/file-{file:03d}.mp4"), "w") as video:
            stream = video.add_stream("libx264", 30, B_FRAMES["libx264"] | {"g": "3"})
            stream.codec_context.height, stream.codec_context.width, _ = frame(0)[CAMERA].shape
            for picture in [*(av.VideoFrame.from_ndarray(frame(number)[CAMERA]) for number in shown), None]:
                video.mux(stream.encode(picture))
    set_episode_key(root, "data/file_index", data_files)
    set_episode_key(root, f"videos/{CAMERA}/file_index", video_files)
    for name, rows in zip(("from", "to"), zip(*spans, strict=True), strict=True):
        set_episode_key(root, f"videos/{CAMERA}/{name}_timestamp", [row / 30 for row in rows])
    return root


@dataclass
class Take:
    id: str
    content: dict
    reason: str | None = None


def newest(root, count):
    return [Take(episode.id, content) for episode, content in zip(Dataset(root), contents(root), strict=True)][-count:]


def edit(root, main, pile, verb, take):
    """Both the dataset and its model."""
    source, target = (pile, main) if verb == "restore" else (main, pile)
    with editing(root) as editor:
        if verb == "relabel":
            editor.apply(relabel={take.id: "new"})
            take.content |= {"tasks": ["new"], "task": ["new"] * len(take.content["task"])}
            return
        take.reason = None if verb == "restore" else verb
        change = {"discard": {take.id: verb}} if take.reason else {"restore": [take.id]}
        editor.apply(**change, in_place=verb == "flagged")
    if verb != "flagged" and take in source:
        source.remove(take)
        target.append(take)


def assert_holds(root, takes):
    assert contents(root) == [take.content for take in takes]  # which also finds missing and unlisted files
    if takes:
        assert [(episode.id, episode.reason) for episode in Dataset(root)] == [(t.id, t.reason) for t in takes]
        assert {finding.code for finding in check(root).findings} <= {"flagged", "take"}


FILES = st.lists(st.booleans(), min_size=TAKES - 1, max_size=TAKES - 1).map(lambda new: [*accumulate(new, initial=0)])
VERBS = st.sampled_from(["operator", "append", "restore", "flagged", "relabel", "v3.0", "v2.1"])
STEPS = st.lists(st.tuples(VERBS, st.integers(0, TAKES)), min_size=3, max_size=4)  # takes count from the last


@pytest.mark.slow
@settings(max_examples=12)
@given(data_files=FILES, video_files=FILES, appended=st.booleans(), steps=STEPS)
@example(data_files=[0] * TAKES, video_files=[0] * TAKES, appended=True, steps=[("operator", 0), ("restore", 0)])
def test_no_edit_harms_an_episode_that_shares_a_file(
    original, tmp_path_factory, data_files, video_files, appended, steps
):
    root = share(shutil.copytree(original, tmp_path_factory.mktemp("shared") / "set"), data_files, video_files)
    main, pile = newest(root, TAKES), []
    for number, (verb, back) in enumerate([("append", 0)] * appended + steps, TAKES):
        takes = (main + pile if verb == "restore" else pile + main)[::-1]
        if verb == "append":
            last = read_episodes(record(root, [number]))[-1]
            assert (list(last.shown()), last.tasks) == (list(numbers_of(number)), [task_of(number)])
            main += newest(root, 1)
        elif verb in ("v3.0", "v2.1"):
            takes = takes[: back + 1][::-1]
            options = ["--format", verb, "--include", "all", "--link", "--episodes", ",".join(t.id for t in takes)]
            command("export", root, "--output", root := root.with_name(str(number)), *options)
            main, pile = [Take(take.id, take.content) for take in takes], []
        else:
            edit(root, main, pile, verb, takes[back % len(takes)])
        assert_holds(root, main)
        assert_holds(root / "discarded", pile)


@pytest.mark.slow
@pytest.mark.parametrize("listed", [[0, 1, 2, 3], [0, 2, 3], [0, 1, 2]], ids=str)
def test_an_episode_that_is_not_counted_is_not_deleted_with_its_file(original, root, listed):
    share(shutil.copytree(original, root), [0] * TAKES, [0] * TAKES)
    path = root / "meta/episodes/chunk-000/file-000.parquet"
    pq.write_table(pq.read_table(path).take(listed), path)
    edit_json(root / "meta/info.json", total_episodes=TAKES - 1)
    before = fingerprint(root)
    with pytest.raises(RecorderError, match="--repair"):
        command("discard", root, 0)
    with pytest.raises(RecorderError, match="--repair"):
        command("export", root, "--output", root.with_name("out"))
    assert fingerprint(root) == before
    command("check", root, "--repair")
    command("discard", root, 0)
    left = [episode.shown()[0] // 100 for episode in read_episodes(root)]
    assert left == [1, 2, 3] or (left == listed[1:] and list(root.glob(".strays/**/*.mp4.aside")))
