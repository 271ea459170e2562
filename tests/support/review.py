"""Runs `recorder review`, and asks things of its server or the live page's."""

import json
import re
import signal
import subprocess
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from types import SimpleNamespace
from urllib.parse import urlsplit

from .command import RECORDER


@contextmanager
def reviewing(root, *flags):
    """Gives the link. Ctrl-C must end the command quietly."""
    command = [RECORDER, "review", str(root), "--port", "0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            link = re.search(r"http\S+", process.stdout.readline())
            assert link, process.stderr.read()
            yield link[0]
        finally:
            process.send_signal(signal.SIGINT)
            errors = process.communicate(timeout=60)[1]
        assert (process.returncode, errors) == (0, "")


@contextmanager
def serving(root):
    """The same page from this process, which starts sooner."""
    from recorder.web.review.app import Review
    from recorder.web.review.dataset_cache import DatasetCache
    from recorder.web.server import Server

    with closing(Review(DatasetCache(root))) as review, Server(review.app) as running:
        yield running.link


def change(link, kind, **values):
    """Sets each episode's value, by id, over the one that the page would show now."""
    shown = {name: fetch(link, f"/api/episodes/{name}").json[kind] for name in values}
    changes = {name: {"was": shown[name], "value": value} for name, value in values.items()}
    return fetch(link, "/api/edit", {"kind": kind, "changes": changes})


def fetch(link, path, edit=None, method=None, **headers):
    """`path` is below the link's own. It asks on loopback, whichever address the link has."""
    place = urlsplit(link)
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    with closing(HTTPConnection("127.0.0.1", place.port, timeout=60)) as connection:
        method = method or ("POST" if edit else "GET")
        connection.request(method, place.path.rstrip("/") + path, edit and json.dumps(edit), headers)
        response = connection.getresponse()
        body = response.read()
    content = json.loads(body) if response.headers["content-type"] == "application/json" else None
    return SimpleNamespace(status=response.status, headers=response.headers, body=body, json=content)
