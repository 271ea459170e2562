"""Syncs on macOS, with a stand-in for its F_FULLFSYNC."""

import errno
import fcntl
import os

import pytest

from recorder.writers.workspace.workspace import sync
from tests.support.command import Recording
from tests.support.damage import injected, saved_take

MACOS = """
    import fcntl
    def full_sync(descriptor, command, *more, real=fcntl.fcntl):
        if command != 51:
            return real(descriptor, command, *more)
        with open(os.environ["SYNCS"], "a") as log:
            print(os.readlink(f"/proc/self/fd/{descriptor}"), file=log)
    fcntl.F_FULLFSYNC, fcntl.fcntl, os.fsync = 51, full_sync, lambda _: os._exit(7)
"""


@pytest.mark.slow
def test_every_sync_of_a_recording_is_a_full_one(robot, root, tmp_path):
    env = injected(tmp_path, MACOS, MACOS) | {"SYNCS": str(tmp_path / "syncs")}
    with Recording(root, robot.write_profile(tmp_path), env=env) as recording:
        recording.next("ready")
        for _ in range(2):
            recording.next("committed", take=saved_take(robot, recording, 0.7))
        assert recording.stop() == 0
    synced = (tmp_path / "syncs").read_text()
    assert all(f"{ending}\n" in synced for ending in (".mcap", "ledger.jsonl", "/meta", "/.recorder"))


@pytest.mark.parametrize("number", [errno.ENOTSUP, errno.ENOTTY, errno.EINVAL, errno.EIO])
def test_only_a_filesystem_without_the_full_sync_gets_the_plain_one(tmp_path, monkeypatch, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    plain = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", refuse)
    monkeypatch.setattr(os, "fsync", plain.append)
    if number == errno.EIO:
        with pytest.raises(OSError, match="Input/output"):
            sync(tmp_path)
    else:
        sync(tmp_path)
    assert len(plain) == (number != errno.EIO)
