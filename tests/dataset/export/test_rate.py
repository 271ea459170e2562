"""`--fps` keeps the nearest rows, and handles or refuses whatever depends on the rate."""

from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recorder import Dataset, RecorderError, export_dataset
from recorder.builder.rebuild.run import rebuild
from recorder.dataset.compose.language import language_subtasks
from recorder.meta.format.picked_rows import PickedRows
from tests.support import signals
from tests.support.editing import SCORES, annotate, command, edit_json, record, with_stills
from tests.support.faults import edit_tables, with_column
from tests.support.frames import assert_sound, converted, edges, label, numbers, spans
from tests.support.reading import read_json
from tests.support.scripted import WARM_UP_S, ScriptedRig, Sender, camera, shown
from tests.support.writing import FEATURES, create, frame, write

STATE = "observation.state"
ROWS = {STATE: {"dtype": "float32", "shape": (2,)}, "action": {"dtype": "float32", "shape": (2,)}}


@given(st.integers(0, 50), st.integers(1, 200), st.fractions(1, 12, max_denominator=30))
def test_each_picked_row_is_the_nearest(start, length, step):
    rows = PickedRows(start, start + length, step)
    assert list(rows) == np.asarray(rows).tolist() == rows[:] and rows[-1] < rows.stop
    assert all(abs(row - start - n * step) <= Fraction(1, 2) for n, row in enumerate(rows))
    assert len(rows) * step > length - Fraction(1, 2)


@pytest.mark.parametrize(("fps", "kept"), [(15, [0, 2, 4, 6, 8]), (20, [0, 1, 3, 4, 6, 7, 9])])
def test_rows_pictures_and_labels_follow(root, version, fps, kept):
    write(root, range(10), format=version)
    take = label(root, 0, success=True, subtasks=spans((0, 4, "a"), (4, 10, "b")), interventions=spans((6, 8)))
    out = converted(root, fps=fps, labels=True, format="v3.0")
    episode, middle = Dataset(out)[0], kept.index(4)
    assert numbers(out) == [kept] and (episode.id, episode.dataset.fps) == (take, fps)
    assert edges(episode.labels.subtasks) == edges(language_subtasks(episode)) == [(0, middle), (middle, len(kept))]
    assert episode.entry.extra["sparse_subtask_start_times"] == [0, middle / fps]
    assert episode["intervention"].tolist() == [row in (6, 7) for row in kept]
    assert episode["next.success"].tolist() == [row == kept[-1] for row in kept]


def test_scores_follow(root):
    out = converted(annotate(record(root, [1, 2])), fps=15)
    scores = pq.read_table(out / SCORES).to_pydict()
    assert scores["progress"] == [100, 102, 200, 202, 204] and scores["index"] == [0, 1, 2, 3, 4]


def test_a_shift_is_applied_at_the_source_rate(root):
    write(root, range(9))
    episode = Dataset(converted(root, fps=10, shift={"front": 33}))[0]
    assert (episode[STATE][:, 0] // 4).tolist() == [0, 3, 6]
    assert shown(episode) == [1, 4, 7]


def test_stills_stay_stills(root, version):
    source = Dataset(with_stills(root, version))
    result = Dataset(converted(root, fps=15))
    assert not result.info.videos and np.array_equal(result[1].frame("front", 1), source[1].frame("front", 2))


def test_a_merge_encodes_only_the_faster_source(root, tmp_path):
    write(root, range(8))
    write(slow := tmp_path / "slow", range(20, 24), fps=15)
    command("merge", root, slow, "--fps", 15, "--output", out := tmp_path / "out")
    assert numbers(assert_sound(out)) == [[0, 2, 4, 6], [20, 21, 22, 23]]
    assert max(out.glob("videos/*/*/*")).read_bytes() == next(slow.glob("videos/*/*/*")).read_bytes()
    with pytest.raises(RecorderError, match="would repeat rows"):
        export_dataset(slow, tmp_path / "faster", fps=30)


@pytest.mark.slow
def test_windows_grow_and_keep_every_sample(root):
    rig = signals.rig_of_all_kinds()
    before = signals.recorded(root, rig, seconds=1)
    after = Dataset(converted(root, fps=10, raw=True))[0]
    assert after[signals.FORCE].shape == (10, 105, 1)
    for key in (signals.FORCE, signals.AUDIO, "observation.pads"):
        (old_times, old), (times, values) = before.samples(key), after.samples(key)
        assert np.array_equal(times, old_times[: len(times)]) and np.array_equal(values, old[: len(times)])
        assert np.array_equal(after[key][:, -len(before[key][0]) :], before[key][::3])
    assert after.raw.read_bytes() == before.raw.read_bytes()
    with pytest.raises(RecorderError, match="Rebuild the source"):
        rebuild(after.dataset, rig.profile, root.with_name("rebuilt"))
    assert Dataset(converted(root, "both", fps=10, plain=True))[0][signals.FORCE].shape == (10, 105, 1)
    with pytest.raises(RecorderError, match=r"observation.force .* without its samples' times"):
        converted(converted(root, "plain", plain=True), "refused", fps=10)


@pytest.mark.slow
def test_a_row_is_stale_only_if_it_repeats_the_row_before(root):
    slow = camera(edit=lambda t, fields: None if t > WARM_UP_S and round(30 * t) % 2 else fields)
    before = signals.recorded(root, ScriptedRig({"front": camera(), "arm": Sender(100), "slow": slow}), seconds=1)
    assert before["capture.slow.stale"].sum() > 10
    for start in (0, 1):
        after = Dataset(converted(root, f"from {start}", fps=15, cut=[(0, None, 0.034)] * start))[0]
        assert not after["capture.slow.stale"][1:-1].any()


def with_actions(root, action_of, features=ROWS):
    states = np.random.default_rng(0).normal(size=(61, 2)).cumsum(0).astype(np.float32)
    with create(root, features) as writer:
        for row in range(60):
            writer.add_frame({STATE: states[row], "action": action_of(*states[row : row + 2])})
        writer.save_episode()
    return states


def test_an_action_that_is_the_next_state_still_is(root):
    states = with_actions(root, lambda _, later: later)
    assert np.array_equal(Dataset(converted(root, fps=10))[0]["action"], states[3::3])


@pytest.mark.parametrize(("names", "why"), [(None, "value 0 follows the state's changes"), (["dx", "dy"], "'dx'")])
def test_steps_are_refused_by_name(root, names, why):
    with_actions(root, lambda now, later: 20 * (later - now), ROWS | {"action": ROWS["action"] | {"names": names}})
    with pytest.raises(RecorderError, match=f"{why}.*--any-rate action"):
        converted(root, fps=10)
    assert np.array_equal(
        Dataset(converted(root, fps=10, any_rate="action"))[0]["action"], Dataset(root)[0]["action"][::3]
    )


def test_a_reward_in_a_row_that_is_left_out_is_kept(root):
    features = FEATURES | {"next.reward": {"dtype": "float32", "shape": (1,)}}
    with create(root, features) as writer:
        for row in range(8):
            writer.add_frame(frame(row, features) | {"next.reward": np.float32([row in (1, 7)])})
        writer.save_episode()
    assert Dataset(converted(root, fps=10))[0]["next.reward"].tolist() == [1, 0, 1]


def test_language_events_move_to_the_row_before(root):
    write(root, range(6))
    events = pa.array([[], [{"content": "a"}], [{"content": "b"}], None, [], [{"content": "c"}]])
    edit_tables(root, lambda table: with_column(table, "language_events", events))
    features = read_json(root / "meta/info.json")["features"] | {"language_events": {"dtype": "language", "shape": [1]}}
    edit_json(root / "meta/info.json", features=features)
    found = Dataset(converted(root, fps=10))[0]["language_events"]
    assert [[event["content"] for event in row] for row in found] == [["a", "b"], ["c"]]
