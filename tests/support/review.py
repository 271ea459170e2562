"""Runs `recorder review`, and asks things of its server."""

import json
import re
import signal
import subprocess
from contextlib import contextmanager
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


def fetch(link, path, edit=None, **headers):
    connection = HTTPConnection("127.0.0.1", urlsplit(link).port, timeout=60)
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    try:
        connection.request("POST" if edit else "GET", path, edit and json.dumps(edit), headers)
        response = connection.getresponse()
        body = response.read()
    finally:
        connection.close()
    content = json.loads(body) if response.headers["content-type"] == "application/json" else None
    return SimpleNamespace(status=response.status, headers=response.headers, body=body, json=content)
