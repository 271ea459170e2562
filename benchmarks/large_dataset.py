"""Makes a dataset of many short episodes, stored as a recording stores them: `DIR FORMAT EPISODES`.

Only a few takes are encoded and measured. Each episode is one of them, with files, values and times of its own.
"""

import sys
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks import footage
from benchmarks.footage import Picture
from benchmarks.peers.features import FPS, JOINTS, TASK, VECTORS, video_keys
from recorder.builder.quality import assess
from recorder.meta.format.layouts.v3 import EPISODES_PER_FILE
from recorder.meta.format.schema import Schema, capture_columns
from recorder.meta.ledger.records import Record, StreamHealth, new_id
from recorder.meta.profile.profile import Profile
from recorder.meta.profile.setup import RecordingSetup
from recorder.writers.appender import Appender
from recorder.writers.episode import FinishedEpisode
from recorder.writers.store import Store, open_store
from recorder.writers.template import Template
from recorder.writers.workspace.plan import Plan
from recorder.writers.workspace.workspace import Workspace

SIZE = (64, 48)
LENGTHS = range(30, 50)  # in rows, of each take that is encoded
TASKS = [TASK, "take the cube out of the bin", "stack the cubes"]
(VIDEO,) = video_keys(1)
STREAMS = ("camera_0", "arm")
FIRST_TAKE_AT = datetime(2025, 1, 6, 9, tzinfo=timezone.utc)


class Take(NamedTuple):
    contents: FinishedEpisode
    video: bytes
    record: Record


def schema(version: str) -> Schema:
    names = [f"joint_{n}" for n in range(JOINTS)]
    profile = {
        "name": "bench",
        "fps": FPS,
        "format": version,
        "sources": {
            "cameras": {"endpoint": "tcp://127.0.0.1:5555", "protocol": "gr00t-camera"},
            "arm": {"endpoint": "tcp://127.0.0.1:5557", "protocol": "msgpack"},
        },
        "cameras": {STREAMS[0]: {"source": "cameras"}},
        "features": {
            key: {"dtype": "float32", "parts": {"arm": {"source": "arm", "field": key, "names": names}}}
            for key in VECTORS
        },
    }
    return RecordingSetup(profile=Profile.model_validate(profile), sizes={STREAMS[0]: SIZE}).dataset_schema()


def encoded_take(store: Store, template: Template, pictures: list[Picture], rows: int) -> Take:
    phases = np.random.default_rng(rows).uniform(0, 2 * np.pi, JOINTS)
    with closing(store.new_episode(template)) as episode:
        for row in range(rows):
            joints = {key: np.sin((row + ahead) / 10 + phases) for ahead, key in enumerate(VECTORS)}
            episode.add(joints | {VIDEO: pictures[rows + row]}, TASKS[rows % len(TASKS)])
        contents = episode.finish()
        record = Record(id=new_id(), profile="bench", health={name: StreamHealth() for name in STREAMS})
        assess(store, template, contents, record)
        return Take(contents, contents.videos[VIDEO].read_bytes(), record)


def add_copy(appender: Appender, plan: Plan, take: Take, random: np.random.Generator) -> None:
    at = FIRST_TAKE_AT + timedelta(seconds=10 * appender.info.total_episodes)
    record = take.record.model_copy(update={"id": new_id(), "recorded_at": at})
    offset, rows = random.normal(0, 0.2, JOINTS), np.arange(len(take.contents.tasks)).reshape(-1, 1)
    columns = take.contents.columns | {key: take.contents.columns[key] + offset for key in VECTORS}
    columns |= {capture_columns(name)[0]: int(at.timestamp()) * 10**9 + rows * 10**9 // FPS for name in STREAMS}
    padding = b"free" + record.id.encode()  # an mp4 box that players skip, so that no two files are equal
    (video := plan.new_file()).write_bytes(take.video + (4 + len(padding)).to_bytes(4, "big") + padding)
    appender.add(plan, replace(take.contents, columns=columns, videos={VIDEO: video}), record)


def make(root: Path, version: str, episodes: int) -> None:
    pictures = [cv2.resize(each, SIZE, interpolation=cv2.INTER_AREA) for each in footage.load(None, 2 * LENGTHS.stop)]
    workspace, random = Workspace(root), np.random.default_rng(0)
    with workspace.claim(), open_store(workspace, print) as store:
        template = store.adopt(schema(version))
        takes = [encoded_take(store, template, pictures, rows) for rows in LENGTHS]
        appender = Appender.resume(workspace.root, template.info.model_copy(deep=True), False, print)
        for first in range(0, episodes, EPISODES_PER_FILE):
            with closing(Plan(workspace)) as plan:
                for number in range(first, min(first + EPISODES_PER_FILE, episodes)):
                    add_copy(appender, plan, takes[number % len(takes)], random)
                appender.flush(plan, template.modality)
                plan.commit()


if __name__ == "__main__":
    make(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
