"""Writes the journal that the test robot would cause, and builds journals, without a clock or a second process."""

import json
import os
import tempfile

import msgpack

from recorder.builder.worker import BuilderWorker
from recorder.journal.file import JournalFile
from recorder.journal.records import Mark, RawMessage, TakeHeader
from recorder.journal.reports import WorkerSettings
from recorder.meta.profile.profile import Profile
from recorder.meta.profile.setup import RecordingSetup
from recorder.writers.workspace.journal_names import journal_name
from recorder.writers.workspace.workspace import Workspace

from .pictures import SIZE, jpeg, numbered
from .robot import FPS, Robot

START_NS = 1_700_000_000 * 10**9
PERIOD_NS = 10**9 // FPS


def batches(take, rows, reason=None, version="v3.0", **settings):
    """A header, a batch for each row, then one for each mark. Row n shows n, and holds it in its first joint."""
    with Robot() as robot:
        setup = RecordingSetup(
            profile=Profile.model_validate(robot.profile(format=version, **settings)), sizes={"front": SIZE}
        )
    periods = {"front": PERIOD_NS, "arm": PERIOD_NS}
    made = [[TakeHeader(take=take, task=f"task of {take}", start_ns=START_NS, setup=setup, periods_ns=periods)]]
    for row in range(rows):
        at_ns = START_NS + row * PERIOD_NS
        camera = {"timestamps": {"front": at_ns / 1e9}, "images": {"front": jpeg(numbered(row))}}
        arm = {"t": at_ns / 1e9, "n": row, "q": [row, 0], "target": [-row, 0], "hand": {"grip": 0.25}}
        made.append(
            [
                RawMessage("cams", at_ns, {"front": (at_ns, 0)}, [msgpack.packb(camera)]),
                RawMessage("arm", at_ns, {"arm": (at_ns, 0)}, [b"state" + msgpack.packb(arm)]),
            ]
        )
    stop_ns = START_NS + rows * PERIOD_NS - PERIOD_NS // 2
    marks = {"stop": None, "verdict": reason, "end": None}
    return made + [[Mark(kind=kind, at_ns=stop_ns, reason=why)] for kind, why in marks.items()]


def write_journal(root, take, made):
    """Returns its path, and where each batch ends in it."""
    workspace = Workspace(root)
    workspace.journals.mkdir(parents=True, exist_ok=True)
    path = workspace.journals / journal_name(len(workspace.journal_files()) + 1, take)
    file, ends = JournalFile(path, lambda: False), []
    for batch in made:
        file.add(batch)
        ends.append(file.tell())
    file.finish()
    file.close()
    return path, ends


def build(root):
    """What `recorder recover` does, in this process. Returns the builder's reports."""
    with tempfile.TemporaryFile() as reports, Workspace(root).claim():
        BuilderWorker(WorkerSettings(root=os.fspath(root)), [], reports.fileno()).run()
        reports.seek(0)
        return [json.loads(line) for line in reports]
