"""Stores a take whose messages are computed, in less time than it would last."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.peers.features import TASK
from recorder.builder.episode import build_episode
from recorder.capture.streams.receiver import Receiver
from recorder.journal.records import Mark, RawMessage
from recorder.meta.ledger.records import new_id
from recorder.sources.clocks import SECOND
from recorder.writers.store import open_store
from recorder.writers.workspace.workspace import Workspace

START_NS = 1_800_000_000 * SECOND


def store_take(receiver: Receiver, heard: Sequence[RawMessage], seconds: int, root: Path) -> None:
    """`heard` came from the receiver, and begins before START_NS."""
    header = receiver.take_header(new_id(), TASK, START_NS, receiver.setup())
    marks = [Mark(kind=kind, at_ns=START_NS + seconds * SECOND) for kind in ("stop", "verdict", "end")]
    workspace = Workspace(root)
    with workspace.claim(), open_store(workspace, print) as store:
        build_episode(header, [marks, list(heard)], store, lambda _: None)
