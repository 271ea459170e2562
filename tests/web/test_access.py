"""The token of both pages, and the ways in which a link reaches its user."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from starlette.responses import PlainTextResponse

from recorder.capture.events import Status
from recorder.teleop.dashboard.layout import render_beside_code
from recorder.teleop.qr_code import qr_lines
from recorder.web.browser import has_desktop
from recorder.web.server import Server
from recorder.web.user_token import stored_token, token_file
from tests.support.command import run, until
from tests.support.editing import record
from tests.support.qr_code import scanned
from tests.support.review import fetch
from tests.support.terminal import InTerminal

APP = PlainTextResponse("the page")


@pytest.fixture(autouse=True)
def file(tmp_path, monkeypatch):
    monkeypatch.delenv("RECORDER_TOKEN_FILE")
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert token_file().is_relative_to(tmp_path)
    return token_file()


def test_a_link_survives_a_restart_until_the_token_is_renewed(file):
    with Server(APP) as first:
        link = first.link
    bare, token, _ = link.rsplit("/", 2)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent)] == [0o600, 0o700]
    with Server(APP, port=int(bare.rsplit(":")[-1])) as second:
        assert second.link == link and (fetch(link, "/").status, fetch(bare, "/").status) == (200, 403)
        renewed = run("token", "--renew").stdout.strip()
        until(lambda: fetch(link, "/").status == 403)
        assert renewed != token and second.link == f"{bare}/{renewed}/" and fetch(second.link, "/").status == 200


def test_a_server_proves_that_it_has_the_token_for_its_own_port_only():
    with Server(APP) as ours, Server(APP) as other:
        challenge, proof = fetch(ours.link, "/").headers["Token-Proof"].split()
        bare = [server.link.rsplit("/", 2)[0] for server in (ours, other)]
        assert [fetch(link, f"/proof/{challenge}").body.decode() == proof for link in bare] == [True, False]
        assert "Token-Proof" not in fetch(bare[0], "/").headers


@pytest.mark.heavy
def test_review_opens_a_browser_without_the_token_in_its_arguments(tmp_path, root):
    from tests.support.browser import chromium, page_at

    for name in ("lynx", "graphical"):
        (tmp_path / name).write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/{name}.arguments\n')
        (tmp_path / name).chmod(0o700)
    desktop = {"DISPLAY": ":none", "SSH_CONNECTION": "", "SSH_TTY": "", "RECORDER_BROWSER": "1"}
    desktop["BROWSER"] = f"{tmp_path}/lynx:{tmp_path}/graphical"
    with InTerminal("review", record(root, [0]), "--port", "0", env=desktop) as terminal, chromium() as browser:
        given = until(lambda: "".join(path.read_text() for path in tmp_path.glob("graphical.arguments")).strip())
        file = Path(urlsplit(given).path)
        assert stored_token() not in given and not (file.stat().st_mode | file.parent.stat().st_mode) & 0o077
        with page_at(browser, given) as page:
            page.wait_for_url(f"http://127.0.0.1:*/{stored_token()}/**")
            page.locator("figure").first.wait_for()
        terminal.type("\x03")
        assert terminal.wait() == 0 and not file.exists() and not (tmp_path / "lynx.arguments").exists()


def test_pages_that_start_together_share_one_token():
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(stored_token, [False] * 8))) == 1


def test_a_token_that_others_could_read_is_replaced(file):
    exposed = stored_token()
    file.chmod(0o644)
    assert stored_token() != exposed and stat.S_IMODE(file.stat().st_mode) == 0o600


@pytest.mark.parametrize("below", ["", "token"])
def test_without_a_usable_file_the_token_lasts_one_run(tmp_path, monkeypatch, below):
    (other := tmp_path / "notes").write_text("not a token")
    monkeypatch.setenv("RECORDER_TOKEN_FILE", str(other / below))
    with Server(APP) as server:
        assert "RECORDER_TOKEN_FILE" in server.token.warning and len(server.token.value) == 22
        assert fetch(server.link, "/").status == 200
    assert other.read_text() == "not a token"


def test_the_dashboard_has_a_code_that_scans_where_a_phone_can_reach_the_page():
    link = f"http://192.168.100.100:8421/{stored_token()}/"

    def screen(state, width):
        status = Status(state, "/data", "pour", 0, False, 0, (), 0, None, ())
        rows = render_beside_code(status, [], width, 24, link, qr_lines(link, "utf-8"))
        lines = ["".join(cell.text for cell in row) for row in rows]
        assert len(lines) == 24 and max(map(len, lines)) <= width
        return scanned(line.ljust(width)[-34:] for line in lines)

    assert [screen("idle", 80), screen("recording", 80), screen("recording", 120)] == [link, "", link]
    assert qr_lines(link, "ascii") == qr_lines("http://127.0.0.1:8421/t/", "utf-8") == ()


def test_there_is_no_desktop_over_ssh_or_without_a_display(monkeypatch):
    monkeypatch.setattr("sys.platform", "linux")
    for variables, expected in (({}, False), ({"DISPLAY": ":0"}, True), ({"DISPLAY": ":0", "SSH_TTY": "x"}, False)):
        monkeypatch.setattr(os, "environ", variables)
        assert has_desktop() is expected
