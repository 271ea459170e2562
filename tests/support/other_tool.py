"""A tool that changes a dataset in place and knows nothing of the recorder, with pyarrow and PyAV alone.

It works on datasets whose episodes have files of their own, and leaves `meta/recorder/` as it finds it.
"""

import io
import json
import shutil
from dataclasses import dataclass, replace

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .pictures import numbered
from .reading import read_json, read_lines
from .writing import CAMERA

V3_LIST = "meta/episodes/chunk-000/file-000.parquet"


@dataclass(frozen=True)
class Stored:
    rows: pa.Table
    video: bytes
    listed: dict  # its line or row in the list
    stats: dict | None  # v2.1's line of statistics

    def only(self, rows):
        """Cut down to these rows, with its video encoded anew."""
        with av.open(io.BytesIO(self.video)) as video:
            pictures = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
        return replace(self, rows=self.rows.take(list(rows)), video=encoded([pictures[row] for row in rows]))

    def encoded_again(self):
        return self.only(range(len(self.rows)))

    def scaled(self, key, factor):
        return replace(self, rows=put(self.rows, key, list(np.array(self.rows[key].to_pylist()) * factor)))

    def showing(self, numbers):
        """Another take of the same task, whose frames are those of `writing.frame`."""
        rows = self.rows.take([0] * len(numbers))
        for key, sign in (("observation.state", 4), ("action", -4)):
            rows = put(rows, key, [[sign * number] * 3 for number in numbers])
        listed = {key: value for key, value in self.listed.items() if "sub" not in key}
        return replace(self, rows=rows, video=encoded(map(numbered, numbers)), listed=listed)


def put(table, key, values):
    return table.set_column(table.column_names.index(key), table.field(key), pa.array(values).cast(table[key].type))


def encoded(pictures):
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as video:
        stream = video.add_stream("libx264", 30, {"preset": "veryfast", "bf": "0"})
        stream.codec_context.height, stream.codec_context.width, _ = (pictures := list(pictures))[0].shape
        for picture in pictures:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        video.mux(stream.encode(None))
    return file.getvalue()


def files_of(root, number):
    info = read_json(root / "meta/info.json")
    place = {"episode_chunk": 0, "episode_index": number, "chunk_index": 0, "file_index": number}
    return root / info["data_path"].format(**place), root / info["video_path"].format(video_key=CAMERA, **place)


def load(root):
    if (root / V3_LIST).exists():
        listed = [(row, None) for row in pq.read_table(root / V3_LIST).to_pylist()]
    else:
        listed = zip(*(read_lines(root / f"meta/{name}.jsonl") for name in ("episodes", "episodes_stats")), strict=True)
    files = (files_of(root, number) for number in range(10**6))
    return [Stored(pq.read_table(d), v.read_bytes(), *lines) for lines, (d, v) in zip(listed, files, strict=False)]


def change(root, how):
    """`how` maps the list of episodes to the new one. Numbers and totals follow; statistics and flags do not."""
    episodes, listed, total = how(load(root)), [], 0
    for name in ("data", "videos"):
        shutil.rmtree(root / name)
    for number, episode in enumerate(episodes):
        rows, steps = episode.rows, np.arange(len(episode.rows))
        numbering = {"episode_index": 0 * steps + number, "frame_index": steps, "index": total + steps}
        for key, values in (numbering | {"timestamp": steps / 30}).items():
            rows = put(rows, key, values)
        data, video = files_of(root, number)
        for path in (data, video):
            path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(rows, data)
        video.write_bytes(episode.video)
        facts = {"episode_index": number, "length": len(rows)}
        if episode.stats is None:
            facts |= {"dataset_from_index": total, "dataset_to_index": total + len(rows), "data/file_index": number}
            facts |= {f"videos/{CAMERA}/file_index": number, f"videos/{CAMERA}/to_timestamp": len(rows) / 30}
        listed.append(episode.listed | facts)
        total += len(rows)
    if (root / V3_LIST).exists():
        pq.write_table(pa.Table.from_pylist(listed, pq.read_schema(root / V3_LIST)), root / V3_LIST)
    else:
        stats = [episode.stats | {"episode_index": number} for number, episode in enumerate(episodes)]
        for name, lines in (("episodes", listed), ("episodes_stats", stats)):
            (root / f"meta/{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    info = read_json(root / "meta/info.json") | {"total_episodes": len(episodes), "total_frames": total}
    (root / "meta/info.json").write_text(json.dumps(info | {"splits": {"train": f"0:{len(episodes)}"}}))


def change_one(root, number, how):
    change(root, lambda episodes: [how(each) if n == number else each for n, each in enumerate(episodes)])


def reorder(root, numbers):
    change(root, lambda episodes: [episodes[number] for number in numbers])


def foreign_copy(source, root):
    """As LeRobot's own commands leave one: without anything of ours."""
    return shutil.copytree(source, root, ignore=shutil.ignore_patterns("recorder", "discarded", ".*"))
