import sys

import pytest

from recorder.annotate import update
from recorder.writers.workspace.claim import UPDATER
from recorder.writers.workspace.workspace import Workspace


@pytest.fixture
def updates_in_process(monkeypatch):
    """Saves the start of a process after each edit. `test_updates.py` uses the real one."""

    def run(root, _wait):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", [UPDATER])
            patch.setattr(update, "_give_way", lambda _: None)
            update.update(Workspace(root))

    monkeypatch.setattr("recorder.writers.workspace.score_updates._run", run)
