"""`recorder push` and `pull`, through the real huggingface_hub client and a stand-in for the Hub."""

import json
import os
import shutil
import socket

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recorder import Dataset
from recorder.dataset.edit.editor import editing
from tests.support import other_tool, writing
from tests.support.command import run
from tests.support.components import run_in
from tests.support.editing import command as editing_command
from tests.support.editing import shared_files
from tests.support.foreign import groot_export, writable_copy
from tests.support.hub import Hub, RefusalError
from tests.support.reading import read_json
from tests.support.takes import label, wait_in_the_review_page
from tests.support.terminal import InTerminal

ID = "lab/blocks"
INFO = "meta/info.json"


@pytest.fixture(scope="module")
def shared_hub(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("hf")) as hub:
        yield hub


@pytest.fixture
def hub(shared_hub):
    shared_hub.reset()
    return shared_hub


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub") / "original"
    writing.write(folder, *(range(start, start + 3) for start in (0, 10, 20, 30)))
    return folder


@pytest.fixture
def data(original, root):
    return shutil.copytree(original, root)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def published(hub, revision="v3.0"):
    files = hub.repos[ID].files(revision)
    return {name: content for name, content in files.items() if name not in ("README.md", ".gitattributes")}


def succeeds(hub, *arguments, **options):
    done = hub.run(*arguments, **options)
    assert done.ok, done.stderr
    return done.stderr


def fails(hub, *arguments, **options):
    done = hub.run(*arguments, **options)
    assert not done.ok
    *_, last = done.stderr.splitlines()
    assert last.startswith("Error: "), done.stderr
    return last


def discard(folder, number, **how):
    with editing(folder) as editor:
        editor.apply(discard={editor.dataset[number].id: "failure"}, **how)


def refuse(hub, action, after):
    seen = []

    def before(asked, **_):
        seen.append(asked)
        if asked == action and seen.count(action) > after:
            raise RefusalError(409, "Interrupted")

    hub.before = before


def test_a_push_is_private_tagged_and_comes_back_the_same(hub, data, tmp_path):
    before = contents(data)
    succeeds(hub, "push", data, ID)
    repo = hub.repos[ID]
    assert repo.private
    assert repo.tags == {"v3.0": repo.head}
    assert published(hub) == before == contents(data)
    card = repo.files()["README.md"].decode()
    assert all(words in card for words in ("- LeRobot", "- robotics", "data/*/*.parquet", "4 episodes", writing.TASK))

    head = repo.head
    assert "0 files" in succeeds(hub, "push", data, ID)
    assert repo.head == head

    repo.commit({".recorder/plan.json": b"[]", "meta/.hidden": b"x"})
    for _ in range(2):
        succeeds(hub, "pull", ID, tmp_path / "copy")
        assert contents(tmp_path / "copy") == before | {"README.md": card.encode()}


def test_only_the_dataset_goes(hub, data, tmp_path):
    discard(data, 1)
    wanted = {name: content for name, content in contents(data).items() if not name.startswith("discarded/")}
    strays = (".recorder/journal/a.mcap", ".strays/a.mp4", ".env", "notes.txt", "meta/.a.json", "scores/.a.parquet")
    for name in (*strays, "data/chunk-000/file-099.parquet", "../secret.json"):
        (data / name).parent.mkdir(parents=True, exist_ok=True)
        (data / name).write_text("{}")
    for name, target in {
        "meta/a.json": tmp_path / "secret.json",
        "LICENSE": ".env",
        "README.md": "../secret.json",
    }.items():
        (data / name).symlink_to(target)
    said = succeeds(hub, "push", data, ID)
    assert published(hub) == wanted
    assert b"3 episodes" in hub.repos[ID].files()["README.md"]
    assert "Leaving out meta/a.json" in said
    assert "recorder recover" in said

    video = next(data.glob("videos/*/*/*.mp4"))
    video.symlink_to(video.rename(tmp_path / "outside.mp4"))
    assert "leads outside" in fails(hub, "push", data, "lab/other")
    video.unlink()
    assert "is missing" in fails(hub, "push", data, "lab/other")
    assert list(hub.repos) == [ID]


def test_flagged_episodes_stay_behind(hub, root, tmp_path):
    before = contents(groot_export(root))
    assert "1 flagged episode" in succeeds(hub, "push", root, ID)
    assert contents(root) == before
    assert list(tmp_path.iterdir()) == [root]
    assert [name for name in published(hub, "v2.1") if "episode_00000" in name and "000000" not in name] == []
    succeeds(hub, "pull", ID, tmp_path / "copy")
    assert [episode["action"].tolist() for episode in Dataset(tmp_path / "copy")] == [
        Dataset(root)[0]["action"].tolist()
    ]


def test_the_task_of_a_discarded_episode_stays_behind(hub, data):
    writing.write(data, range(3), task="SECRET")
    discard(data, 4)
    (data / "meta/tasks.jsonl").write_text('{"task_index": 0, "task": "SECRET, which a converter left"}')
    assert "1 task that no kept episode has" in succeeds(hub, "push", data, ID)
    assert not [name for name, content in hub.repos[ID].files().items() if b"SECRET" in content]
    assert json.loads(published(hub)[INFO])["total_tasks"] == 1


def test_names_and_paths_are_shown_before_anything_is_public(hub, data):
    info = read_json(data / INFO) | {"data_collection_info": {"teleoperator_username": "ada\x1b[2J"}}
    (data / INFO).write_text(json.dumps(info | {"script_config": {"run": "go --to=/home/ada/runs now"}}))
    with editing(data) as editor:
        for operator in ("replaced", "grace"):
            collection = {"support_operator": operator, "controller_model_path": "my models/walk.onnx"}
            editor.amend({editor.dataset[0].id: {"collection": collection}})
    (data / "scores").mkdir()
    about = {"lerobot.scores.info": json.dumps({"provenance": {"model": "C:\\Users\\ada\\sarm"}})}
    pq.write_table(pa.table({"index": [0]}, metadata=about), data / "scores/sarm.parquet")

    done = hub.run("push", data, ID, "--public")
    assert not done.ok
    assert "--yes" in done.stderr
    assert not hub.repos
    shown = [line.split("  ")[1] for line in done.stderr.splitlines() if line.startswith("  ")]
    assert shown == ["ada [2J", "grace", "/home/ada/runs", "C:\\Users\\ada\\sarm", "my models/walk.onnx"]


def test_a_public_repository_needs_public(hub, data):
    succeeds(hub, "push", data, ID)
    assert "its whole history" in succeeds(hub, "push", data, ID, "--public", "--yes")
    repo, head = hub.repos[ID], hub.repos[ID].head
    assert not repo.private
    discard(data, 0)
    assert "is public" in fails(hub, "push", data, ID, "--yes")
    assert repo.head == head


def test_a_terminal_is_asked(hub, data):
    with InTerminal("push", data, ID, env=hub.env) as terminal:
        terminal.see("Push it? [y/N]")
        assert "Operator names" in terminal.text()
        assert not hub.repos
        terminal.type("\n")
        assert terminal.wait() == 1
    assert not hub.repos


def test_a_push_after_an_edit_mirrors_it_and_keeps_what_a_person_wrote(hub, data):
    succeeds(hub, "push", data, ID)
    repo = hub.repos[ID]
    discard(data, 0)
    succeeds(hub, "push", data, ID)
    assert b"3 episodes" in repo.files()["README.md"]

    card = repo.files()["README.md"].replace(b"## Tasks", b"My words\n## Tasks")
    repo.commit({"README.md": card, "assets/rig.png": b"picture"})
    discard(data, 0)
    succeeds(hub, "push", data, ID)
    shutil.rmtree(data / "discarded")
    assert published(hub) == contents(data) | {"assets/rig.png": b"picture"}
    assert repo.files("v3.0")["README.md"] == card

    (data / "README.md").write_bytes(b"\xef\xbb\xbf# Mine\r\n")
    assert "replaces the card" in succeeds(hub, "push", data, ID)
    assert repo.files()["README.md"].startswith(b"---\n")
    assert repo.files()["README.md"].endswith(b"---\n\n# Mine\n")


@pytest.mark.parametrize(("action", "after"), [("store", 5), ("commit", 1), ("tag", 0)])
def test_an_interrupted_push_sends_nothing_twice(hub, data, action, after):
    refuse(hub, action, after)
    assert "again" in fails(hub, "push", data, ID)
    assert not hub.repos[ID].tags
    refuse(hub, None, 0)
    succeeds(hub, "push", data, ID)
    assert published(hub) == contents(data)
    assert len(hub.received) == len(set(hub.received))


def test_readers_get_the_old_dataset_until_a_push_is_finished(hub, data, tmp_path):
    succeeds(hub, "push", data, ID)
    before = contents(data)
    discard(data, 0)
    refuse(hub, "commit", 1)
    fails(hub, "push", data, ID)
    assert INFO not in hub.repos[ID].files()
    assert published(hub) == before
    succeeds(hub, "pull", ID, tmp_path / "copy")
    assert contents(tmp_path / "copy").items() >= before.items()


def test_a_dataset_that_is_being_written_is_never_pushed_half(hub, data):
    with writing.create(data):
        assert "in use" in fails(hub, "push", data, ID)
    before = contents(data)

    hub.before = lambda action, **_: action == "create" and writing.write(data, range(40, 43))
    succeeds(hub, "push", data, ID)
    assert published(hub) == before
    assert len(Dataset(data)) == 5

    hub.before = lambda action, **_: action == "create" and discard(data, 0)
    assert "changed during the push" in fails(hub, "push", data, "lab/other")
    assert not hub.repos["lab/other"].tags


def test_notes_are_shown_before_a_push_and_a_deleted_one_stays_behind(hub, data):
    label(data, 0, note="ask Ada about this")
    label(data, 1, note="deleted")
    label(data, 1, note="")
    assert "ask Ada about this" in succeeds(hub, "push", data, ID)
    assert not any(b"deleted" in content for content in published(hub).values())


def second_station(data, tmp_path, ours=True):
    """Takes of the same length, and a ledger only if we recorded them."""
    writing.write(other := tmp_path / "station", *(range(start, start + 3) for start in (100, 110, 120, 130)))
    for folder in () if ours else (data, other):
        shutil.rmtree(folder / "meta/recorder")
    return other


@pytest.mark.parametrize("ours", [True, False])
def test_a_second_station_does_not_replace_the_firsts_takes(hub, data, tmp_path, ours):
    other = second_station(data, tmp_path, ours)
    succeeds(hub, "push", data, ID)
    assert "4 episodes that" in fails(hub, "push", other, ID, "--yes") and published(hub, "main") == contents(data)
    succeeds(hub, "pull", ID, tmp_path / "pulled")
    succeeds(hub, "merge", tmp_path / "pulled", other, "--output", both := tmp_path / "both")
    succeeds(hub, "push", both, ID)
    assert json.loads(published(hub)[INFO])["total_episodes"] == 8
    assert "--replace" in fails(hub, "push", data, ID)
    succeeds(hub, "push", data, ID, "--replace")
    assert published(hub) == contents(data)


def test_a_ledger_that_another_tools_upload_left_behind_proves_nothing(hub, data, tmp_path):
    succeeds(hub, "push", data, ID)
    other_tool.change_one(theirs := shutil.copytree(data, tmp_path / "theirs"), 1, lambda e: e.showing([70, 71, 72]))
    hub.repos[ID].commit(contents(theirs))
    assert "1 episode that" in fails(hub, "push", data, ID)


@pytest.mark.parametrize("ours", [True, False])
def test_takes_that_were_held_here_may_be_removed(hub, data, tmp_path, ours):
    second_station(data, tmp_path, ours)
    succeeds(hub, "push", data, ID)
    discard(data, 0)
    other_tool.change(data, lambda episodes: [episodes[1].only([0, 2]), episodes[2]])
    succeeds(hub, "push", data, ID)
    succeeds(hub, "pull", ID, tmp_path / "pulled")
    assert [episode.id for episode in Dataset(tmp_path / "pulled")] == [episode.id for episode in Dataset(data)]


def ids_in(folder):
    return [episode.id for episode in Dataset(folder)]


NEWER = {
    "note": lambda folder: label(folder, 1, note="newer"),
    "outcome": lambda folder: label(folder, 1, success=False),
    "task": lambda folder: editing_command("relabel", folder, 1, "--task", "newer"),
    "discard": lambda folder: discard(folder, 1),
    "waiting discard": lambda folder: wait_in_the_review_page(folder, ids_in(folder)[1], "operator"),
}


@pytest.mark.parametrize("change", NEWER)
def test_a_stale_copy_does_not_undo_newer_labels_or_verdicts(hub, data, tmp_path, change):
    def facts(folder):
        return [(episode.id, episode.labels, episode.tasks) for episode in Dataset(folder).kept]

    stale = shutil.copytree(data, tmp_path / "stale")
    succeeds(hub, "push", data, ID)
    NEWER[change](data)
    succeeds(hub, "push", data, ID)
    head = hub.repos[ID].head
    assert f"newer labels or verdicts of 1 episode, such as {ids_in(stale)[1]}" in fails(hub, "push", stale, ID)
    assert hub.repos[ID].head == head

    succeeds(hub, "pull", ID, tmp_path / "pulled")
    succeeds(hub, "merge", stale, tmp_path / "pulled", "--output", both := tmp_path / "both")
    assert facts(both) == facts(data) != facts(stale)
    succeeds(hub, "push", both, ID)
    assert "would undo" in fails(hub, "push", stale, ID)
    succeeds(hub, "push", stale, ID, "--replace")
    assert published(hub) == contents(stale)


def test_a_later_restore_may_be_pushed_and_the_older_discard_may_not(hub, data, tmp_path):
    name = ids_in(data)[1]
    discard(data, 1)
    succeeds(hub, "push", data, ID)
    stale = shutil.copytree(data, tmp_path / "stale")
    editing_command("restore", data, name)
    succeeds(hub, "push", data, ID)
    assert json.loads(published(hub)[INFO])["total_episodes"] == 4
    assert "would undo" in fails(hub, "push", stale, ID)


def test_an_export_may_remove_the_take_that_its_source_discarded(hub, data, tmp_path):
    succeeds(hub, "push", data, ID)
    discard(data, 1)
    succeeds(hub, "export", data, "--output", out := tmp_path / "out")
    succeeds(hub, "push", out, ID)
    assert published(hub) == contents(out)


@pytest.mark.parametrize("ours", [True, False])
def test_a_replay_of_the_same_rows_in_another_scene_was_never_held(hub, data, tmp_path, ours):
    replay = other_tool.foreign_copy(data, tmp_path / "replay")
    video = other_tool.load(data)[1].showing([70, 71, 72]).video
    other_tool.files_of(replay, 1)[1].write_bytes(video)
    if not ours:
        shutil.rmtree(data / "meta/recorder")
    succeeds(hub, "push", replay, ID)
    refusal = fails(hub, "push", data, ID)
    assert "1 episode that" in refusal and "never held, such as its episode 1" in refusal
    assert published(hub) == contents(replay)
    succeeds(hub, "push", data, ID, "--replace")
    assert published(hub) == contents(data)


def test_a_replay_in_a_shared_video_is_told_by_its_images(hub, root, tmp_path):
    ours, replay = (shared_files(folder, "libx264") for folder in (root, tmp_path / "replay"))
    images = [writing.frame(100 + number)[writing.CAMERA] for number in range(24)]
    next(replay.rglob("*.mp4")).write_bytes(other_tool.encoded(images))
    succeeds(hub, "push", replay, ID)
    assert "3 episodes that" in fails(hub, "push", ours, ID) and published(hub) == contents(replay)
    succeeds(hub, "push", ours, ID, "--replace")
    editing_command("export", ours, "--output", out := tmp_path / "out", "--episodes", "2,1,0")
    succeeds(hub, "push", out, ID)


def test_a_replay_that_we_recorded_was_never_held(hub, data, tmp_path):
    with writing.create(replay := tmp_path / "replay") as writer:
        writing.add(writer, range(10, 13), **{writing.CAMERA: writing.frame(70)[writing.CAMERA]})
        writer.save_episode()
    succeeds(hub, "push", replay, ID)
    assert "1 episode that" in fails(hub, "push", data, ID)
    discard(data, 1)
    assert "1 episode that" in fails(hub, "push", data, ID)


def test_a_waiting_discard_its_notes_and_a_broken_video_are_not_pushed(hub, data):
    (data / "meta/notes.json").write_text('{"1": "private"}')
    with editing(data) as editor:
        editor.set_pending({editor.dataset[1].id: "operator"})
    assert "notes.json" in succeeds(hub, "push", data, ID)
    assert json.loads(published(hub)[INFO])["total_episodes"] == 3 and "meta/notes.json" not in published(hub)
    discard(data, 1)
    assert "notes.json" in succeeds(hub, "push", data, ID) and "meta/notes.json" not in published(hub)
    next(data.glob("videos/*/*/*")).write_bytes(b"cut")
    assert "damaged" in fails(hub, "push", data, ID)


@pytest.mark.parametrize("status", [429, 503])
def test_every_request_is_tried_again(hub, data, tmp_path, status):
    succeeds(hub, "push", data, ID)
    discard(data, 0)
    refused = set()

    def once_each(action, **_):
        if action not in refused and action not in ("store", "download"):  # the client repeats those itself, slowly
            refused.add(action)
            raise RefusalError(status, "Busy")

    hub.before = once_each
    succeeds(hub, "push", data, ID)
    assert {"describe", "refs", "tree", "preupload", "batch", "commit", "untag", "tag"} <= refused
    refused.clear()
    succeeds(hub, "pull", ID, tmp_path / "copy")
    assert read_json(tmp_path / "copy" / INFO)["total_episodes"] == 3


def test_a_commit_that_landed_behind_an_error_is_not_made_twice(hub, data, monkeypatch):
    succeeds(hub, "push", data, ID)
    discard(data, 0)
    commit, before, asked = hub._commit, len(hub.repos[ID].commits), []
    hub.before = lambda action, **_: asked.append(action)

    def land_and_fail(*arguments, **parts):
        commit(*arguments, **parts)
        raise RefusalError(504, "Gateway timeout")

    monkeypatch.setattr(hub, "_commit", land_and_fail)
    succeeds(hub, "push", data, ID)
    assert len(hub.repos[ID].commits) == before + asked.count("commit") > before
    assert json.loads(published(hub)[INFO])["total_episodes"] == 3


def test_an_interrupted_pull_is_no_dataset_and_goes_on(hub, data, tmp_path):
    succeeds(hub, "push", data, ID)
    succeeds(hub, "push", data, "lab/other")
    copy = tmp_path / "copy"

    def before(action, name="", **_):
        if action == "download" and name.endswith("tasks.parquet"):
            raise RefusalError(403, "Interrupted")

    hub.before = before
    fails(hub, "pull", ID, copy)
    assert not (copy / INFO).exists()
    refuse(hub, None, 0)
    assert "holds files that differ" in fails(hub, "pull", "lab/other", copy)

    gone = "data/chunk-000/file-003.parquet"
    assert (copy / gone).exists()
    hub.repos[ID].commit({gone: None})
    hub.served.clear()
    succeeds(hub, "pull", ID, copy)
    assert not [name for name in hub.served if name.startswith("data/")]
    assert contents(copy).keys() - {"README.md"} == contents(data).keys() - {gone}


def test_pull_leaves_other_folders_alone(hub, data, tmp_path):
    succeeds(hub, "push", data, ID)
    discard(data, 0)
    before = contents(tmp_path)
    for taken in (data, data / "videos", data / INFO):
        assert "holds files that differ" in fails(hub, "pull", ID, taken)
    hub.repos[ID].commit({"../outside": b"x"})
    assert "outside" in fails(hub, "pull", ID, tmp_path / "copy")
    assert contents(tmp_path) == before


def test_each_mistake_gets_one_line(hub, data, tmp_path):
    for wrong in ("blocks", "a/b/c", "lab/two words", "lab/..", "/"):
        assert "OWNER/NAME" in fails(hub, "push", data, wrong)
        assert "OWNER/NAME" in fails(hub, "pull", wrong, tmp_path / "copy")
    assert "needs a Hugging Face token" in fails(hub, "push", data, ID, token="")
    assert "does not accept the token" in fails(hub, "push", data, ID, token="hf_wrong")
    assert "denies access" in fails(hub, "push", data, "someone/blocks")
    assert "not a LeRobot dataset" in fails(hub, "push", tmp_path, ID)
    succeeds(hub, "push", data, ID)
    assert "hf auth login" in fails(hub, "pull", ID, tmp_path / "copy", token="")
    assert "no such branch" in fails(hub, "pull", ID, tmp_path / "copy", "--revision", "v9")
    assert not (tmp_path / "copy").exists()


def test_no_network_gets_one_line(hub, data):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        nowhere = {"HF_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}"}
        done = run("push", data, ID, env=os.environ | hub.env | nowhere)
    assert done.returncode == 1
    assert done.stderr.startswith("Error: Cannot reach")
    assert done.stderr.count("\n") == 1


def test_without_the_extra_it_says_how_to_install_it(hub, data, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['huggingface_hub'] = None")
    done = run("pull", ID, data, env=os.environ | hub.env | {"PYTHONPATH": str(tmp_path)})
    assert "install" in done.stderr and "[hub]" in done.stderr


@pytest.mark.heavy
def test_lerobot_loads_a_push_by_its_id(hub, data):
    succeeds(hub, "push", data, ID)
    discard(data, 0)
    discard(data, 1, in_place=True)
    assert run("push", data, ID, env=os.environ | hub.env).returncode == 0
    loaded = run_in("lerobot-0.7.1", "lerobot_from_hub.py", ID, env=hub.env)
    assert loaded == {"episodes": 2, "numbers": [10, 11, 12, 30, 31, 32], "task": writing.TASK}


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["g1_real_v30", "g1_real_v21", "gr1_sim_v20"])
def test_real_datasets_come_back_the_same(hub, real_data, tmp_path, name):
    source = writable_copy(real_data / name, tmp_path / "source")
    succeeds(hub, "push", source, ID)
    succeeds(hub, "pull", ID, tmp_path / "copy")
    (tmp_path / "copy/README.md").unlink()
    assert contents(tmp_path / "copy") == contents(source)
