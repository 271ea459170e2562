"""Small datasets to edit, the editing commands run in this process, and what a dataset holds in comparable form."""

import hashlib
import json
import re
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from click.testing import CliRunner

from apps.main import cli
from recorder import Dataset
from recorder.dataset.compose.target import TargetFeatures
from recorder.dataset.edit.editor import editing
from recorder.media.encode import encode_frame

from .reading import read_episodes, read_json, read_lines
from .writing import CAMERA, add, create, frame, write

RENUMBERED = ("index", "episode_index", "task_index")
SCORES = "scores/progress.parquet"
B_FRAMES = {
    "libx264": {"bf": "3", "b_strategy": "0", "g": "8", "sc_threshold": "0"},
    "libx265": {"x265-params": "keyint=8:bframes=3:b-adapt=0:scenecut=0:log-level=none:pools=none"},
    "libsvtav1": {"g": "8", "preset": "12"},
}


def command(*arguments):
    """Returns what it printed, less the progress lines of a slow run, and raises what it raised."""
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return re.sub(r"(?m)^[\w ]+: [\d,]+ of [\d,]+\n", "", result.output)


def numbers_of(take):
    return range(100 * take, 100 * take + 3 + take % 3)


def task_of(take):
    return f"task {take % 2}"


def record(root, takes, version=None):
    for take in takes:
        with create(root, task=task_of(take), format=version, collection_info={"operator": f"op {take}"}) as writer:
            add(writer, numbers_of(take))
            writer.save_episode()
    return root


def edit_json(path, **changes):
    path.write_text(json.dumps(read_json(path) | changes))


def set_episode_key(root, name, values):
    if (path := root / "meta/episodes.jsonl").exists():
        lines = (line | {name: value} for line, value in zip(read_lines(path), values, strict=True))
        path.write_text("".join(json.dumps(line) + "\n" for line in lines))
        return
    table = pq.read_table(path := root / "meta/episodes/chunk-000/file-000.parquet")
    pq.write_table(table.drop_columns({name} & {*table.column_names}).append_column(name, pa.array(values)), path)


def annotate(root):
    """A label, a key of another tool's and scores, each of which tells its take."""
    dataset = Dataset(root)
    takes = [int(episode["observation.state"][0, 0]) // 400 for episode in dataset]
    set_episode_key(root, "their_key", [[take, take] for take in takes])
    keys = ("index", "episode_index", "frame_index")
    scores = {key: np.concatenate([episode[key] for episode in dataset]) for key in keys}
    scores["progress"] = np.float32([number for take in takes for number in numbers_of(take)])
    signal = {"description": "its picture", "greater_is_better": True}
    totals = {"repo_id": "local/test", "total_episodes": len(takes), "total_frames": len(scores["index"])}
    metadata = {"format": "lerobot.scores", "schema_version": "1", "dataset": json.dumps(totals)}
    metadata["info"] = json.dumps({"signals": {"progress": signal}})
    (root / "scores").mkdir()
    pq.write_table(pa.table(scores, metadata={f"lerobot.scores.{k}": v for k, v in metadata.items()}), root / SCORES)
    with editing(root) as editor:
        editor.amend({e.id: {"labels": {"note": f"note {take}"}} for e, take in zip(dataset, takes, strict=True)})
    return root


def tasks_in(root):
    if (root / "meta/tasks.jsonl").exists():
        return {line["task_index"]: line["task"] for line in read_lines(root / "meta/tasks.jsonl")}
    return {row["task_index"]: row["task"] for row in pq.read_table(root / "meta/tasks.parquet").to_pylist()}


def contents(root, pictures=True):
    """For each episode, by the independent reader, all that renumbering must not change."""
    found = []
    for episode in read_episodes(root, pictures):
        tasks = tasks_in(root)
        values = {key: column.tolist() for key, column in episode.columns.items() if key not in RENUMBERED}
        values["timestamp"] = np.float32(values["timestamp"]).tolist()  # each format has its own type
        digests = {key: [hashlib.sha1(rgb).hexdigest() for rgb in map(bytes, f)] for key, f in episode.frames.items()}
        found.append(values | digests | {"tasks": episode.tasks, "task": [tasks[n] for n in episode["task_index"]]})
    return found


def shared_files(root: Path, encoder, lengths=(8, 5, 11), options=None):
    """v3.0, with one data file and one video with B-frames. Keyframes are 8 apart; the third starts between two."""
    starts = np.cumsum([0, *lengths])
    write(root, *map(range, starts, starts[1:]), vcodec=encoder)
    files = sorted(root.glob("data/*/*"))
    rows = pa.concat_tables(map(pq.read_table, files))
    for path in (*files, *root.glob("videos/*/*/*"), *root.glob("meta/recorder/*")):
        path.unlink()
    pq.write_table(rows, files[0])
    with av.open(str(root / f"videos/{CAMERA}/chunk-000/file-000.mp4"), "w") as video:
        stream = video.add_stream(encoder, 30, options or B_FRAMES[encoder])
        stream.codec_context.height, stream.codec_context.width, _ = frame(0)[CAMERA].shape
        for number in range(starts[-1]):
            noise = np.random.default_rng(number).integers(0, 8, frame(0)[CAMERA].shape, np.uint8)
            video.mux(encode_frame(stream, av.VideoFrame.from_ndarray(frame(number)[CAMERA] + noise)))
        video.mux(stream.encode(None))
    for name in ("data/file_index", f"videos/{CAMERA}/file_index"):
        set_episode_key(root, name, [0] * len(lengths))
    set_episode_key(root, f"videos/{CAMERA}/from_timestamp", starts[:-1] / 30)
    set_episode_key(root, f"videos/{CAMERA}/to_timestamp", starts[1:] / 30)
    return root


def remove_all_episodes(root):
    with editing(root) as editor:
        editor.rebuild(editor.dataset, [], TargetFeatures.for_edit([editor.dataset], print), {})


def with_stills(root, version):
    """Two episodes whose camera is a column of PNGs, as only LeRobot begins a dataset."""
    write(root, range(3), format=version)
    remove_all_episodes(root)
    features = read_json(root / "meta/info.json")["features"]
    features[CAMERA] = {"dtype": "image", "shape": features[CAMERA]["shape"], "names": features[CAMERA]["names"]}
    edit_json(root / "meta/info.json", features=features, video_path=None)
    write(root, range(3), range(10, 14))
    return root
