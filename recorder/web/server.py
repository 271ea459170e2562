"""Serves a Starlette app behind `AccessGuard`, in the foreground or on a thread."""

from __future__ import annotations

import errno
import socket
import threading
from contextlib import suppress
from pathlib import Path

import uvicorn
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from recorder.errors import InputError
from recorder.sources.hosts import is_loopback
from recorder.web.access import AccessGuard
from recorder.web.user_token import Token

LOOPBACK = "127.0.0.1"
STATIC = Path(__file__).with_name("static")


def static_files() -> Mount:
    return Mount("/static", StaticFiles(directory=STATIC))


class Server:
    """Listens from construction, so `link` can be printed at once. Port 0 picks a free port.

    `run()` serves until Ctrl-C. As a context manager, the server runs on a thread and installs no signal handlers.
    """

    def __init__(self, app: ASGIApp, host: str = LOOPBACK, port: int = 0) -> None:
        self._socket = _listen(host, port)
        address, port = self._socket.getsockname()[:2]
        self.token = Token()
        self._guard = AccessGuard(app, self.token)
        self._origin = f"http://{_link_host(address)}:{port}"
        config = uvicorn.Config(
            self._guard,
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=1,
        )
        self._uvicorn = _Uvicorn(config)
        self._thread = threading.Thread(target=self.run, name="web", daemon=True)

    @property
    def link(self) -> str:
        return f"{self._origin}{self._guard.root}/"

    def run(self) -> None:
        with self._socket, suppress(KeyboardInterrupt):
            self._uvicorn.run([self._socket])

    def __enter__(self) -> Server:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._uvicorn.should_exit = True
        self._thread.join(5)


class _Uvicorn(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Closes all connections first, because a paused video or a live stream would never finish."""
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        await super().shutdown(sockets)


def _link_host(address: str) -> str:
    """The host for the link. Phones rarely resolve host names, so 0.0.0.0 becomes the Wi-Fi or wired address."""
    if address == "0.0.0.0":
        import psutil

        cards = sorted(psutil.net_if_addrs().items(), key=lambda card: (card[0][0] != "w", card[0][0] != "e"))
        found = (each.address for _, addresses in cards for each in addresses if each.family == socket.AF_INET)
        return next((each for each in found if not is_loopback(each)), socket.gethostname())
    return socket.gethostname() if address == "::" else f"[{address}]" if ":" in address else address


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host.strip("[]"), port), family=family)
    except (OSError, OverflowError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise InputError(f"Port {port} is in use. Stop the program that uses it, or choose another port.") from None
        raise InputError(
            f"Cannot listen on {host}, port {port} ({error}). Give an address of this machine, and a port above 1023."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # otherwise each small response waits 40 ms
    return listener
