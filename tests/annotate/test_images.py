"""`recorder annotate` on takes whose failures only the cameras show."""

import re
import shutil

import pytest

from benchmarks.failures import TASK_FAILURES, FilmedTake, Room, auroc, outcomes, write_filmed
from recorder import Dataset
from tests.support.editing import command

pytestmark = pytest.mark.usefixtures("updates_in_process")

ROOM, STEP = Room(700, ("above",), (96, 72)), 6
PLANTED = {2: "missed grasp", 7: "drop", 11: "reversed", 14: "hand", 19: "moved camera"}
TAKES = [FilmedTake(ROOM, number, PLANTED.get(number)) for number in range(22)]


@pytest.fixture(scope="module")
def annotated(tmp_path_factory):
    root = write_filmed(tmp_path_factory.mktemp("filmed") / "takes", TAKES, STEP)
    assert "decoded 22 anew" in command("annotate", root)
    return root


@pytest.fixture
def copy(annotated, tmp_path):
    """With the pictures that are kept beside the dataset."""
    return shutil.copytree(annotated.parent, tmp_path / "copy") / annotated.name


@pytest.mark.slow
def test_failures_rank_last_and_earn_no_more_progress(annotated):
    found = outcomes(annotated, TAKES)
    assert auroc(found) >= 0.95
    assert len({each.quality for each in found}) == len(found)
    for each, take in zip(found, TAKES, strict=True):
        assert bool(each.reasons) == bool(take.failure)
        assert (each.last_progress < 0.75) == (take.failure in TASK_FAILURES)
    assert (found[11].reasons, found[11].last_progress) == (["did the task backwards (above, 0.0 s)"], 0)
    seconds = float(found[7].reasons[0].removeprefix("went wrong at about ").split()[0])
    assert seconds == pytest.approx(TAKES[7].wrong_from / 30, abs=0.6)


@pytest.mark.slow
def test_a_rerun_decodes_only_new_takes_and_finds_the_same(copy):
    before = outcomes(copy, TAKES)
    for damaged in sorted(copy.parent.glob(".*/**/pictures/*"))[:1]:
        damaged.write_bytes(damaged.read_bytes()[:100])
    assert "decoded 1 anew" in command("annotate", copy)
    assert outcomes(copy, TAKES) == before
    write_filmed(copy, [FilmedTake(ROOM, 30)], STEP)
    decoded = int(re.search(r"of 23 episodes, and decoded (\d+) anew", command("annotate", copy))[1])
    assert decoded <= 3  # the new take, and perhaps a closer look at the missed grasp and the drop


@pytest.mark.slow
def test_each_task_is_compared_apart_and_few_takes_are_not(copy):
    write_filmed(copy, [FilmedTake(Room(701, ("above",), (96, 72)), n) for n in range(2)], STEP, "Another task")
    assert "Judged 2 episodes by the joints alone" in command("annotate", copy)
    assert not any(
        "above" in reason for episode in Dataset(copy).episodes[-2:] for reason in episode.labels.auto.reasons
    )


@pytest.mark.slow
def test_an_unreadable_video_is_reported_and_blames_no_take(copy):
    episode = Dataset(copy)[0]
    (copy / episode.entry.videos["observation.images.above"].path).write_bytes(b"no video")
    assert "Cannot read the video of 1 episode" in command("annotate", copy)
    assert not outcomes(copy, TAKES)[0].reasons


@pytest.mark.slow
def test_images_in_the_rows_are_compared(root):
    write_filmed(root, takes := TAKES[:10], 15, dtype="image")
    command("annotate", root)
    assert [number for number, each in enumerate(outcomes(root, takes)) if each.reasons] == [2, 7]


@pytest.mark.slow
def test_real_takes_that_do_the_task_backwards_rank_last(real_data, root):
    command("annotate", shutil.copytree(real_data / "g1_small_40", root))
    ranked = sorted(Dataset(root), key=lambda episode: episode.labels.auto.quality)
    assert {episode.index for episode in ranked[:4]} == {1, 5, 11, 15}
