"""What a released version stored opens whole: its takes, labels and scores, and the journal that a kill left."""

import pytest

from recorder import Dataset
from recorder.dataset.check.run import check
from recorder.dataset.read.scores import stale_scores
from recorder.meta.format.score_files import score_files
from recorder.meta.ledger.records import UNMATCHED, read_ledger
from tests.support.command import run
from tests.support.editing import command
from tests.support.foreign import own_features, writable_copy
from tests.support.stats import assert_describes_all_rows
from tests.support.writing import write

pytestmark = pytest.mark.slow


@pytest.fixture
def released(real_data, root, version):
    return writable_copy(real_data.with_name("released") / "5886fd2" / version, root)


def facts(root):
    """Without the automatic labels, which each edit brings up to date."""
    return {
        e.id: (len(e), e.reason, e.labels.model_dump(exclude={"auto"}), e.collection, e["action"].tolist())
        for e in Dataset(root).everything
    }


def test_it_opens_recovers_and_is_edited_without_losing_anything(released):
    written = [record for folder in (released, released / "discarded") for record in read_ledger(folder).values()]
    assert [episode.record for episode in Dataset(released).everything] == written
    before = facts(released)
    assert run("recover", released).returncode == 0
    [recovered] = facts(released).keys() - before.keys()
    assert Dataset(released).find(recovered).reason == "recovered"
    command("discard", released, first := written[0].id)
    command("restore", released, first)
    assert {name: each for name, each in facts(released).items() if name != recovered} == before
    assert len(score_files(released)) == 2 and not stale_scores(Dataset(released))
    assert check(released, deep=True).sound and not list(released.rglob(UNMATCHED.name))


def test_it_resumes_with_the_statistics_of_old_and_new_rows(released):
    assert run("recover", released).returncode == 0
    write(released, range(50, 60), features=own_features(released))
    assert len(Dataset(released)) == 3
    for key in ("observation.state", "action"):
        assert_describes_all_rows(released, key)
