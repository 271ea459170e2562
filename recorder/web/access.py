"""Access control: allows this machine, or anyone with the link's token. Blocks other websites in the browser."""

from __future__ import annotations

import re
import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recorder.sources.hosts import is_loopback

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; media-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    # Browsers send no Sec-Fetch headers over remote plain HTTP. This header then blocks foreign <img> and <video>.
    "Cross-Origin-Resource-Policy": "same-origin",
    # Hides our URL from other origins. With no-referrer, browsers may blank the Origin of our own requests.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class AccessGuard:
    """ASGI middleware. Without a token, it answers only loopback host names, which prevents DNS rebinding.

    With a token, it answers any host name, and serves the app under `/TOKEN/`, so pages must use relative links.
    The token is not a cookie, because browsers send a cookie to every port of the host.
    """

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token
        self.root = f"/{token}" if token else ""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-cache")
            await send(message)

        answer = self._intercept(Request(scope)) or self._app
        await answer({**scope, "root_path": self.root}, receive, send_guarded)

    def _intercept(self, request: Request) -> Response | None:
        host, path = request.headers.get("host", ""), request.scope["path"]
        if self._token is None and not is_loopback(re.sub(r":\d+$", "", host)):
            return PlainTextResponse("Open this page as localhost, by the link that was printed.", 403)
        if self._token and not secrets.compare_digest(path[: len(self.root)].encode(), self.root.encode()):
            return PlainTextResponse("Open the whole link that was printed. Its token is new at every start.", 403)
        if path == self.root:
            return RedirectResponse(f"{self.root}/")
        if _is_cross_site(request, host, path.removeprefix(self.root)):
            return PlainTextResponse("Other websites may not use this page.", 403)
        return None


def _is_cross_site(request: Request, host: str, path: str) -> bool:
    """Another port on this machine counts as another site. Following a link to the front page is allowed."""
    headers, own = request.headers, (f"http://{host}", f"https://{host}")
    if headers.get("origin", own[0]) not in own:
        return True
    if (request.method, path) == ("GET", "/"):
        return headers.get("sec-fetch-dest", "document") != "document"
    referrer = "/".join(headers.get("referer", own[0]).split("/")[:3])
    return referrer not in own or headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
