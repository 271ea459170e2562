"""What `recorder push` publishes, through the real huggingface_hub client and a stand-in for the Hub."""

import json
import os
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recorder import Dataset
from recorder.dataset.edit.editor import editing
from tests.support import writing
from tests.support.command import run
from tests.support.components import run_in
from tests.support.foreign import groot_export
from tests.support.pushing import ID, INFO, contents, discard, fails, published, refuse, succeeds
from tests.support.reading import read_json
from tests.support.takes import label
from tests.support.terminal import InTerminal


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


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_public_repository_needs_public(hub, data):
    succeeds(hub, "push", data, ID)
    assert "its whole history" in succeeds(hub, "push", data, ID, "--public", "--yes")
    repo, head = hub.repos[ID], hub.repos[ID].head
    assert not repo.private
    discard(data, 0)
    assert "is public" in fails(hub, "push", data, ID, "--yes")
    assert repo.head == head


@pytest.mark.slow
def test_a_terminal_is_asked(hub, data):
    with InTerminal("push", data, ID, env=hub.env) as terminal:
        terminal.see("Push it? [y/N]")
        assert "Operator names" in terminal.text()
        assert not hub.repos
        terminal.type("\n")
        assert terminal.wait() == 1
    assert not hub.repos


@pytest.mark.slow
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


@pytest.mark.slow
def test_notes_are_shown_before_a_push_and_a_deleted_one_stays_behind(hub, data):
    label(data, 0, note="ask Ada about this")
    label(data, 1, note="deleted")
    label(data, 1, note="")
    assert "ask Ada about this" in succeeds(hub, "push", data, ID)
    assert not any(b"deleted" in content for content in published(hub).values())


@pytest.mark.slow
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


@pytest.mark.heavy
def test_lerobot_loads_a_push_by_its_id(hub, data):
    succeeds(hub, "push", data, ID)
    discard(data, 0)
    discard(data, 1, in_place=True)
    assert run("push", data, ID, env=os.environ | hub.env).returncode == 0
    loaded = run_in("lerobot-0.7.1", "lerobot_from_hub.py", ID, env=hub.env)
    assert loaded == {"episodes": 2, "numbers": [10, 11, 12, 30, 31, 32], "task": writing.TASK}
