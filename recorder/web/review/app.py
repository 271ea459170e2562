"""The routes of `recorder review`. No route takes a path: files are found through the dataset's own lists."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from functools import lru_cache
from itertools import islice
from typing import Any

from pydantic import TypeAdapter, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from recorder.dataset.read.dataset import Episode
from recorder.errors import BusyError, InputError, RecorderError, cause_of
from recorder.meta.format.subtask_entries import subtasks_of
from recorder.web.review import edits, images, listing, series
from recorder.web.review.dataset_cache import DatasetCache, DatasetVersion, GoneError, stamp_of
from recorder.web.review.quality import QualityScanner
from recorder.web.server import STATIC, static_files

_LARGEST_EDIT = 1_000_000  # bytes
_THUMBNAILS = 2000
_FIRST_ROWS = 20
_STATUS: dict[type[Exception], int] = {GoneError: 404, BusyError: 409, edits.ConflictError: 412}
_ROW = TypeAdapter(int)
_EDIT: TypeAdapter[edits.Edit] = TypeAdapter(edits.Edit)


class Review:
    def __init__(self, cache: DatasetCache) -> None:
        self._cache, self._scanner = cache, QualityScanner(cache)
        # The length is in the key because a trimmed episode keeps its id.
        self._cached_thumbnail = lru_cache(_THUMBNAILS)(lambda name, _: images.thumbnail_jpeg(cache.current()[name]))
        views = {
            "/api/overview": self._overview,
            "/api/order": self._order,
            "/api/episodes": self._episodes,
            "/api/episodes/{id}": self._episode,
            "/api/episodes/{id}/timeline": self._timeline,
            "/api/episodes/{id}/thumbnail": self._thumbnail,
            "/api/episodes/{id}/windows": self._windows,
            "/api/episodes/{id}/ends": self._end_images,
            "/api/episodes/{id}/frame": self._frame,
            "/api/episodes/{id}/video": self._video,
        }
        routes = [
            Route("/", lambda _: FileResponse(STATIC / "review.html")),
            Route("/api/state", self._state),
            Route("/api/edit", self._edit, methods=["POST"]),
            *(Route(path, self._endpoint(view)) for path, view in views.items()),
            static_files(),
        ]
        self.app = Starlette(
            routes=routes, exception_handlers=dict.fromkeys((RecorderError, OSError, ValidationError), _error_response)
        )

    def close(self) -> None:
        self._scanner.close()

    def _endpoint(self, view: Callable[[Request, DatasetVersion], Any]) -> Callable[[Request], Response]:
        def endpoint(request: Request) -> Response:
            self._scanner.pause_briefly()
            try:
                answer = view(request, self._cache.current())
            except BusyError:  # a file was replaced after the dataset was opened
                self._cache.reopen()
                answer = view(request, self._cache.current())
            return answer if isinstance(answer, Response) else _json(answer)

        return endpoint

    def _state(self, _: Request) -> Response:
        """The page polls this about once a second, and fetches everything else again when the answer changes."""
        root = self._cache.root
        state = {"name": root.name, "path": str(root), "read_only": self._cache.why_read_only()}
        if self._cache.awaits_first_take():
            return _json(state | {"episodes": 0, "pending": [], "cameras": []})
        version, quality = self._cache.current(), self._scanner.results
        if not (final := quality.is_final(version)):
            self._scanner.request_scan()
        pending = [
            {"id": name, "label": version.number_of(version[name]), "reason": version[name].reason, "verdict": why}
            for name, why in version.pending.items()
        ]
        progress = {"inspected": quality.inspected, "compared": len(quality.oddities), "damaged": len(quality.damage)}
        return _json(
            state
            | progress
            | {
                "stamp": version.stamp,
                "episodes": len(version.episodes),
                "final": final,
                "pending": pending,
                "cameras": [images.camera_of(version.dataset, key) for key in images.shown_cameras(version.dataset)],
            }
        )

    async def _edit(self, request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > _LARGEST_EDIT:
                raise InputError("That edit is larger than 1 MB. Shorten it.")
        undo = await run_in_threadpool(edits.make, self._cache, _EDIT.validate_json(body))
        return _json({"undo": undo and undo.model_dump()})

    def _overview(self, _: Request, version: DatasetVersion) -> Any:
        return listing.overview_of(version, self._scanner.results)

    def _order(self, request: Request, version: DatasetVersion) -> Any:
        query = listing.Query.model_validate(dict(request.query_params))
        return listing.order_of(version, self._scanner.results, query)

    def _episodes(self, request: Request, version: DatasetVersion) -> Any:
        """The rows of the episodes with these ids, if they still exist. Without ids, the first few."""
        names = request.query_params.getlist("id") or list(islice(version.episodes, _FIRST_ROWS))
        self._scanner.on_screen = set(names)
        shown = (version[name] for name in names if name in version.episodes)
        return {"rows": [listing.row_of(version, episode, self._scanner.results) for episode in shown]}

    def _episode(self, request: Request, version: DatasetVersion) -> Any:
        episode = _requested_episode(request, version)
        return listing.row_of(version, episode, self._scanner.results) | {
            "fps": episode.dataset.fps,
            "cameras": images.cameras_of(episode),
            "subtasks": [span.model_dump() for span in subtasks_of(episode.labels, episode.entry.extra, len(episode))],
        }

    def _timeline(self, request: Request, version: DatasetVersion) -> Any:
        return series.timeline(version, _requested_episode(request, version))

    def _windows(self, request: Request, version: DatasetVersion) -> Any:
        return series.windows(_requested_episode(request, version), _requested_row(request))

    def _end_images(self, request: Request, version: DatasetVersion) -> Response:
        episode = _requested_episode(request, version)
        camera = episode.dataset.camera_key(request.query_params.get("camera", ""))
        if not (jpeg := self._scanner.ends.jpeg(episode, camera)):
            raise GoneError(f"The images of episode {episode.index} cannot be read.")
        return Response(jpeg, media_type="image/jpeg")

    def _thumbnail(self, request: Request, version: DatasetVersion) -> Response:
        episode = _requested_episode(request, version)
        return Response(self._cached_thumbnail(episode.id, len(episode)), media_type="image/jpeg")

    def _frame(self, request: Request, version: DatasetVersion) -> Response:
        camera, row = request.query_params.get("camera", ""), _requested_row(request)
        return Response(images.frame_jpeg(_requested_episode(request, version), camera, row), media_type="image/jpeg")

    def _video(self, request: Request, version: DatasetVersion) -> Response:
        """The `stamp` parameter keeps a player from mixing parts of a file with parts of its replacement."""
        path = images.video_file(_requested_episode(request, version), request.query_params.get("camera", ""))
        if request.query_params.get("stamp") not in (None, stamp_of(path)):
            raise GoneError("That video has been replaced.")
        return _ChunkedVideo(path, media_type="video/mp4", headers={"Cache-Control": "no-store"})


class _ChunkedVideo(FileResponse):
    """Answers an open-ended range request with one chunk. The browser then asks for more.

    Otherwise each seek would send megabytes before it is cancelled, and six cameras would use up all connections.
    """

    chunk_size = 256 * 1024

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = MutableHeaders(scope=scope)
        if endless := re.fullmatch(r"bytes=(\d{1,18})-", headers.get("range", "")):
            headers["range"] += str(int(endless[1]) + self.chunk_size - 1)
        await super().__call__(scope, receive, send)


def _requested_episode(request: Request, version: DatasetVersion) -> Episode:
    return version[request.path_params["id"]]


def _requested_row(request: Request) -> int:
    return _ROW.validate_python(request.query_params.get("row"))


def _json(content: object, status: int = 200) -> Response:
    return Response(json.dumps(content, separators=(",", ":")), status, media_type="application/json")


def _error_response(_: Request, error: Exception) -> Response:
    message = cause_of(error)
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        message = f"{'.'.join(map(str, first['loc'])) or 'The request'}: {first['msg']}."
    return _json({"error": message}, _STATUS.get(type(error), 400))
