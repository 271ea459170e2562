"""Faults to plant in a dataset of three episodes, each with a file of its own."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .reading import read_json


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


def add_column_and_stray(root):
    table = pq.read_table(data(root, 1))
    pq.write_table(table.append_column("mine", table["index"]), data(root, 1))
    (root / "data/notes.txt").touch()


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
