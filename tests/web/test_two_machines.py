"""`--web-host 0.0.0.0`, reached from a second network namespace that is joined to the first by a cable."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from urllib.parse import urlencode, urlsplit

import pytest

from tests.support.command import until
from tests.support.editing import record
from tests.support.qr_code import scanned
from tests.support.terminal import InTerminal

pytestmark = pytest.mark.heavy
_ASK = """import http.client, sys
connection = http.client.HTTPConnection(sys.argv[1], timeout=30)
connection.request(sys.argv[2], sys.argv[3])
answer = connection.getresponse()
print(answer.status, answer.read().decode())"""


@pytest.fixture
def machines():
    """The command prefixes of the workstation and of the phone. Neither has a route to anything else."""
    env = os.environ | {"PATH": f"{os.defpath}:/usr/sbin:/sbin"}
    with ExitStack() as held:

        def start(*command):
            command = [*command, "--net", "sh", "-c", "ip link set lo up && echo up && read _"]
            holder = held.enter_context(
                subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            )
            assert holder.stdout.readline(), "needs private networks: allow unshare, and install iproute2"
            return holder.pid, ["nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]

        _, station = start("unshare", "--map-root-user")
        pid, phone = start(*station, "unshare")
        for machine, script in (
            (station, f"ip link add eth0 type veth peer name wlan0 netns {pid}"),
            (station, "ip address add 192.0.2.1/24 dev eth0 && ip link set eth0 up"),
            (phone, "ip address add 192.0.2.2/24 dev wlan0 && ip link set wlan0 up"),
        ):
            subprocess.run([*machine, "sh", "-c", script], env=env, check=True)
        yield station, phone


def ask(machine, link, method="GET"):
    """The status and the body. The status is None if nothing listens."""
    place = urlsplit(link)
    command = [*machine, sys.executable, "-IS", "-c", _ASK, place.netloc, method, f"{place.path}?{place.query}"]
    status, _, body = subprocess.run(command, capture_output=True, text=True).stdout.partition(" ")
    return int(status) if status else None, body


def scan(terminal, columns):
    return until(lambda: scanned(line[columns] for line in terminal.text().split("\n")), terminal.text)


def test_a_phone_scans_the_dashboard_and_works_the_recorder(machines, root):
    station, phone = machines
    with InTerminal("demo", root, "--web-host", "0.0.0.0", prefix=station) as terminal:
        terminal.see("IDLE")
        link = scan(terminal, slice(-34, None))
        assert link.startswith("http://192.0.2.1:8421/") and ask(phone, "http://192.0.2.1:8421/state")[0] == 403

        def start():
            status, body = ask(phone, f"{link}state")
            view = json.loads(body) if status == 200 else {"at": 0, "offers": {}}
            query = urlencode({"at": view["at"], "offer": view["offers"].get("start_or_save")})
            return ask(phone, f"{link}press/start_or_save?{query}", "POST")[0] == 204

        until(start)
        until(lambda: "REC" in terminal.text() or "OUTAGE" in terminal.text(), terminal.text)


def test_a_phone_reaches_the_review_page_only_if_asked(machines, root):
    station, phone = machines
    with InTerminal("review", record(root, [0]), "--web-host", "0.0.0.0", prefix=station) as terminal:
        link = scan(terminal, slice(None))
        assert [ask(phone, each)[0] for each in (link, "http://192.0.2.1:8420/")] == [200, 403]
    with InTerminal("review", root, prefix=station) as terminal:
        terminal.see("Ctrl-C")
        assert ask(station, link.replace("192.0.2.1", "127.0.0.1"))[0] == 200 and ask(phone, link)[0] is None
        assert "█" not in terminal.text()
