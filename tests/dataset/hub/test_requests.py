"""Failed requests are tried again, or get a short error."""

import json
import os
import socket

import pytest

from tests.support.command import run
from tests.support.hub import RefusalError
from tests.support.pushing import ID, INFO, discard, fails, published, succeeds
from tests.support.reading import read_json


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_no_network_gets_one_line(hub, data):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        nowhere = {"HF_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}"}
        done = run("push", data, ID, env=os.environ | hub.env | nowhere)
    assert done.returncode == 1
    assert done.stderr.startswith("Error: Cannot reach")
    assert done.stderr.count("\n") == 1


@pytest.mark.slow
def test_without_the_extra_it_says_how_to_install_it(hub, data, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['huggingface_hub'] = None")
    done = run("pull", ID, data, env=os.environ | hub.env | {"PYTHONPATH": str(tmp_path)})
    assert "install" in done.stderr and "[hub]" in done.stderr
