"""The routes of `recorder review`. No route takes a path: files are found through the dataset's own lists."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from pydantic import TypeAdapter, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from recorder.dataset.read.episode import Episode
from recorder.errors import BusyError, InputError, RecorderError
from recorder.meta.format.subtask_entries import subtasks_of
from recorder.web.review import edits, images, listing, series
from recorder.web.review.dataset_cache import DatasetCache, DatasetVersion, GoneError, stamp_of
from recorder.web.review.pending import read_pending
from recorder.web.review.quality import QualityScanner
from recorder.web.server import STATIC, static_files

_LARGEST_EDIT = 1_000_000  # bytes
_THUMBNAILS = 2000
_STATUS: dict[type[Exception], int] = {GoneError: 404, BusyError: 409}
_ROW = TypeAdapter(int)
_EDIT: TypeAdapter[edits.Edit] = TypeAdapter(edits.Edit)


class Review:
    def __init__(self, library: DatasetCache) -> None:
        self._library, self._inspector = library, QualityScanner(library)
        self._cached_thumbnail = lru_cache(_THUMBNAILS)(self._make_thumbnail)
        views = {
            "/api/overview": self._overview,
            "/api/episodes": self._episodes,
            "/api/episodes/{id}": self._episode,
            "/api/episodes/{id}/timeline": self._timeline,
            "/api/episodes/{id}/thumbnail": self._thumbnail,
            "/api/episodes/{id}/frame": self._frame,
            "/api/episodes/{id}/video": self._video,
        }
        routes = [
            Route("/", lambda _: FileResponse(STATIC / "review.html")),
            Route("/api/state", self._state),
            Route("/api/edit", self._edit, methods=["POST"]),
            *(Route(path, self._viewing(view)) for path, view in views.items()),
            static_files(),
        ]
        self.app = Starlette(
            routes=routes, exception_handlers=dict.fromkeys((RecorderError, OSError, ValidationError), _refusal)
        )

    def close(self) -> None:
        self._inspector.close()

    def _viewing(self, view: Callable[[Request, DatasetVersion], Any]) -> Callable[[Request], Response]:
        def endpoint(request: Request) -> Response:
            self._inspector.give_way()
            answer = view(request, self._library.current())
            return answer if isinstance(answer, Response) else _json(answer)

        return endpoint

    def _state(self, _: Request) -> Response:
        """The page asks for this every second or so, and fetches the rest again when it changes."""
        snapshot, findings = self._library.current(), self._inspector.findings
        if not (final := findings.is_final(snapshot)):
            self._inspector.catch_up()
        pending = [
            {"id": name, "number": snapshot[name].index, "aside": snapshot.is_aside(snapshot[name]), "reason": why}
            for name, why in read_pending(snapshot).items()
        ]
        return _json(
            {
                "name": self._library.root.name,
                "stamp": snapshot.stamp,
                "episodes": len(snapshot.episodes),
                "inspected": len(findings.warnings),
                "final": final,
                "read_only": self._library.why_read_only(),
                "pending": pending,
            }
        )

    async def _edit(self, request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > _LARGEST_EDIT:
                raise InputError("That edit is larger than 1 MB. Shorten it.")
        undo = await run_in_threadpool(edits.make, self._library, _EDIT.validate_json(body))
        return _json({"undo": undo.model_dump()})

    def _overview(self, _: Request, snapshot: DatasetVersion) -> Any:
        return listing.overview_of(snapshot, self._inspector.findings)

    def _episodes(self, request: Request, snapshot: DatasetVersion) -> Any:
        query = listing.Query.model_validate(dict(request.query_params))
        page = listing.page_of(snapshot, self._inspector.findings, query)
        self._inspector.on_screen = {row["id"] for row in page["rows"]}
        return page

    def _episode(self, request: Request, snapshot: DatasetVersion) -> Any:
        episode = _named(request, snapshot)
        return listing.row_of(snapshot, episode, self._inspector.findings) | {
            "frames": len(episode),
            "fps": episode.dataset.fps,
            "cameras": images.cameras_of(episode),
            "subtasks": [span.model_dump() for span in subtasks_of(episode.labels, episode.entry.extra, len(episode))],
        }

    def _timeline(self, request: Request, snapshot: DatasetVersion) -> Any:
        return series.timeline(snapshot, _named(request, snapshot))

    def _thumbnail(self, request: Request, snapshot: DatasetVersion) -> Response:
        episode = _named(request, snapshot)
        return Response(self._cached_thumbnail(episode.id, len(episode)), media_type="image/jpeg")

    def _make_thumbnail(self, name: str, _frames: int) -> bytes:
        return images.thumbnail_jpeg(self._library.current()[name])

    def _frame(self, request: Request, snapshot: DatasetVersion) -> Response:
        camera, row = request.query_params.get("camera", ""), _ROW.validate_python(request.query_params.get("row"))
        return Response(images.frame_jpeg(_named(request, snapshot), camera, row), media_type="image/jpeg")

    def _video(self, request: Request, snapshot: DatasetVersion) -> Response:
        """With `stamp`, a player never gets part of one file and part of the one that replaced it."""
        path = images.video_file(_named(request, snapshot), request.query_params.get("camera", ""))
        if request.query_params.get("stamp") not in (None, stamp_of(path)):
            raise GoneError("That video has been replaced.")
        return _Video(path, media_type="video/mp4", headers={"Cache-Control": "no-store"})


class _Video(FileResponse):
    """Answers a range with no end by one chunk, and the browser asks again for more.

    Otherwise each seek would send megabytes before it is cut off, and six cameras would hold all of its connections.
    """

    chunk_size = 256 * 1024

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = MutableHeaders(scope=scope)
        if endless := re.fullmatch(r"bytes=(\d{1,18})-", headers.get("range", "")):
            headers["range"] += str(int(endless[1]) + self.chunk_size - 1)
        await super().__call__(scope, receive, send)


def _named(request: Request, snapshot: DatasetVersion) -> Episode:
    return snapshot[request.path_params["id"]]


def _json(content: object, status: int = 200) -> Response:
    return Response(json.dumps(content, separators=(",", ":")), status, media_type="application/json")


def _refusal(_: Request, error: Exception) -> Response:
    message = str(error)
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        message = f"{'.'.join(map(str, first['loc'])) or 'The request'}: {first['msg']}."
    return _json({"error": message}, _STATUS.get(type(error), 400))
