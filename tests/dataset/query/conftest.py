import shutil
from datetime import datetime, timedelta

import pytest

from recorder import Dataset
from recorder.dataset.edit.editor import editing
from tests.support.takes import numbers_of
from tests.support.writing import add, create

START = datetime.fromisoformat("2027-01-05T23:57:00-08:00")  # a Tuesday there, and Wednesday in UTC
SPAN = {"start": 0, "end": 6}
TAKES = [  # operator, --info, task, labels, other fields of the record
    ("Ana", {"policy": "act", "lot #": "9", "2": "x"}, "fold towel", {"success": True, "auto": {"quality": 0.9}}, {}),
    ("ana", {"policy": "act", "lot #": "10"}, "fold towel", {"success": True, "note": "it's 100% fine"}, {}),
    ("Émile", {"policy": "pi0", "task": "own"}, "pour", {"success": True, "interventions": [SPAN]}, {}),
    ("Émile", {"policy": "pi0"}, "pour", {"success": False}, {"reason": "failure"}),
    (None, {"lot #": "n/a"}, "pour", {"auto": {"quality": 0.0}}, {"warnings": ["front camera froze", "arm jumped"]}),
    ("Ana", {}, "fold towel", {}, {"reason": "redo"}),
]


@pytest.fixture(scope="package")
def week(tmp_path_factory):
    """The takes above, a minute apart. Do not change it."""
    root = tmp_path_factory.mktemp("query") / "week"
    for take, (operator, extra, task, labels, more) in enumerate(TAKES):
        with create(root, task=task, collection_info={"operator": operator, "extra": extra}) as writer:
            add(writer, numbers_of(take))
            saved = writer.save_episode_as_discarded(more["reason"]) if "reason" in more else writer.save_episode()
        with editing(root) as editor:
            at = START + timedelta(minutes=take)
            editor.amend({saved.result().take: {"labels": labels, "recorded_at": at} | more})
    assert len(Dataset(root)) == 4
    return root


@pytest.fixture
def own_week(week, tmp_path):
    return shutil.copytree(week, tmp_path / "week")
