"""The same takes under another profile. The scripted rig's pictures and joints carry their true times."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from recorder import Dataset
from recorder.builder.rebuild.run import rebuild
from recorder.dataset.check.run import check
from recorder.dataset.edit import editing
from recorder.errors import DatasetError, InputError
from recorder.meta.profile.built_in import built_in_profiles
from recorder.meta.profile.profile import load_profile
from recorder.meta.profile.text import profile_text
from tests.support.command import run
from tests.support.pictures import has_true_colours
from tests.support.reading import read_json
from tests.support.scripted import EPOCH, ScriptedRig, Sender, camera, changed, picture, shown, skew_ms

UNEQUAL = {"edited": True, "content": {"data"}}  # when it was made, and the bytes of its Parquet file
HOOK = """
class Travel:
    total = 0
    def __call__(self, samples):
        self.total += samples["arm"].fields["q"][0] + samples["arm"].age_s
        return {"travel": self.total * SCALE}
"""


def rebuilt(root, rig, changes=None, name="again"):
    """Returns the new dataset, and the counts."""
    output = root.parent / name
    done = rebuild(Dataset(root), changed(rig.profile, changes or {}), output)
    assert check(output, deep=True).sound
    return Dataset(output), done


def video_bytes(episode, name="front"):
    return episode.dataset.file(episode.entry.videos[f"observation.images.{name}"].path).read_bytes()


def assert_equal(one, other):
    assert len(one.everything) == len(other.everything) and one.info == other.info
    for old, new in zip(one.everything, other.everything, strict=True):
        assert old.table().equals(new.table()) and old.tasks == new.tasks
        assert old.record.model_dump(exclude=UNEQUAL) == new.record.model_dump(exclude=UNEQUAL)
        assert new.raw


def hidden_lag(seconds, **more):
    """A camera that stamps its images when it sends them."""
    return camera(stamp=lambda t: EPOCH + t + seconds, delay=lambda t: seconds + 0.002, **more)


@st.composite
def senders(draw, rates, is_camera):
    gap, gap_s, broken = (
        draw(st.floats(2.5, 4.5)),
        draw(st.sampled_from([0, 0.1, 1.5])),
        draw(st.sampled_from([7, 97, 9973])),
    )
    clock, delay = draw(st.sampled_from([EPOCH, EPOCH, 900 * is_camera + 50])), draw(st.floats(0, 0.1))

    def edit(t, fields):
        if gap < t < gap + gap_s:
            return None
        damage = {"image": fields["image"][:-120] + b"\xff\xd9"} if is_camera else {"q": []}
        return fields | damage if round(t * 1000) % broken == 0 else fields

    jitter_s = draw(st.sampled_from([0, 0.004, 0.05]))
    return Sender(draw(st.sampled_from(rates)), lambda t: clock + t, lambda t: delay, jitter_s, edit, is_camera)


SETTINGS = {
    "fps": st.sampled_from([10, 30, 50]),
    "format": st.sampled_from(["v2.1", "v3.0"]),
    "raw": st.sampled_from(["signals", "all"]),
    "align_to": st.sampled_from(["arm", "wrist"]),
    "discards": st.just("flag"),
    "cameras.wrist.latency_s": st.just(0.07),
    "sources.arm.latency_s": st.just(0.02),
    "sources.arm.time_field": st.none(),
    "sources.arm.counter_field": st.just("n"),
}


@pytest.mark.slow
@settings(max_examples=15, phases=[Phase.generate])
@given(
    st.fixed_dictionaries(
        {"front": senders([15, 30, 60], True), "wrist": senders([29, 30], True), "arm": senders([50, 200], False)}
    ),
    st.fixed_dictionaries({}, optional=SETTINGS),
    st.integers(0, 99),
)
def test_under_an_unchanged_profile_every_value_is_equal(tmp_path_factory, rig_senders, changes, seed):
    root, rig = tmp_path_factory.mktemp("rebuild") / "first", ScriptedRig(rig_senders, changes, seed)
    rig.record(root, 1.5, marks=[(0.4, "subtask", "lift"), (0.9, "intervention", "")], post_roll_s=0.2)
    rig.record(root, 0.4, reason="operator", task="another")
    done = rebuild(Dataset(root), rig.profile, root.with_name("again"))
    assert (done.videos_encoded, done.rows_cut) == (0, 0)
    assert_equal(Dataset(root), Dataset(root.with_name("again")))


@pytest.mark.slow
def test_the_result_is_scored_as_its_source_was(root):
    rig = ScriptedRig({"front": camera(), "arm": Sender(200)})
    rig.record(root, 1)
    assert run("annotate", root, "--subtasks", "all", "--repo-id", "lab/cubes").returncode == 0
    dataset, _ = rebuilt(root, rig, {"fps": 10})
    scores = pq.read_table(dataset.root / "scores/progress.parquet")
    assert len(scores) == len(dataset[0]) == 10 and dataset[0].labels.auto.asked == ["all"]
    assert scores.schema.metadata[b"lerobot.scores.schema_version"] == b"1"
    assert b"lab/cubes" in scores.schema.metadata[b"lerobot.scores.dataset"]


def test_the_lead_cameras_latency_is_mended_with_its_video_untouched_and_can_be_undone(root, version):
    rig = ScriptedRig({"front": hidden_lag(0.25), "arm": Sender(200)}, {"format": version})
    rig.record(root, marks=[(1, "subtask", "lift")])
    old = Dataset(root)[0]
    (new,), done = rebuilt(root, rig, {"cameras.front.latency_s": 0.25})
    assert min(skew_ms(old)) > 245 and max(map(abs, skew_ms(new))) < 2.6
    assert video_bytes(new) == video_bytes(old) and done.rows_cut == 0
    assert (new.id, new.labels, new.record.latencies_s) == (old.id, old.labels, {"front": 0.25})
    (undone,), _ = rebuilt(new.dataset.root, rig, name="undone")
    assert undone.table().equals(old.table())


@pytest.mark.parametrize("lag_s", [0.1, 0.2, 0.115])
def test_another_cameras_latency_cuts_the_rows_that_it_has_no_frame_for(root, lag_s):
    rig = ScriptedRig({"front": camera(), "wrist": hidden_lag(lag_s), "arm": Sender(200)})
    rig.record(root)
    (new,), done = rebuilt(root, rig, {"cameras.wrist.latency_s": lag_s})
    assert shown(new) == shown(new, "wrist") == shown(Dataset(root)[0])[: len(new)]
    assert done.rows_cut == 60 - len(new) == round(lag_s * 30) and done.videos_encoded == 0
    assert not new["capture.wrist.stale"].any()


def test_a_signals_latency_is_mended_as_far_as_its_messages_go(root):
    arm = Sender(200, stamp=lambda t: EPOCH + t + 0.3, delay=lambda t: 0.3)
    rig = ScriptedRig({"front": camera(), "arm": arm})
    rig.record(root)
    (new,), done = rebuilt(root, rig, {"sources.arm.latency_s": 0.3})
    assert max(map(abs, skew_ms(new))) < 17 and (done.videos_encoded, done.rows_cut) == (0, 8)


def test_a_wrong_answer_about_the_clocks_is_mended(root):
    senders = {"front": camera(stamp=lambda t: 5 + t), "arm": Sender(200, stamp=lambda t: 5.7 + t)}
    rig = ScriptedRig(senders, {"sources.arm.clock": "shared", "sources.front_source.clock": "shared"})
    rig.record(root, post_roll_s=0.8)
    assert max(skew_ms(Dataset(root)[0])) < -690
    (new,), done = rebuilt(root, rig, {"sources.front_source.clock": "front"})
    assert max(map(abs, skew_ms(new))) < 5 and done.videos_encoded == 0 and len(new) > 55
    with pytest.raises(InputError, match=r"Cannot rebuild episode 0: the stamps of front are 0\.70 s behind"):
        rebuilt(root, rig, {"sources.front_source.clock": None, "sources.arm.clock": None}, "unsaid")


@pytest.mark.parametrize(("camera_hz", "fps", "worst_ms"), [(30, 15, 3), (30, 50, 34), (60, 20, 3)])
def test_another_rate_keeps_the_labels_at_their_times(root, camera_hz, fps, worst_ms):
    rig = ScriptedRig({"front": camera(camera_hz), "arm": Sender(200)})
    rig.record(root, marks=[(0.4, "subtask", "reach"), (1.2, "subtask", "lift")])
    (new,), done = rebuilt(root, rig, {"fps": fps})
    assert len(new) == pytest.approx(2 * fps, abs=1) and done.videos_encoded == 1 and not new.record.problems
    assert max(map(abs, skew_ms(new, hz=camera_hz))) < worst_ms and not new["capture.front.stale"].any()
    spans = [(span.start / fps, span.end / fps) for span in new.labels.subtasks]
    assert np.allclose(spans, [(0.4, 1.2), (1.2, 2)], atol=1.01 / fps)


def test_other_names_and_fields_and_a_source_that_nothing_used(root):
    rig = ScriptedRig({"front": camera(), "arm": Sender(100), "leader": Sender(100, stamp=lambda t: 1e3 * t + 9)})
    rig.record(root)
    sources = rig.profile.model_dump(mode="json", exclude_defaults=True)["sources"]
    parts = {"force": {"source": "follower", "field": "force", "names": ["z"]}}
    changes = {
        "sources.arm": None,
        "sources.follower": sources["arm"],
        "cameras": {"top": {"source": "front_source", "key": "image"}},
        "features.observation.state": {"dtype": "float64", "parts": parts},
        "features.action": {"dtype": "float64", "parts": {"arm": {"source": "leader", "field": "q", "size": 2}}},
    }
    (new,), _ = rebuilt(root, rig, changes)
    old = Dataset(root)[0]
    assert video_bytes(new, "top") == video_bytes(old) and new.dataset.features["observation.state"].names == ["z"]
    assert np.array_equal(new["observation.state"], 2 * old["observation.state"][:, 0])
    assert np.allclose(new["action"], old["observation.state"], atol=0.0101)


def test_a_corrected_hook(root, tmp_path):
    for name, scale in (("wrong", -1), ("right", 1)):
        (tmp_path / f"{name}.py").write_text(f"SCALE = {scale}\n{HOOK}")
    hook = {"name": f"{tmp_path}/wrong.py:Travel", "sources": ["arm"]}
    rig = ScriptedRig(changes={"hook": hook, "features.travel": {"size": 1}})
    rig.record(root)
    (new,), _ = rebuilt(root, rig, {"hook.name": f"{tmp_path}/right.py:Travel"})
    assert np.array_equal(new["travel"], -Dataset(root)[0]["travel"]) and new["travel"].all()


def test_colours_and_a_turn_are_mended_from_the_stored_frames(root):
    rig = ScriptedRig(changes={"cameras.front.colors": "swapped", "cameras.front.rotate": 180})
    rig.record(root, 0.5)
    (new,), _ = rebuilt(root, rig, {"cameras.front.colors": None, "cameras.front.rotate": None})
    assert shown(new) == list(range(91, 106)) and all(map(has_true_colours, new.frames("front")))
    assert rebuilt(root, rig, {"cameras.front.colors": "bgr"}, "same")[1].videos_encoded == 0


def test_with_all_images_kept_a_camera_or_a_rate_can_be_added(root):
    front = camera(60, edit=lambda t, fields: fields | {"side": picture(round(t * 60) + 1000)})
    rig = ScriptedRig({"front": front, "arm": Sender(200)}, {"raw": "all"})
    rig.record(root, 1)
    (new,), _ = rebuilt(root, rig, {"fps": 60, "cameras.side": {"source": "front_source"}})
    assert shown(new) == list(range(181, 241)) and shown(new, "side") == list(range(1181, 1241))


@pytest.mark.slow
def test_edits_and_verdicts_carry_over(root):
    rig = ScriptedRig()
    ids = [rig.record(root, 1, reason).id for reason in (None, "failure", None)]
    assert run("relabel", root, ids[2], "--task", "stack").returncode == 0
    assert run("discard", root, ids[0]).returncode == run("restore", root, ids[1]).returncode == 0
    new, done = rebuilt(root, rig, {"cameras.front.latency_s": 0.1})
    verdicts = [[(e.id, e.reason, e.task) for e in each.everything] for each in (new, Dataset(root))]
    assert verdicts[0] == verdicts[1] and (done.episodes, done.discarded) == (3, 1) and new[0].task == "stack"


REFUSED = {
    "a field": ({"features.action": {"parts": {"a": {"source": "arm", "field": "forse", "size": 1}}}}, "'force'?"),
    "a size": ({"features.observation.state.parts.arm.size": 3}, "'q' has 2 values"),
    "a source": ({"sources.arm.topic": "state"}, "the source arm was not recorded"),
    "a camera": ({"cameras.side": {"source": "front_source"}}, "the images of side were not recorded"),
    "a rate": ({"fps": 60}, "only 30 images a second of front were stored"),
    "a crop": ({"cameras.front.crop": None}, "another `crop`"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_was_not_kept_is_refused_by_name_before_any_work(root, name):
    rig = ScriptedRig({"front": camera(60), "arm": Sender(100)}, {"cameras.front.crop": [0, 0, 96, 32]})
    rig.record(root, 0.3), rig.record(root, 0.3)
    with pytest.raises(InputError, match="Cannot rebuild episode 0 and 1 other: ") as refusal:
        rebuild(Dataset(root), changed(rig.profile, REFUSED[name][0]), root.parent / "out", progress=pytest.fail)
    assert REFUSED[name][1] in str(refusal.value) and list(root.parent.iterdir()) == [root]


def test_an_episode_without_whole_raw_messages_is_named(root):
    rig = ScriptedRig()
    kept = rig.record(root, 0.3)
    ScriptedRig(changes={"raw": "none"}).record(root, 0.3)
    with pytest.raises(InputError, match=r"episode 1: its raw messages were not kept\. Choose other episodes"):
        rebuilt(root, rig)
    content = bytearray((root / kept.raw_file).read_bytes())
    for damaged in (content[:-100], content[:200] + b"x" + content[201:], b""):
        (root / kept.raw_file).write_bytes(damaged)
        with pytest.raises(DatasetError, match="is damaged"):
            rebuild(dataset := Dataset(root), rig.profile, root.parent / "out", [dataset[0]])
        assert list(root.parent.iterdir()) == [root]


@pytest.mark.slow
def test_the_printed_profile_rebuilds_the_dataset(root, tmp_path):
    ScriptedRig(changes={"sources.arm.latency_s": 0.01}).record(root, 0.5)
    (tmp_path / "rig.yaml").write_text(run("profiles", root).stdout)
    done = run("rebuild", root, "--profile", tmp_path / "rig.yaml", "--output", tmp_path / "out")
    assert "Rebuilt 1 episode, 15 frames" in done.stdout and "1 reused, 0 encoded" in done.stdout
    assert_equal(Dataset(root), Dataset(tmp_path / "out"))


@pytest.mark.parametrize("name", built_in_profiles())
def test_a_printed_profile_loads_as_it_was(tmp_path, name):
    profile = load_profile(name)
    (tmp_path / "rig.yaml").write_text(profile_text(profile.model_dump(mode="json", exclude_defaults=True)))
    assert load_profile(tmp_path / "rig.yaml") == profile


def test_a_false_start_does_not_stop_the_rebuild(root, tmp_path):
    rig, told = ScriptedRig({"front": camera(), "wrist": camera(), "arm": Sender(100)}), []
    whole = rig.record(root)
    rig.record(root, seconds=0.1, reason="operator")
    dataset, profile = Dataset(root), changed(rig.profile, {"cameras.front.latency_s": 0.2})
    done = rebuild(dataset, profile, tmp_path / "out", tell=told.append)
    assert [episode.id for episode in Dataset(tmp_path / "out").everything] == [whole.id]
    assert (done.episodes, done.discarded) == (1, 0) and "Leaving out episode discarded/0" in told[0]
    for episodes, seconds in ((dataset.everything[1:], 0.2), (None, 4)):
        with pytest.raises(InputError, match="no row is left"):
            rebuild(dataset, changed(profile, {"cameras.front.latency_s": seconds}), tmp_path / "none", episodes)


def test_messages_that_only_the_new_profile_rejects_are_named_with_the_cause(root):
    rig = ScriptedRig({"front": camera(), "arm": Sender(100, edit=lambda t, m: m | {"grip": 1} if m["n"] % 10 else m)})
    rig.record(root)
    again, _ = rebuilt(root, rig, {"features.grip": {"parts": {"grip": {"source": "arm", "field": "grip", "size": 1}}}})
    (problem,) = again[0].record.problems
    assert problem.startswith("arm lost 20 messages to the new profile: it has no field 'grip'")
    assert rebuilt(again.root, rig, name="back")[0][0].record.problems == []


def test_slips_in_the_edited_profile_are_explained(root, tmp_path):
    rig, told = ScriptedRig(), []
    rig.record(root)
    with pytest.raises(InputError, match=r"images of top were not recorded.*give it `key: image`"):
        rebuilt(root, rig, {"cameras": {"top": {"source": "front_source"}}})
    rebuild(Dataset(root), changed(rig.profile, {"collection.operator": "bob"}), tmp_path / "out", tell=told.append)
    assert [text.startswith("Each take keeps the collection") for text in told] == [True]


def test_an_optional_camera_that_was_silent_may_be_dated_otherwise(root):
    senders = {"front": camera(), "side": camera(edit=lambda *_: None), "arm": Sender(100)}
    rig = ScriptedRig(senders, {"cameras.side.required": False, "cameras.side.size": [96, 64]})
    rig.record(root)
    again, done = rebuilt(root, rig, {"sources.side_source.time_field": None})
    assert done.videos_reused == 2 and again[0]["capture.side.stale"].all()


@pytest.mark.slow
def test_cameras_that_were_plugged_in_otherwise_in_some_takes_are_not_exchanged_unasked(root, tmp_path):
    senders = {"front": camera(), "wrist": camera(), "arm": Sender(100)}
    ports = {"sources.front_source.endpoint": "tcp://127.0.0.1:2", "sources.wrist_source.endpoint": "tcp://127.0.0.1:1"}
    ScriptedRig(senders).record(root, seconds=0.5)
    (later := ScriptedRig(senders, ports)).record(root, seconds=0.5)
    dataset = Dataset(root)
    with pytest.raises(InputError, match=r"episode 0: .* front and wrist came from.*--episodes"):
        rebuild(dataset, later.profile, tmp_path / "out")
    assert rebuild(dataset, later.profile, tmp_path / "out", [dataset[0]]).videos_reused == 2


@pytest.mark.slow
def test_a_hook_that_has_moved_is_found_by_changing_one_line(root, tmp_path):
    (lab := tmp_path / "lab").mkdir()
    (lab / "travel.py").write_text(HOOK + "SCALE = 1")
    hook = {"name": f"{lab}/travel.py:Travel", "folder": str(lab), "sources": ["arm"]}
    ScriptedRig(changes={"hook": hook, "features.travel": {"size": 1}}).record(root, seconds=0.5)
    moved, printed = lab.rename(tmp_path / "moved"), run("profiles", root).stdout
    (moved / "rig.yaml").write_text(printed)
    with pytest.raises(InputError, match="Correct `folder:`"):
        rebuild(Dataset(root), load_profile(moved / "rig.yaml"), tmp_path / "out")
    (moved / "rig.yaml").write_text("\n".join(line for line in printed.splitlines() if "folder:" not in line))
    rebuild(Dataset(root), load_profile(moved / "rig.yaml"), tmp_path / "out")
    assert np.array_equal(Dataset(tmp_path / "out")[0]["travel"], Dataset(root)[0]["travel"])


def test_a_dataset_without_raw_files_is_pointed_to_export(root):
    (rig := ScriptedRig(changes={"raw": "none"})).record(root, seconds=0.5)
    with pytest.raises(InputError, match=r"no raw messages.*export --shift"):
        rebuilt(root, rig)


@pytest.mark.slow
def test_rows_that_an_earlier_rebuild_cut_are_not_counted_again(root):
    rig, lag = ScriptedRig({"front": camera(), "wrist": camera(), "arm": Sender(100)}), {"cameras.front.latency_s": 0.1}
    rig.record(root)
    once, done = rebuilt(root, rig, lag)
    twice, again = rebuilt(once.root, rig, lag, name="twice")
    assert (done.rows_cut, again.rows_cut) == (3, 0) and once[0].table().equals(twice[0].table())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({}, ""),
        ({"features.action.parts.arm.names": ["a", "claw"]}, "no value 'gripper'"),
        ({"format": "v2.1"}, "v2.1"),
    ],
)
def test_relative_statistics_stay_unless_the_rebuild_says_why_not(root, tmp_path, changes, why):
    part = {"source": "arm", "field": "q", "names": ["a", "gripper"]}
    rig, told = ScriptedRig({"arm": Sender(100)}, {"features.action.parts.arm": part}), []
    rig.record(root, seconds=0.5)
    with editing(root) as editor:
        editor.reshape(relative_stats=3)
    rebuild(Dataset(root), changed(rig.profile, changes), out := tmp_path / "out", tell=told.append)
    old, new = (read_json(each / "meta/stats.json")["action"] for each in (root, out))
    assert (new["mean"] == pytest.approx(old["mean"])) == (not told) == (not why)
    assert why in "".join(told) and check(out).sound
