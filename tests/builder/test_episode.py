"""The builder needs only a header, messages and marks: no journal file and no socket."""

import subprocess
import sys

import numpy as np
import pytest

from recorder import Dataset
from recorder.builder.episode import build_episode
from recorder.dataset.check.run import check
from recorder.journal.records import Mark
from recorder.meta.ledger.records import StreamHealth
from recorder.writers.store import open_store
from recorder.writers.workspace import plan
from recorder.writers.workspace.workspace import Workspace
from tests.support.damage import reasons, stored
from tests.support.journals import PERIOD_NS, START_NS, batches, build, write_journal


def build_from_memory(root, made, **options):
    (header,), *rest = made
    workspace = Workspace(root)
    with workspace.claim(), open_store(workspace, print) as store:
        return build_episode(header, iter(rest), store, print, **options)


def test_messages_in_memory_give_the_same_dataset_as_their_journal(root, tmp_path, version):
    made = batches("ta", 40, version=version)
    made[20] = [made[20][1]]  # row 19 has no image
    health = Mark(kind="health", at_ns=START_NS, health={"front": StreamHealth(lost=1)})
    made[11] += [Mark(kind="subtask", at_ns=START_NS + 10 * PERIOD_NS, name="lift"), health]
    built = build_from_memory(root, made)
    assert health.health == {"front": StreamHealth(lost=1)}
    assert not (root / ".recorder").exists() and check(root, deep=True).sound
    assert Dataset(root)[0].record == built.record and built.record.reason is None
    assert built.record.health == {"front": StreamHealth(lost=1, stale_rows=1)}
    assert [(span.name, span.start, span.end) for span in built.record.labels.subtasks] == [("lift", 10, 40)]
    record, episode = stored(root)["ta"]
    assert list(episode.shown()) == [*range(19), 18, *range(20, 40)]
    assert list(episode["observation.state"][:, 0]) == list(range(40))

    write_journal(other := tmp_path / "from a journal", "ta", made)
    build(other)
    other_record, other_episode = stored(other)["ta"]
    assert record == other_record
    np.testing.assert_equal(vars(episode), vars(other_episode))
    for name in ("info.json", "stats.json", "modality.json"):
        ours, theirs = root / "meta" / name, other / "meta" / name
        assert ours.exists() == theirs.exists() and (not ours.exists() or ours.read_text() == theirs.read_text())


def test_a_take_without_a_verdict_is_set_aside_and_one_without_rows_changes_nothing(root):
    assert build_from_memory(root, batches("ta", 0), used_files=lambda: pytest.fail("nothing is committed")) is None
    assert not root.exists()
    assert build_from_memory(root, batches("tb", 10)[:-3]).record.reason == "recovered"
    assert reasons(root) == {"tb": "recovered"}


def test_the_commit_itself_deletes_and_moves_the_input_files(root, monkeypatch):
    build_from_memory(root, batches("ta", 5))
    deleted, moved, target = (root / name for name in ("deleted", "moved", "raw/moved"))
    deleted.touch()
    moved.write_text("kept")
    with monkeypatch.context() as crash, pytest.raises(ZeroDivisionError):
        crash.setattr(plan, "_carry_out", lambda *_: 1 / 0)
        build_from_memory(root, batches("tb", 5), used_files=lambda: {deleted: None, moved: target})
    assert deleted.exists() and moved.exists() and list(reasons(root)) == ["ta"]
    build(root)
    assert not deleted.exists() and not moved.exists() and target.read_text() == "kept"
    assert list(reasons(root)) == ["ta", "tb"]


@pytest.mark.slow
def test_the_builder_loads_neither_journal_files_nor_zeromq():
    code = "import sys, recorder.builder.episode; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"zmq", "recorder.capture", "recorder.journal.writer"} & set(loaded)
