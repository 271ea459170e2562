import json
import random
import shlex
import shutil
from datetime import datetime, timedelta, timezone

import pyarrow.parquet as pq
import pytest

from recorder import Dataset
from recorder.dataset.edit.editor import editing
from recorder.dataset.export.history import read_history
from recorder.dataset.gather import append
from recorder.dataset.hub.manifest import packed
from recorder.dataset.read.folder import stamp
from recorder.dataset.read.scores import default_repo_id, rename_scored
from recorder.errors import RecorderError
from tests.support import editing as annotated
from tests.support import foreign
from tests.support.crashes import essence, restore, watched
from tests.support.editing import command, contents, edit_json
from tests.support.exporting import discard_while_recording
from tests.support.pictures import numbered
from tests.support.raw import plant_raw, with_own_raw
from tests.support.reading import fingerprint, read_json
from tests.support.takes import label, record, take_of, takes_in, wait_in_the_review_page
from tests.support.writing import CAMERA, create, frame

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stations")
    record(folder / "a", [0, 1, 2]), record(folder / "b", [3, 4])
    return folder


@pytest.fixture
def stations(recorded, tmp_path):
    return [shutil.copytree(recorded / name, tmp_path / name) for name in "ab"]


@pytest.fixture
def gather(stations, root):
    return lambda *options: command("merge", *stations, "--into", root, *options)


def state(*roots):
    """What is said of each take. Fails if one is there twice."""
    everything = [episode.judged for root in roots for episode in Dataset(root).everything]
    found = {take_of(e): (e.id, e.reason, e.task, e.labels) for e in everything}
    assert len(found) == len(everything)
    return found


def stamps(root, pattern):
    return {path: stamp(path) for path in root.rglob(pattern)}


def test_only_new_takes_are_written(stations, root, gather, version):
    a, b = stations
    names = plant_raw(a)
    assert "Added 5 episodes" in gather("--format", version)
    before, files = fingerprint(root), stamps(root / "data", "*.parquet") | stamps(root, "*.mp4")
    assert "Added 0 episodes" in gather() and fingerprint(root) == before
    discard_while_recording(record(a, [5]), 6)
    (record(b, [7]) / "LICENSE").write_text("free")
    sources = [fingerprint(station) for station in stations]
    assert "Added 2 episodes" in (said := gather()) and "1 discarded take" in said
    assert takes_in(root) == [0, 1, 2, 3, 4, 5, 7] and state(root) == state(a, b)
    assert all(stamp(path) == old for path, old in files.items()) and list(map(fingerprint, stations)) == sources
    assert with_own_raw(root) == names and (root / "LICENSE").read_text() == "free"
    assert contents(root)[5] == contents(a)[3] and "fault" not in command("check", root, "--deep").replace(
        "No fault", ""
    )
    assert [[source.takes for source in line.sources] for line in read_history(root)] == [[3, 2], [2, 1]]


def test_later_verdicts_and_labels_follow(stations, root, gather):
    a, b = stations
    discard_while_recording(b, 5)
    gather()
    command("discard", a, 0, "--reason", "blurred")
    command("restore", b, 0)
    command("relabel", b, 0, "--task", "pour")
    label(a, 0, success=True, note="", subtasks=[{"start": 2, "end": 9, "name": "reach"}])
    assert "of 4 takes" in gather() and state(root) == state(a, b) and takes_in(root) == [1, 2, 3, 4, 5]
    assert Dataset(root)[0].entry.extra["sparse_subtask_names"] == ["reach"]
    assert Dataset(root)[0].record.edited == Dataset(a)[0].record.edited
    command("discard", a, 0)
    shutil.rmtree(a / "discarded")
    gather()
    assert takes_in(root) == [2, 3, 4, 5]


def test_edits_in_the_gathered_set_stay(stations, root, gather):
    a, b = stations
    with editing(a) as editor:  # the station's clock is a day ahead
        ahead = datetime.now(timezone.utc) + timedelta(1)
        editor.amend({editor.dataset[2].id: {"edited": {"note": ahead}}})
    gather()
    label(a, 1, note="earlier", success=True)
    label(root, 1, note="later")
    label(root, 2, note="mine")
    label(root, 3, note="earlier")
    label(b, 0, note="later")
    command("discard", root, 0)
    assert "Keeping later edits to 1 take" in gather()
    shutil.rmtree(root / "discarded")
    assert "Added 0" in gather()
    assert [(take_of(e), e.labels.note) for e in Dataset(root)] == [
        (1, "later"),
        (2, "mine"),
        (3, "later"),
        (4, "note 4"),
    ]
    assert Dataset(root)[0].labels.success


def test_a_backup_undoes_nothing_and_a_withdrawn_verdict_is_withdrawn(stations, root, gather, recorded):
    a, _ = stations
    label(a, 0, note="new")
    wait_in_the_review_page(a, Dataset(a)[1].id, "operator")
    gather()
    assert takes_in(root) == [0, 2, 3, 4]
    with editing(a) as editor:
        editor.set_pending({})
    gather()
    command("merge", recorded / "a", "--into", root)
    assert state(root) == state(*stations)


def test_a_deleted_take_returns_when_its_station_restores_it(stations, root, gather):
    command("discard", stations[0], 0)
    gather()
    shutil.rmtree(root / "discarded")
    assert "Set" not in gather()
    command("restore", stations[0], 0)
    gather()
    assert takes_in(root) == [1, 2, 3, 4, 0]


@pytest.mark.parametrize("seed", range(2))
def test_random_edits_at_the_stations_end_as_a_fresh_merge_would(stations, root, gather, seed, tmp_path):
    choose, fresh = random.Random(seed), iter(range(5, 99))
    for step in range(14):
        station = choose.choice(stations)
        name = choose.choice(Dataset(station).everything).id
        match choose.randrange(5):
            case 0:
                record(station, [next(fresh)])
            case 1:
                command("discard", station, name, "--reason", choose.choice(["failure", "blurred"]))
            case 2 if aside := Dataset(station).discarded:
                command("restore", station, choose.choice(aside).id)
            case 3:
                command("relabel", station, name, "--task", f"task {step}")
            case _:
                label(station, name, success=choose.choice([True, False, None]), note=f"step {step}")
        if step == 13 or choose.random() < 0.4:
            gather()
    assert state(root) == state(*stations)
    command("merge", *stations, "--output", tmp_path / "fresh")
    assert sorted(map(str, contents(root))) == sorted(map(str, contents(tmp_path / "fresh")))
    command("check", root)


def test_a_crash_at_any_step_loses_and_doubles_nothing(tmp_path, root):
    station = record(tmp_path / "a", [0])
    root.mkdir()
    for change in (lambda: None, lambda: command("discard", record(station, [1]), 0)):
        change()
        with watched(root) as disk:
            command("merge", station, "--into", root)
        images = list({essence(image): image for image in disk.images}.values())
        committing = [image for image in images if ".recorder/plan.json" in image]
        for image in (*random.Random(0).sample(images, 5), *random.Random(0).sample(committing, 8)):
            restore(image, root)
            command("merge", station, "--into", root)
            assert state(root) == state(station) and contents(root) == contents(station)


def test_an_edit_at_a_station_meanwhile_starts_the_run_again(stations, root, gather, monkeypatch):
    exported, edits = append._exported, [lambda: command("discard", stations[0], 0)]

    def interrupted(*arguments):
        while edits:
            edits.pop()()
        return exported(*arguments)

    monkeypatch.setattr(append, "_exported", interrupted)
    gather()
    assert state(root) == state(*stations) and takes_in(root) == [1, 2, 3, 4]


def test_reshaping_and_other_options(stations, root, gather):
    a, b = stations
    options = "--rename", "front=top", "--drop", "half", "--rename-task", "stack the blocks", "stack"
    options += "--where", "operator != 'op 1'", "--include", "failure"
    gather(*options)
    command("discard", record(b, [5]), 0, "--reason", "failure")
    label(a, 0, note="new")
    with pytest.raises(RecorderError, match=r"was made with --where .*, and this run is without --where\. Give"):
        gather(*options[:7], *options[9:])
    with pytest.raises(RecorderError, match=r"is v3\.0"):
        gather(*options, "--format", "v2.1")
    with pytest.raises(RecorderError, match=r"and the new takes differ: only the .* has observation\.images\.front"):
        gather("--new-options", *options[2:])
    with pytest.raises(RecorderError, match="does not go with --labels"):
        gather(*options, "--labels")
    assert read_history(root)[-1].options["rename"] == {"front": "top"}
    shutil.rmtree(a)
    with pytest.raises(RecorderError, match=r"Could not gather from .*does not exist"):
        gather(*options)
    gathered = Dataset(root)
    assert [episode["action"][0].tolist() for episode in gathered] == [[-64 * take] * 2 for take in (0, 2, 3, 4, 5)]
    assert gathered.cameras == ["observation.images.top"] and gathered.tasks == {0: "stack"}
    record(a, [6])
    assert "Added 1" in gather(*options[:7], "--new-options") and "Added 0" in gather(*options[:7])


def test_an_earlier_merge_or_a_station_can_be_gathered_into(stations, root, gather):
    a, b = stations
    command("discard", b, 0)
    command("merge", a, b, "--output", root)
    label(a, 0, note="since")
    record(a, [5])
    assert "Added 1" in gather() and state(root) == state(a, b)
    assert "Added 1" in command("merge", a, b, root, "--into", a) and state(a) == state(root)
    with pytest.raises(RecorderError, match="inside another dataset"):
        command("merge", b, "--into", b / "all")


def test_scores_splits_and_other_tools_keys_follow(tmp_path, root, version):
    a, b = (annotated.annotate(annotated.record(tmp_path / n, t, version)) for n, t in (("a", [0, 1]), ("b", [2, 3])))
    edit_json(b / "meta/info.json", splits={"train": "0:1", "test": "1:2"})
    command("merge", a, "--into", root)
    command("merge", a, b, "--into", root)
    command("merge", a, b, "--output", fresh := tmp_path / "fresh")
    assert default_repo_id(Dataset(root)) == "local/data-set" != default_repo_id(Dataset(a))
    rename_scored(fresh / annotated.SCORES, "local/data-set")
    assert (
        contents(root) == contents(fresh)
        and (root / annotated.SCORES).read_bytes() == (fresh / annotated.SCORES).read_bytes()
    )
    assert [e.entry for e in Dataset(root)] == [e.entry for e in Dataset(fresh)]
    assert Dataset(root).info.splits == {"train": "0:3", "test": "3:4"}
    assert read_json(root / "meta/stats.json")["action"]["mean"] == pytest.approx(
        read_json(fresh / "meta/stats.json")["action"]["mean"]
    )


def test_a_station_that_is_annotated_later_gives_scores_for_all_takes(stations, root, gather):
    gather()
    command("annotate", stations[0], "--repo-id", "lab/station")
    assert "Updating the scores" in gather()
    assert default_repo_id(Dataset(root)) == "local/data-set"
    assert pq.read_table(root / "scores/progress.parquet")["index"].to_pylist() == [
        *range(sum(map(len, Dataset(root))))
    ]
    before = fingerprint(root)
    assert "Updating" not in gather() and fingerprint(root) == before


@pytest.mark.parametrize("name", ["g1_real_v21", "g1_real_v30"])
def test_another_tools_takes_are_known_again_after_it_renumbers_them(real_data, tmp_path, root, name):
    def as_their_own(folder, episodes):
        command("export", real_data / name, "--episodes", episodes, "--output", folder)
        shutil.rmtree(folder / "meta/recorder")
        return folder

    station = foreign.writable_copy(real_data / name, tmp_path / "all")
    options = "--into", root, "--rename", "cam_high=top", "--choose", "action=0,1"
    assert "Added 2" in command("merge", as_their_own(tmp_path / "before", "0,1"), *options)
    assert "Added 1" in command("merge", as_their_own(tmp_path / "after", "1,2"), *options)
    assert "Added 1" in command("merge", station, *options)
    command("discard", station, 0)
    assert "Added 0" in command("merge", station, tmp_path / "before", *options)
    assert [len(e) for e in Dataset(root)] == [len(e) for e in Dataset(real_data / name)][1:]


def test_equal_rows_in_another_scene_are_another_take(tmp_path, root):
    for scene in (0, 255):
        with create(station := tmp_path / str(scene)) as writer:
            for row in range(4):
                writer.add_frame(frame(row) | {CAMERA: numbered(scene)})
            writer.save_episode()
        shutil.rmtree(station / "meta/recorder")
        assert "Added 1" in command("merge", station, "--into", root)
    assert len({episode.id for episode in Dataset(root)}) == 2


def test_a_push_names_no_source_option_or_left_out_take(stations, root, gather, tmp_path):
    left_out = Dataset(stations[0])[1].id
    gather("--where", f"id != '{left_out}' and operator != 'op 1'")
    assert json.loads(command("info", root, "--json"))["datasets"][0]["history"][0]["sources"][1]["path"] == str(
        stations[1]
    )
    with packed(root, lambda _: None) as manifest:
        sent = b"".join(path.read_bytes() for path in (manifest.metadata | manifest.episode_files).values())
    assert not any(secret.encode() in sent for secret in (left_out, "op 1", str(tmp_path)))


def test_a_lower_rate_and_size_and_later_subtasks(stations, root, gather):
    gather(*(options := ("--fps", 15, "--resize", "48x32")))
    label(record(stations[0], [5]), 0, subtasks=[{"start": 4, "end": 12, "name": "lift"}])
    gather(*options)
    first, *_, last = Dataset(root)
    assert [(span.start, span.end) for span in first.labels.subtasks] == [(2, 6)]
    assert last["action"][:, 0].tolist() == [*range(-320, -368, -8)] and last.frame(CAMERA, 0).shape == (32, 48, 3)
    with pytest.raises(RecorderError, match="does not go with --split"):
        gather(*options, "--split", "test=0.2")


def test_the_pieces_of_a_gathered_take_are_not_added(stations, root, gather, tmp_path):
    gather()
    command("export", stations[0], "--cut", "0=0.1:0.2", "--output", pieces := tmp_path / "pieces")
    assert "Leaving out 2 episodes" in command("merge", pieces, "--into", root) and len(Dataset(root)) == 5


def test_shared_videos_stay_as_they_are(tmp_path, root):
    shared = annotated.shared_files(tmp_path / "shared", "libx264")
    command("merge", shared, "--into", root)
    files = stamps(root / "data", "*.parquet") | stamps(root, "*.mp4")
    command("merge", shared, other := record(tmp_path / "other", [5]), "--into", root)
    assert all(stamp(path) == old for path, old in files.items()) and len(files) == 4
    assert contents(root) == contents(shared) + contents(other)


@pytest.mark.parametrize("others", [0, 1])
def test_the_command_for_a_station_with_a_typo_works(stations, root, others):
    a, b = stations
    command("merge", a, "--into", root)
    command("reshape", b, "--rename", "front=fornt")
    with pytest.raises(RecorderError, match="differ: only the") as refusal:
        command("merge", b, *[a] * others, "--into", root)
    assert ".recorder" not in str(refusal.value)
    command(*shlex.split(str(refusal.value).splitlines()[-1])[1:])
    assert state(root).keys() == {0, 1, 2, 3, 4} and Dataset(root).cameras == [CAMERA]
