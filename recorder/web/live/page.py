"""Serves the live page. Viewers poll for each update, so nothing queues up for a slow viewer."""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager

import cv2
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Route

from recorder.capture.commands import command_named
from recorder.capture.events import Display, Serving
from recorder.journal.reports import Notice
from recorder.meta.profile.rig import Camera
from recorder.sources.images import WireImage
from recorder.web.live.panel import OperatorPanel
from recorder.web.live.previews import Previews
from recorder.web.server import STATIC, Server, static_files

_RESPONSES_PER_S = 50  # per route, for all viewers together: this thread shares the GIL with capture
_LINGER_S = 0.6  # time for viewers to fetch the run's summary
_UNCACHED = {"Cache-Control": "no-store"}


class _RateLimiter:
    def __init__(self) -> None:
        self._free_at = 0.0

    async def wait(self) -> None:
        now = time.monotonic()
        turn = max(now, self._free_at)
        self._free_at = turn + 1 / _RESPONSES_PER_S
        await asyncio.sleep(turn - now)


class LivePage:
    def __init__(self, panel: OperatorPanel) -> None:
        self.panel = panel
        self._previews = Previews({}, {})
        self._state_limit, self._image_limit = _RateLimiter(), _RateLimiter()
        self.app = Starlette(
            routes=[
                Route("/", self._page),
                Route("/state", self._state),
                Route("/images", self._images),
                Route("/press/{name}", self._press, methods=["POST"]),
                static_files(),
            ]
        )

    def show(self, cameras: Mapping[str, Camera], latest: Mapping[str, WireImage]) -> None:
        self._previews = Previews(cameras, latest)

    async def _page(self, request: Request) -> Response:
        return FileResponse(STATIC / "live/index.html")

    async def _state(self, request: Request) -> Response:
        await self._state_limit.wait()
        if (view := self.panel.view()) is None:
            return PlainTextResponse("The recorder is not responding.", 503)
        view["cameras"] = list(self._previews.cameras)
        # JSONResponse would fail on a path that is not UTF-8.
        return Response(json.dumps(view), headers=_UNCACHED, media_type="application/json")

    async def _images(self, request: Request) -> Response:
        """Sends all cameras in one response. A browser has only six connections, and a button press needs one."""
        await self._image_limit.wait()
        jpegs = await self._previews.next()
        headers = _UNCACHED | {"Image-Lengths": json.dumps([len(jpeg) for jpeg in jpegs])}
        return Response(b"".join(jpegs), headers=headers, media_type="application/octet-stream")

    async def _press(self, request: Request) -> Response:
        name = request.path_params["name"]
        try:
            command, seen_at = command_named(name), float(request.query_params["at"])
            if getattr(command, "number", 1) < 1:
                raise ValueError(name)
        except (ValueError, KeyError):
            return PlainTextResponse("There is no such button. Reload the page.", 400)
        if not self.panel.press(command, seen_at):
            return PlainTextResponse("Not done: the recorder's state had changed. Check it, and tap again.", 409)
        return Response(status_code=204)


@contextmanager
def live_page(host: str, port: int, operator: Display) -> Iterator[LivePage]:
    """Sends the link only to the `operator` display, because the link contains the token."""
    cv2.setNumThreads(0)  # OpenCV's worker threads would spin on the cores that capture needs
    with closing(OperatorPanel()) as panel:
        page = LivePage(panel)
        with Server(page.app, host, port) as server:
            operator.event(Serving(link=server.link))
            if server.token.warning:
                operator.event(Notice(event="warning", message=server.token.warning))
            yield page
            if panel.can_ask:
                time.sleep(_LINGER_S)
