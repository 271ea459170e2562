"""The builder's side of a changed verdict, and controls at awkward moments."""

import signal
import time

import pytest

import recorder
from recorder.builder import quality
from recorder.dataset.edit.editor import Editor
from recorder.meta.ledger.pending import Amendment
from recorder.writers.workspace.journal_names import journal_name
from recorder.writers.workspace.workspace import Workspace
from tests.support.command import Recording, run
from tests.support.damage import injected
from tests.support.journals import batches, build, write_journal


def amend(root, number, take, reason):
    folder = Workspace(root).journals
    folder.mkdir(parents=True, exist_ok=True)
    amendment = Amendment(take=take, reason=reason, success=None, in_place=False)
    (folder / journal_name(number, take)).with_suffix(".json").write_text(amendment.model_dump_json())


def verdicts(root):
    return {episode.id: episode.reason for episode in recorder.Dataset(root).everything}


def test_an_outage_that_only_the_builder_sees_outlasts_every_key(root):
    made = batches("aa", 45, "failure")
    for batch in made[5:42]:
        del batch[1]  # the arm's message
    write_journal(root, "aa", made)
    amend(root, 2, "aa", "operator")
    amend(root, 3, "aa", None)
    build(root)
    assert verdicts(root) == {"aa": "outage"}


def test_a_restored_take_is_judged_and_an_undone_one_is_no_peer(root, monkeypatch):
    monkeypatch.setattr(quality, "judge", lambda _, peers: [f"{len(peers)} peers"])
    for take, reason in (("aa", None), ("bb", "operator")):
        made = batches(take, 3, reason)
        made[0][0].task = "one task"
        write_journal(root, take, made)
    amend(root, 3, "aa", "operator")
    amend(root, 4, "bb", None)
    assert [report["spoken"] for report in build(root) if report.get("take") == "bb" and "spoken" in report] == [
        "0 peers"
    ]
    assert recorder.Dataset(root)[0].record.warnings == ["0 peers"]


def test_an_undo_that_fails_holds_up_no_later_take(root, monkeypatch):
    monkeypatch.setattr(Editor, "apply", lambda *_, **__: 1 / 0)
    for take in ("aa", "bb"):
        write_journal(root, take, batches(take, 3))
    amend(root, 3, "aa", "operator")
    assert [report["take"] for report in build(root) if report["event"] == "error"] == ["aa"]
    assert verdicts(root) == {"aa": None, "bb": None}


@pytest.mark.slow
def test_an_empty_take_does_not_count_towards_the_run(tmp_path, root, robot):
    keys = """
        from recorder.meta.profile.controls import Action
        from recorder.capture.commands import Keymap
        Keymap.commands = lambda _, keys: [Action(name) for key in keys for name in key.split()]
    """  # so that several act at one instant
    env = injected(tmp_path, capture=keys)
    with Recording(root, robot.write_profile(tmp_path), "--num-episodes", "1", env=env) as recording:
        recording.next("ready")
        robot.press("start_or_save discard undo")
        recording.next("warning", "empty")
        robot.press("undo start_or_save")
        time.sleep(0.3)
        robot.press("success")
        assert recording.wait() == 0
    assert [episode.labels.success for episode in recorder.Dataset(root).everything] == [True]


@pytest.mark.slow
def test_a_signal_during_start_up_ends_the_run_in_order(tmp_path, root, robot):
    at_import = f"""
        class Finder:
            def find_spec(name, *_):
                if name == "pydantic":
                    os.kill(os.getpid(), {signal.SIGTERM:d})
        sys.meta_path.insert(0, Finder)
    """
    with Recording(root, robot.write_profile(tmp_path), env=injected(tmp_path, capture=at_import)) as recording:
        assert recording.wait() == 0 and not root.exists()


@pytest.mark.slow
def test_a_folder_whose_name_is_not_text_is_refused(tmp_path):
    done = run("record", tmp_path / "\udcff", "--profile", "demo", "--task", "t")
    assert done.returncode == 1 and "not valid Unicode" in done.stderr and not list(tmp_path.iterdir())
