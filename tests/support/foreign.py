"""Datasets as other tools leave them, and a rig that matches the real samples."""

import json
import shutil

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .command import Recording
from .reading import read_json
from .writing import CAMERA, FEATURES, frame

GROOT_FEATURES = {
    key: feature if key == CAMERA else feature | {"dtype": "float64"} for key, feature in FEATURES.items()
}
GROOT_STRAY = f"videos/chunk-000/{CAMERA}/episode_000002.mp4"


def writable_copy(source, root):
    shutil.copytree(source, root, copy_function=shutil.copyfile)
    for path in (root, *root.rglob("*")):
        path.chmod(0o755)
    return root


def own_features(root):
    features = read_json(root / "meta/info.json")["features"]
    return {key: feature for key, feature in features.items() if key.startswith(("observation", "action"))}


def groot_export(root, rows=10):
    """Two episodes, the second flagged; float64; no video statistics; and the video that it opened for a third."""
    standard = {"timestamp": "float32"} | dict.fromkeys(
        ("frame_index", "episode_index", "index", "task_index"), "int64"
    )
    features = GROOT_FEATURES | {key: {"dtype": kind, "shape": [1], "names": None} for key, kind in standard.items()}
    features[CAMERA] = features[CAMERA] | {"info": {"video.codec": "h264", "video.pix_fmt": "yuv420p"}}
    for folder in ("meta", "data/chunk-000", f"videos/chunk-000/{CAMERA}"):
        (root / folder).mkdir(parents=True)
    lines = {"tasks": [{"task_index": 0, "task": "demo"}], "episodes": [], "episodes_stats": []}
    for episode in range(2):
        steps = np.arange(rows)
        frames = [frame(1000 * (episode + 1) + step, GROOT_FEATURES) for step in steps]
        columns = {key: np.array([row[key] for row in frames]) for key in ("observation.state", "action")}
        columns |= {"timestamp": np.float32(steps / 30), "frame_index": steps, "episode_index": 0 * steps + episode}
        columns |= {"index": steps + episode * rows, "task_index": 0 * steps}
        table = pa.table({key: list(values) if values.ndim > 1 else values for key, values in columns.items()})
        pq.write_table(table, root / f"data/chunk-000/episode_{episode:06d}.parquet")
        with av.open(str(root / f"videos/chunk-000/{CAMERA}/episode_{episode:06d}.mp4"), "w") as video:
            stream = video.add_stream("libx264", 30)
            stream.codec_context.height, stream.codec_context.width, _ = FEATURES[CAMERA]["shape"]
            for picture in [*(av.VideoFrame.from_ndarray(row[CAMERA]) for row in frames), None]:
                video.mux(stream.encode(picture))
        stats = {
            key: {
                name: getattr(np, name)(values.reshape(rows, -1), 0).tolist() for name in ("min", "max", "mean", "std")
            }
            | {"count": [rows]}
            for key, values in columns.items()
        }
        lines["episodes"].append({"episode_index": episode, "tasks": ["demo"], "length": rows})
        lines["episodes_stats"].append({"episode_index": episode, "stats": stats})
    for name, content in lines.items():
        (root / f"meta/{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in content))
    (root / GROOT_STRAY).write_bytes(b"unfinished")
    info = {
        "codebase_version": "v2.1",
        "robot_type": None,
        "total_episodes": 2,
        "total_frames": 2 * rows,
        "total_tasks": 1,
        "total_videos": 2,
        "total_chunks": 1,
        "chunks_size": 1000,
        "fps": 30,
        "splits": {"train": "0:2"},
        "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "video_path": "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
        "features": features,
        "script_config": {"record_wrist_cameras": False},
        "discarded_episode_indices": [1],
    }
    (root / "meta/info.json").write_text(json.dumps(info))
    return root


def g1_profile(robot):
    """Makes a `Robot(("cam_high",), (640, 480))` send the 26 joints of the real samples."""
    robot.arm.edit = lambda tick, message: message | {"q": [tick] * 26, "target": [-tick] * 26}
    fields = {"observation.state": "q", "action": "target"}
    parts = {key: {"parts": {"body": {"source": "arm", "field": name, "size": 26}}} for key, name in fields.items()}
    return robot.profile(features=parts)


def record(robot, root, profile, *flags, endings="c"):
    """Runs `recorder record` for a short take with each ending key."""
    with Recording(root, profile, *flags) as recording:
        recording.next("ready")
        for ending in endings:
            robot.take(0.5, ending)
            recording.next("committed")
        assert recording.stop() == 0
