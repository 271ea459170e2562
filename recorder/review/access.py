"""Who may use a page: this machine, or whoever has the link. Never another website in the same browser."""

from __future__ import annotations

import ipaddress
import re
import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; media-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    # Over plain HTTP off loopback, browsers send no Sec-Fetch headers, and this is what stops <img> and <video>.
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


class Access:
    """ASGI middleware. Without a token, only loopback names are answered, which defeats DNS rebinding.

    With one, any name is: the link trades the token for a cookie, which a rebound name is never sent.
    """

    def __init__(self, app: ASGIApp, token: str | None, port: int) -> None:
        self._app, self._token = app, token
        self._cookie = f"recorder-{port}"  # cookies do not tell ports apart

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-cache")
            await send(message)

        answer = None if scope["type"] == "lifespan" else self._intercept(HTTPConnection(scope))
        if answer is not None and scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await (answer or self._app)(scope, receive, send_guarded)

    def _intercept(self, request: HTTPConnection) -> Response | None:
        host = request.headers.get("host", "")
        if self._token is None and not is_loopback(re.sub(r":\d+$", "", host)):
            return PlainTextResponse("Open this page as localhost, by the link that was printed.", 403)
        if _from_elsewhere(request, host):
            return PlainTextResponse("Other websites may not use this page.", 403)
        if self._token is None:
            return None
        if request.scope["path"] == "/" and self._is_token(request.query_params.get("token", "")):
            welcome = RedirectResponse("/", 303)
            welcome.set_cookie(self._cookie, self._token, httponly=True, samesite="lax")
            return welcome
        if not self._is_token(request.cookies.get(self._cookie, "")):
            return PlainTextResponse("Open the whole link that was printed. Its token is new at every start.", 403)
        return None

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(errors="replace"), (self._token or "").encode())


def _from_elsewhere(request: HTTPConnection, host: str) -> bool:
    """Another port of the same machine is elsewhere too. Following a link to the front page is allowed."""
    headers, own = request.headers, (f"http://{host}", f"https://{host}")
    if headers.get("origin", own[0]) not in own:
        return True
    if (request.scope.get("method"), request.scope["path"]) == ("GET", "/"):
        return headers.get("sec-fetch-dest", "document") != "document"
    referrer = "/".join(headers.get("referer", own[0]).split("/")[:3])
    return referrer not in own or headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
