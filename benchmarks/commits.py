"""Times resumes and commits on a copy of a recorded dataset, with no start-up or encoding to hide their growth."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.peers.features import SIZE, TASK, camera_names
from recorder.errors import RecorderError
from recorder.meta.format.schema import Schema
from recorder.meta.ledger.records import Record, new_id
from recorder.meta.profile.profile import load_profile
from recorder.meta.profile.setup import RecordingSetup
from recorder.writers.python_api.frames import check_frame
from recorder.writers.store import open_store
from recorder.writers.workspace.workspace import Workspace

REPEATS = 5


def schema_of(profile: Path) -> Schema:
    return RecordingSetup(profile=load_profile(profile), sizes=dict.fromkeys(camera_names(), SIZE)).dataset_schema()


def snapshot(root: Path, copy: Path) -> None:
    shutil.copytree(root / "meta", copy / "meta")
    for name in ("data", "videos"):
        shutil.copytree(root / name, copy / name, copy_function=os.link)


def resume_and_commit(root: Path, schema: Schema) -> tuple[float, float]:
    """Milliseconds: the medians of REPEATS of each, which adds that many episodes."""
    resumes: list[float] = []
    commits: list[float] = []
    random = np.random.default_rng(0)
    for _ in range(REPEATS):
        with ExitStack() as held:
            with _measured(resumes):
                workspace = Workspace(root)
                held.enter_context(workspace.claim())
                store = held.enter_context(open_store(workspace, lambda _: None))
                template = store.adopt(schema)
            episode = store.new_episode(template)
            held.callback(episode.close)
            frame = {
                key: random.random(f.shape).astype(f.dtype if f.is_numeric else np.uint8)
                for key, f in schema.features.items()
            }
            episode.add(check_frame(frame, schema.features), TASK)
            contents = episode.finish()
            with _measured(commits):
                store.commit(episode.plan, episode.template, contents, Record(id=new_id()))
    return median(resumes), median(commits)


def needs_old_rows(root: Path, schema: Schema) -> bool:
    """Tries after deleting every video, and all rows but the last episode's, whose file gives the column types."""
    for path in [*sorted(root.glob("data/*/*.parquet"))[:-1], *root.rglob("*.mp4")]:
        path.unlink()
    try:
        resume_and_commit(root, schema)
    except (RecorderError, OSError):
        return True
    return False


@contextmanager
def _measured(costs: list[float]) -> Iterator[None]:
    began = time.perf_counter()
    yield
    costs.append((time.perf_counter() - began) * 1e3)
