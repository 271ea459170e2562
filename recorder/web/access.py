"""Access control: allows only those who have the link's token, and blocks other websites in the browser."""

from __future__ import annotations

import hmac
import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recorder.web.user_token import Token

_WRONG_TOKEN = "This link lacks the token, or has an old one. Open the whole link that the terminal shows."
_PROOF = "/proof/"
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
    """ASGI middleware. It serves the app under `/TOKEN/`, so pages must use relative links.

    The token is not a cookie, because browsers send a cookie to every port of the host.

    Another program may take the port once this one has ended. So each answer carries a challenge and its proof, and a
    page that has lost contact asks for that proof at `/proof/CHALLENGE` before it sends the token again.
    """

    def __init__(self, app: ASGIApp, token: Token) -> None:
        self._app, self._token = app, token

    @property
    def root(self) -> str:
        return f"/{self._token.value}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-cache")
                if refusal is None:
                    headers["Token-Proof"] = f"{(challenge := secrets.token_hex(8))} {self._proof(challenge, scope)}"
            await send(message)

        self._token.refresh()
        refusal = self._intercept(Request(scope))
        await (refusal or self._app)({**scope, "root_path": self.root}, receive, send_guarded)

    def _proof(self, challenge: str, scope: Scope) -> str:
        """It depends on the port, so that the user's other page cannot be asked for it."""
        return hmac.new(self.root.encode(), f"{scope['server'][1]} {challenge}".encode(), "sha256").hexdigest()

    def _intercept(self, request: Request) -> Response | None:
        host, path = request.headers.get("host", ""), request.scope["path"]
        if path.startswith(_PROOF):
            return PlainTextResponse(self._proof(path.removeprefix(_PROOF), request.scope))
        if not secrets.compare_digest(path[: len(self.root)].encode(), self.root.encode()):
            return PlainTextResponse(_WRONG_TOKEN, 403)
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
