"""Reads a dataset with pyarrow and PyAV alone, and asserts that its files agree with each other."""

import hashlib
import json
from dataclasses import dataclass

import av
import numpy as np
import pyarrow.parquet as pq

from .pictures import number_on


@dataclass
class Episode:
    tasks: list
    columns: dict
    frames: dict  # RGB pictures, by feature

    def __len__(self):
        return len(self.columns["index"])

    def __getitem__(self, column):
        return self.columns[column]

    def shown(self, camera="front"):
        return np.array([number_on(rgb) for rgb in self.frames[f"observation.images.{camera}"]])


def read_json(path):
    return json.loads(path.read_text())


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def ledger(root):
    return read_lines(root / "meta/recorder/ledger.jsonl")[1:]


def fingerprint(root):
    """Every file's digest, and every folder."""
    return {
        str(path.relative_to(root)): hashlib.sha1(path.read_bytes()).hexdigest() if path.is_file() else None
        for path in root.rglob("*")
    }


def _listed(root, info, cameras):
    if info["codebase_version"] != "v3.0":
        for entry in read_lines(root / "meta/episodes.jsonl"):
            place = {"episode_index": entry["episode_index"], "episode_chunk": entry["episode_index"] // 1000}
            clips = {key: (info["video_path"].format(video_key=key, **place), 0) for key in cameras}
            yield entry, info["data_path"].format(**place), clips
        return
    for path in sorted(root.glob("meta/episodes/*/*.parquet")):
        for entry in pq.read_table(path).to_pylist():

            def fill(template, prefix, key=None, entry=entry):
                place = {name: entry[f"{prefix}/{name}"] for name in ("chunk_index", "file_index")}
                return info[template].format(video_key=key, **place)

            clips = {k: (fill("video_path", f"videos/{k}", k), entry[f"videos/{k}/from_timestamp"]) for k in cameras}
            yield entry, fill("data_path", "data"), clips


def _frames(path, start_s, rows, fps):
    with av.open(str(path)) as video:
        video.seek(round(max(0, start_s - 0.5) * av.time_base))  # with open groups, a seek can land late
        frames = []
        for frame in video.decode(video=0):
            if frame.time > start_s + rows / fps - 1e-4:
                break
            if frame.time > start_s - 1e-4:
                assert abs(frame.time - start_s - len(frames) / fps) < 1e-4
                frames.append(frame.to_ndarray(format="rgb24"))
    return frames


def read_episodes(root, pictures=True):
    if not (root / "meta/info.json").exists():
        return []
    info, episodes, rows, files = read_json(root / "meta/info.json"), [], 0, set()
    cameras = [key for key, feature in info["features"].items() if feature["dtype"] == "video"]
    for entry, data, clips in _listed(root, info, cameras) if info["total_episodes"] else ():
        table = pq.read_table(root / data, filters=[("episode_index", "=", len(episodes))])
        columns = {name: np.array(table[name].to_pylist()) for name in table.column_names}
        steps = np.arange(entry["length"])
        assert entry["episode_index"] == len(episodes)
        assert columns.keys() == info["features"].keys() - set(cameras)
        assert np.array_equal(columns["frame_index"], steps) and np.array_equal(columns["index"], rows + steps)
        assert np.allclose(columns["timestamp"], steps / info["fps"], atol=1e-4, rtol=0)
        frames = {}
        for key, (path, start_s) in clips.items() if pictures else ():
            frames[key] = _frames(root / path, start_s, len(steps), info["fps"])
            assert len(frames[key]) == len(steps)
            assert list(frames[key][0].shape[:2]) == info["features"][key]["shape"][:2]
        files |= {root / data, *(root / path for path, _ in clips.values())}
        episodes.append(Episode(entry["tasks"], columns, frames))
        rows += len(steps)
    assert (info["total_episodes"], info["total_frames"]) == (len(episodes), rows)
    assert {path for name in ("data", "videos") for path in (root / name).rglob("*") if path.is_file()} == files
    return episodes
