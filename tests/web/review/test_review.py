"""The server of `recorder review`. What the page does with it is in test_review_page.py."""

import os
import socket
from types import SimpleNamespace

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from recorder import Dataset, RecorderError
from recorder.dataset.edit.editor import editing
from recorder.dataset.hub.manifest import packed
from recorder.web import server
from recorder.web.review import listing
from recorder.web.review.dataset_cache import DatasetCache
from recorder.web.review.quality import QualityResults
from recorder.web.review.series import reduced, stretches
from recorder.writers.workspace.workspace import Workspace
from tests.support.command import until
from tests.support.editing import SCORES, annotate, command, contents, record, set_episode_key
from tests.support.reading import fingerprint, read_lines
from tests.support.review import change, fetch, serving
from tests.support.writing import CAMERA, FEATURES, add, create, frame


def ids(root):
    return [episode.id for episode in Dataset(root).everything]


def test_only_its_own_page_is_answered(root):
    (name,) = ids(record(root, [0]))
    before, video = fingerprint(root), f"/api/episodes/{name}/video?camera={CAMERA}"
    with serving(root) as link:
        for headers in (
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": "null"},
            {"Referer": "http://127.0.0.1:1/page"},
            {"Sec_Fetch_Site": "same-site"},
        ):
            assert fetch(link, video, **headers).status == 403
            assert (
                fetch(
                    link, "/api/edit", {"kind": "note", "changes": {name: {"was": "", "value": "x"}}}, **headers
                ).status
                == 403
            )
        assert fetch(link, "/", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document").status == 200
        assert fetch(link, "/", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="iframe").status == 403
        part, stored = fetch(link, video, Range="bytes=4-99"), next(root.rglob("*.mp4"))
        assert (part.status, part.body) == (206, stored.read_bytes()[4:100])
        assert fetch(link, video, Range="bytes=9-").body == stored.read_bytes()[9:]
        assert fetch(link, "/static/../app.py").status == fetch(link, f"{video}&stamp=old").status == 404
        assert fingerprint(root) == before
        stored.symlink_to(stored.rename(root.parent / "outside.mp4"))
        assert "outside the dataset" in fetch(link, video).json["error"]
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(RecorderError, match="in use"):
        server.Server(None, port=taken.getsockname()[1])


def test_everything_lies_under_the_token(root):
    with serving(record(root, [0])) as link:
        bare, token, _ = link.rsplit("/", 2)
        for path in ("/", "/api/state", "/static/review.js"):
            answer = fetch(link, path, Host="robot:80")
            assert answer.status == 200 and "set-cookie" not in answer.headers
            for wrong in ("", "/%C3%A9", "/%FF", f"/{token[:-1]}", f"/x{token}"):
                refusal = fetch(bare + wrong, path)
                assert refusal.status == 403 and token not in f"{refusal.headers} {refusal.body}"
        assert fetch(link, "").headers["location"] == f"/{token}/"
        assert fetch(link, "/api/state", Origin="http://127.0.0.1:1").status == 403


def test_the_link_has_an_address_that_a_phone_can_reach(monkeypatch):
    cards = {"lo": "127.0.0.1", "docker0": "172.17.0.1", "eno1": "192.0.2.1", "wlp2s0": "192.0.2.2"}
    cards = {name: [SimpleNamespace(family=socket.AF_INET, address=address)] for name, address in cards.items()}
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: cards)
    assert server._link_host("0.0.0.0") == "192.0.2.2"
    del cards["wlp2s0"]
    assert server._link_host("0.0.0.0") == "192.0.2.1"


def test_reading_just_as_an_edit_ends_is_no_error(root, monkeypatch):
    workspace = Workspace(record(root, [0]))
    workspace.folder.mkdir()
    workspace.plan.touch()

    def tidied_away(_):
        workspace.plan.unlink()
        workspace.folder.rmdir()
        return (workspace.folder / "writer.lock").open("w")

    monkeypatch.setattr(Workspace, "writer_lock", tidied_away)
    assert len(DatasetCache(root).current().episodes) == 1


def applying(link):
    moves = fetch(link, "/api/state").json["pending"]
    changes = {
        move["id"]: {"was": move, "value": {"reason": move["verdict"], "verdict": move["verdict"]}} for move in moves
    }
    return {"kind": "apply", "changes": changes}


@pytest.mark.slow
def test_edits_are_stored_and_undone(root):
    first, second, third = ids(record(root, range(3), "v2.1"))
    theirs = [{"start": 0, "end": 3, "text": "theirs"}]
    set_episode_key(root, "sub_tasks", [theirs, [], []])
    with serving(root) as link:
        for kind, value in {"task": "<b>é</b>", "success": False, "note": "n", "subtasks": []}.items():
            before = fetch(link, f"/api/episodes/{first}").json[kind]
            undo = change(link, kind, **{first: value}).json["undo"]
            assert fetch(link, f"/api/episodes/{first}").json[kind] == value != before
            assert fetch(link, "/api/edit", undo).status == 200
            assert fetch(link, f"/api/episodes/{first}").json[kind] == before
            assert fetch(link, "/api/edit", undo).json == {"undo": None}  # as when an answer is lost
        assert read_lines(root / "meta/episodes.jsonl")[0]["sub_tasks"] == theirs
        for spans in ([(0, 2, "a"), (1, 3, "b")], [(0, 4, "a")], [(0, 3, " ")]):
            value = [{"start": start, "end": end, "name": name} for start, end, name in spans]
            assert change(link, "subtasks", **{first: value}).status == 400
        assert change(link, "task", **{first: " "}).status == change(link, "id", **{first: ""}).status == 400
        change(link, "verdict", **{first: "Blurry", second: "redo"})
    with packed(root, print) as manifest:
        assert not any("pending" in name for name in manifest.metadata)

    with serving(root) as link:
        seen = applying(link)
        command("discard", root, second)
        assert fetch(link, "/api/edit", seen).status == 412
        assert [(move["id"], move["verdict"]) for move in fetch(link, "/api/state").json["pending"]] == [
            (first, "blurry")
        ]
        with create(root):
            assert "in use" in fetch(link, "/api/state").json["read_only"]
            assert fetch(link, "/api/edit", applying(link)).status == 409
        change(link, "verdict", **{second: None})
        assert fetch(link, "/api/edit", applying(link)).status == 200
        assert ids(root) == [third, second, first]
        assert not list(root.rglob("pending*")) and not (root / ".recorder").exists()


def test_an_edit_of_many_changes_all_or_none(root):
    first, second = ids(record(root, range(2)))
    with serving(root) as link:
        undo = change(link, "success", **{first: True, second: True}).json["undo"]
        change(link, "success", **{second: False})
        refusal = fetch(link, "/api/edit", undo)
        assert refusal.status == 412 and "mark of episode 1 changed elsewhere" in refusal.json["error"]
    assert [episode.labels.success for episode in Dataset(root)] == [True, False]


@pytest.mark.slow
@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_undoing_any_applied_list_puts_every_episode_back(root, version):
    names = ids(annotate(record(root, range(6), version)))
    with editing(root) as editor:
        editor.apply(discard={names[0]: "redo", names[4]: "outage"})
        editor.apply(discard={names[2]: "flagged"}, in_place=True)

    def stored():
        places = [(e.id, e.dataset.root, e.index, e.reason) for e in Dataset(root).everything]
        return places, contents(root), contents(root / "discarded"), pq.read_table(root / SCORES).to_pydict()

    before, random = stored(), np.random.default_rng(0)
    with serving(root) as link:
        for chosen in (names, *(random.choice(names, 3, replace=False).tolist() for _ in range(2))):
            moves = {name: None if Dataset(root).find(name).reason else "blurry" for name in chosen}
            listed = change(link, "verdict", **moves).json["undo"]
            undo = fetch(link, "/api/edit", applying(link)).json["undo"]
            assert {name: Dataset(root).find(name).reason for name in chosen} == moves
            assert [fetch(link, "/api/edit", each).status for each in (undo, listed)] == [200, 200]
            assert stored() == before and not list(root.rglob("pending*"))


def test_another_tools_outcomes_are_shown_and_can_be_cleared_beside_a_damaged_episode(root):
    with create(root, FEATURES | {"next.success": {"dtype": "bool", "shape": (1,)}}) as writer:
        for take in range(3):
            add(writer, range(9 * take, 9 * take + 3), **{"next.success": np.array([take == 1])})
            writer.save_episode()
    (root / Dataset(root)[0].entry.data).unlink()
    with serving(root) as link:

        def shown():
            return [row["success"] for row in fetch(link, "/api/episodes").json["rows"]]

        assert shown() == [None, True, False]
        undo = change(link, "success", **{ids(root)[1]: None}).json["undo"]
        assert shown() == [None, None, False]
        fetch(link, "/api/edit", undo)
        assert shown() == [None, True, False]


def test_the_worst_come_first(root, monkeypatch):
    with create(root) as writer:
        for take in range(4):
            add(writer, range(5))
            writer.add_frame(frame(5) | ({"action": np.float32([np.nan, np.inf, 0])} if take == 2 else {}))
            writer.save_episode()
    (root / Dataset(root)[3].entry.videos[CAMERA].path).write_bytes(b"damaged")
    names, before = ids(root), fingerprint(root)
    assert listing.order_of(DatasetCache(root).current(), QualityResults(), listing.Query(sort="worst"))["provisional"]
    with serving(root) as link:
        until(lambda: fetch(link, "/api/state").json["final"])
        worst = fetch(link, "/api/order?sort=worst").json
        assert (worst["ids"], worst["provisional"]) == ([names[n] for n in (3, 2, 0, 1)], False)
        rows = fetch(link, f"/api/episodes?id={names[3]}&id=gone&id={names[2]}").json["rows"]
        assert [row["damage"] + row["warnings"] for row in rows] == [
            ["front images cannot be read"],
            ["action has NaN"],
        ]
        assert fetch(link, "/api/order?text=nan+BLOCKS").json["ids"] == [names[2]]
        _, chart = fetch(link, f"/api/episodes/{names[2]}/timeline").json["charts"]
        assert (chart["low"], chart["high"]) == (-16, 20)
        assert [line["levels"][-1] for line in chart["lines"]] == [1000, 1000, -1, -1]
        assert fetch(link, "/api/overview").json["tasks"] == [["stack the blocks", 4]]
        monkeypatch.setattr(os, "access", lambda _, mode: mode != os.W_OK)  # root may write whatever the mode bits say
        assert "may not write" in change(link, "verdict", **{names[0]: "x"}).json["error"]
    assert fingerprint(root) == before


@given(arrays(np.float32, st.tuples(st.integers(1, 60), st.just(2))), st.integers(1, 9))
def test_reducing_keeps_every_extreme_and_every_flag(values, buckets):
    small, flags = reduced(values, buckets), values[:, 0] > 0
    assert len(small) <= 2 * buckets
    for whole, part in zip(values.T, small.T, strict=True):
        whole, part = sorted(whole[np.isfinite(whole)]), sorted(part[~np.isnan(part)])
        assert whole[:1] + whole[-1:] == part[:1] + part[-1:]
    covered = {row for start, end in stretches(flags, buckets) for row in range(start, end)}
    assert covered >= set(np.flatnonzero(flags))
    assert [row for start, end in stretches(flags, 100) for row in range(start, end)] == list(np.flatnonzero(flags))
