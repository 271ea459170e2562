"""Faults to plant in a dataset of three episodes, each with a file of its own."""

import json
import shutil
from fractions import Fraction

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recorder.media.encode import encode_frame

from .other_tool import V3_LIST
from .pictures import SIZE, numbered
from .reading import read_json, read_lines
from .writing import CAMERA


def data(root, number):
    return sorted(root.glob("data/*/*.parquet"))[number]


def video(root, number):
    return sorted((root / "videos").rglob("*.mp4"))[number]


def is_v3(root):
    return (root / "meta/tasks.parquet").exists()


def edit_json(path, **changes):
    path.write_text(json.dumps(read_json(path) | changes))


def edit_column(path, name, change):
    table = pq.read_table(path)
    values = pa.array(change(np.array(table[name].to_pylist())).tolist(), table[name].type)
    pq.write_table(table.set_column(table.column_names.index(name), name, values), path)


def edit_table(path, change):
    pq.write_table(change(pq.read_table(path).replace_schema_metadata()), path)


def edit_tables(root, change):
    for path in root.glob("data/*/*.parquet"):
        edit_table(path, change)


def with_column(table, name, values):
    """In whichever type the values have."""
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | {name: values})


def edit_features(root, **changes):
    """Each key's value is a change to that feature, or None to delete it."""
    features = read_json(root / "meta/info.json")["features"]
    features |= {key: change and features.get(key, {}) | change for key, change in changes.items()}
    edit_json(root / "meta/info.json", features={key: feature for key, feature in features.items() if feature})


def edit_list(root, changes):
    """New values by episode and column, in either format's list."""
    if is_v3(root):
        rows = [row | changes.get(n, {}) for n, row in enumerate(pq.read_table(root / V3_LIST).to_pylist())]
        pq.write_table(pa.Table.from_pylist(rows), root / V3_LIST)
    else:
        lines = [line | changes.get(n, {}) for n, line in enumerate(read_lines(root / "meta/episodes.jsonl"))]
        (root / "meta/episodes.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))


def swap(one, other):
    content = one.read_bytes()
    one.write_bytes(other.read_bytes())
    other.write_bytes(content)


def film(path, numbers, size=SIZE, rate=30, times_ms=None, codec="libx264"):
    with av.open(str(path), "w", format="mp4") as file:
        stream = file.add_stream(codec, rate)
        stream.codec_context.width, stream.codec_context.height = size
        if times_ms is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        for row, number in enumerate(numbers):
            frame = av.VideoFrame.from_ndarray(numbered(number, size))
            frame.pts = row if times_ms is None else times_ms[row]
            file.mux(encode_frame(stream, frame))
        file.mux(stream.encode(None))


def overwrite_frame(path, number, byte=b"\xff"):
    with av.open(str(path)) as file:
        at, size = [(packet.pos, packet.size) for packet in file.demux()][number]
    with path.open("r+b") as file:
        file.seek(at)
        file.write(byte * size)


def share_files(root, takes, groups):
    """Puts each group of a v3.0 dataset's episodes into one table and one video, as LeRobot does."""
    tables, videos, changes = (
        [data(root, n) for n in range(len(takes))],
        [video(root, n) for n in range(len(takes))],
        {},
    )
    for file, group in enumerate(groups):
        pq.write_table(pa.concat_tables([pq.read_table(tables[n]) for n in group]), tables[file])
        film(videos[file], [number for n in group for number in takes[n]])
        for n, end in zip(group, np.cumsum([len(takes[n]) for n in group]), strict=True):
            clip = {"file_index": file, "from_timestamp": (end - len(takes[n])) / 30, "to_timestamp": end / 30}
            changes[n] = {"data/file_index": file} | {f"videos/{CAMERA}/{name}": each for name, each in clip.items()}
    for path in (*tables[len(groups) :], *videos[len(groups) :]):
        path.unlink()
    edit_list(root, changes)


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])


def unlist(root, number):
    if is_v3(root):
        (path,) = root.glob("meta/episodes/*/*.parquet")
        table = pq.read_table(path)
        pq.write_table(table.take([n for n in range(len(table)) if n != number]), path)
    else:
        lines = (root / "meta/episodes.jsonl").read_text().splitlines(keepends=True)
        (root / "meta/episodes.jsonl").write_text("".join(lines[:number] + lines[number + 1 :]))


def score(root, episodes, lengths):
    frames = np.concatenate([np.arange(length) for length in lengths])
    columns = {"index": np.arange(len(frames)), "episode_index": np.repeat(episodes, lengths), "frame_index": frames}
    (root / "scores").mkdir()
    pq.write_table(pa.table(columns | {"progress": frames / 10}), root / "scores/progress.parquet")


def lose_task_text(root):
    if is_v3(root):
        pq.write_table(
            pq.read_table(root / "meta/tasks.parquet").replace_schema_metadata(), root / "meta/tasks.parquet"
        )
    else:
        (root / "meta/tasks.jsonl").write_text('{"task_index": 5, "task": "another"}\n')


def cut_list(root):
    cut(next(root.glob("meta/episodes/*/*.parquet")) if is_v3(root) else root / "meta/episodes.jsonl")


def drop_rows(root):
    pq.write_table(pq.read_table(data(root, 1))[:-2], data(root, 1))


def spoil_ledger(root):
    with (root / "meta/recorder/ledger.jsonl").open("a") as ledger:
        ledger.write("{oops\n")


ALL, WITHOUT_1 = [0, 1, 2], [0, 2]
REPAIRABLE = {  # how to plant it, the code and episode of its finding, and the episodes that a repair leaves
    "too many frames": (lambda root: edit_json(root / "meta/info.json", total_frames=99), "totals", None, ALL),
    "too few episodes": (lambda root: edit_json(root / "meta/info.json", total_episodes=2), "totals", None, ALL),
    "gap": (lambda root: unlist(root, 1), "numbering", None, WITHOUT_1),
    "last one unlisted": (lambda root: unlist(root, 2), "unlisted", 2, ALL),
    "cut list": (cut_list, "damaged", None, ALL),
    "stray": (lambda root: shutil.copy(data(root, 0), data(root, 0).with_name(".x.parquet")), "stray", None, ALL),
    "missing rows": (lambda root: data(root, 1).unlink(), "missing", 1, WITHOUT_1),
    "missing video": (lambda root: video(root, 1).unlink(), "missing", 1, WITHOUT_1),
    "cut rows": (lambda root: cut(data(root, 1)), "damaged", 1, WITHOUT_1),
    "cut video": (lambda root: cut(video(root, 1)), "damaged frames", 1, WITHOUT_1),
    "longer video": (lambda root: shutil.copy(video(root, 2), video(root, 1)), "frames", 1, WITHOUT_1),
    "fewer rows": (drop_rows, "rows", 1, WITHOUT_1),
    "off the grid": (lambda root: edit_column(data(root, 1), "timestamp", lambda t: t * 1.01), "time", 1, ALL),
    "wrong index": (lambda root: edit_column(data(root, 2), "index", lambda n: n + 5), "index", 2, ALL),
    "stale statistics": (lambda root: edit_column(data(root, 1), "action", lambda a: a * 2), "stats", 1, ALL),
    "stale whole set": (lambda root: edit_json(root / "meta/stats.json", action={}), "stats", None, ALL),
    "lost task text": (lose_task_text, "task", ..., ALL),
    "stale scores": (lambda root: score(root, [0, 1, 2], [9, 10, 14]), "scores", None, ALL),
    "damaged ledger": (spoil_ledger, "ledger", None, ALL),
}
