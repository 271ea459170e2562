"""Serves the live page. Viewers poll for each update, so nothing queues up for a slow viewer."""

from __future__ import annotations

import asyncio
import json
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

import cv2
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Route

from recorder.capture.commands import command_named
from recorder.capture.events import Display, Event, Serving, Status
from recorder.journal.reports import Notice
from recorder.meta.profile.rig import Camera
from recorder.sources.images import WireImage
from recorder.web.live.overlays import Overlays
from recorder.web.live.panel import OperatorPanel
from recorder.web.live.previews import Previews
from recorder.web.server import STATIC, Server, static_files

_RESPONSES_PER_S = 50  # per route, for all viewers together: this thread shares the GIL with capture
_LINGER_S = 0.6  # time for viewers to fetch the run's summary
_TAP_WAIT_S = 2.0  # less than the page waits for its answer
_MOST_HIDDEN_TABS = 2  # for each device: each holds one of its browser's six connections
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
    def __init__(self, panel: OperatorPanel, overlays: Overlays) -> None:
        self.panel, self._overlays = panel, overlays
        self.hidden_tabs: dict[str, deque[object]] = defaultdict(lambda: deque(maxlen=_MOST_HIDDEN_TABS))
        self._previews = Previews({}, {})
        self._state_limit, self._image_limit = _RateLimiter(), _RateLimiter()
        self.app = Starlette(
            routes=[
                Route("/", self._page),
                Route("/state", self._state),
                Route("/images", self._images),
                Route("/overlay", self._overlay),
                Route("/end", self._end),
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
        if "overlay" in request.query_params and self.panel.latest:
            overlay = self._overlays.of(self.panel.latest)
            view["overlay"] = overlay and overlay.version
        # JSONResponse would fail on a path that is not UTF-8.
        return Response(json.dumps(view), headers=_UNCACHED, media_type="application/json")

    async def _end(self, request: Request) -> Response:
        """Answers when the run has finished. A locked phone cannot poll, but finds this answer when it wakes."""
        tabs, tab = self.hidden_tabs[request.client.host if request.client else ""], object()
        tabs.append(tab)
        while not self.panel.finished:
            if tab not in tabs or await request.is_disconnected():
                return Response(status_code=204)
            await asyncio.sleep(_LINGER_S / 3)
        return await self._state(request)

    async def _images(self, request: Request) -> Response:
        await self._image_limit.wait()
        return _all_cameras(await self._previews.next())

    async def _overlay(self, request: Request) -> Response:
        await self._image_limit.wait()
        overlay = self.panel.latest and self._overlays.of(self.panel.latest)
        if not overlay or overlay.version != request.query_params.get("version"):
            return PlainTextResponse("That overlay is out of date.", 404)
        return _all_cameras([overlay.jpegs.get(camera, b"") for camera in self._previews.cameras])

    async def _press(self, request: Request) -> Response:
        name, query = request.path_params["name"], request.query_params
        try:
            command, offer, seen_at = command_named(name), query["offer"], float(query["at"])
            if getattr(command, "number", 1) < 1:
                raise ValueError(name)
        except (ValueError, KeyError):
            return PlainTextResponse("There is no such button. Reload the page.", 400)
        outcome = self.panel.tap(command, offer, seen_at)
        await asyncio.wait([acted := asyncio.wrap_future(outcome)], timeout=_TAP_WAIT_S)
        if outcome.cancel():
            return PlainTextResponse("Not done: the recorder is not responding.", 503)
        if not await acted:
            return PlainTextResponse("Not done: the recorder's state had changed. Check it, and tap again.", 409)
        return Response(status_code=204)


def _all_cameras(jpegs: Sequence[bytes]) -> Response:
    """One response for all. A browser has only six connections, and a tap needs one."""
    headers = _UNCACHED | {"Image-Lengths": json.dumps([len(jpeg) for jpeg in jpegs])}
    return Response(b"".join(jpegs), headers=headers, media_type="application/octet-stream")


class _LinkAnnouncer:
    """Gives the link at once, and again when the token has been renewed."""

    def __init__(self, server: Server, operator: Display) -> None:
        self._server, self._operator, self._link = server, operator, server.link
        operator.event(Serving(link=self._link))
        if server.token.warning:
            operator.event(Notice(event="warning", message=server.token.warning))

    def event(self, event: Event) -> None:
        pass

    def status(self, status: Status) -> None:
        if (link := self._server.link) != self._link:
            self._link = link
            self._operator.event(Serving(link=link))


@contextmanager
def live_page(host: str, port: int, operator: Display) -> Iterator[tuple[LivePage, Display]]:
    """Also yields a display, which gives the link to `operator` and to no other, because it contains the token."""
    cv2.setNumThreads(0)  # OpenCV's worker threads would spin on the cores that capture needs
    with closing(OperatorPanel()) as panel, closing(Overlays()) as overlays:
        page = LivePage(panel, overlays)
        with Server(page.app, host, port) as server:
            yield page, _LinkAnnouncer(server, operator)
            if panel.can_ask or page.hidden_tabs:
                time.sleep(_LINGER_S)
