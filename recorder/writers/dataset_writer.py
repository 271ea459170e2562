"""The Python API for programs with their own control loop. See docs/python-api.md."""

from __future__ import annotations

import atexit
import logging
import os
import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from datetime import datetime, timezone
from typing import Any

from recorder.errors import DatasetError, InputError, RecorderError
from recorder.meta.arrays import as_array
from recorder.meta.collection import CollectionInfo
from recorder.meta.ledger import Record, new_id
from recorder.meta.modality import Modality
from recorder.meta.schema import MAX_EPISODE_S, STANDARD, Encoder, Schema
from recorder.meta.text import as_json, check_task, check_text
from recorder.meta.typed import explained
from recorder.writers import room
from recorder.writers.committer import Committer, Saved
from recorder.writers.episode import Episode
from recorder.writers.frames import check_features, check_frame
from recorder.writers.store import open_store
from recorder.writers.template import new_template
from recorder.writers.workspace import Workspace

log = logging.getLogger("recorder")


class DatasetWriter:
    """Writes a LeRobot dataset frame by frame. Make one with `create`, and use it from one thread at a time."""

    @classmethod
    def create(
        cls,
        root: str | os.PathLike[str],
        fps: int,
        features: Mapping[str, Mapping[str, Any]],
        task: str | None = None,
        *,
        modality: Mapping[str, Any] | None = None,
        collection_info: CollectionInfo | Mapping[str, Any] | None = None,
        script_config: Mapping[str, Any] | None = None,
        robot_type: str | None = None,
        format: str | None = None,  # noqa: A002
        vcodec: str | None = None,
        encoder_options: Mapping[str, str | float] | None = None,
        overwrite: bool = False,
        tolerance_s: float = 1e-4,
    ) -> DatasetWriter:
        """Starts a dataset at `root`, or resumes the one there. `overwrite` moves that one aside instead."""
        checked = check_features(features)
        with explained("modality"):
            sections = None if modality is None else Modality.model_validate(as_json(modality, "modality"))
        if problems := sections.problems(checked | STANDARD) if sections else None:
            raise InputError(f"modality: {problems[0]}")
        with explained("collection_info"):
            given = CollectionInfo.model_validate(as_json(collection_info or {}, "collection_info"))
            collection = CollectionInfo(robot_type=as_json(robot_type, "robot_type")).updated(given)
        with explained("DatasetWriter.create"):
            chosen = vcodec or encoder_options
            encoder = Encoder.model_validate({"codec": vcodec, "options": encoder_options}) if chosen else None
            settings = {"fps": fps, "format": format, "robot_type": collection.robot_type, "encoder": encoder}
            schema = Schema.model_validate(settings | {"features": checked, "modality": sections})
            record = Record(id="", collection=collection, script_config=as_json(script_config or {}, "script_config"))
        return cls(Workspace(root), schema, record, None if task is None else check_task(task), overwrite, tolerance_s)

    def __init__(
        self,
        workspace: Workspace,
        schema: Schema,
        record: Record,
        task: str | None,
        overwrite: bool,
        tolerance_s: float,
    ) -> None:
        self.root = workspace.root
        self.task = task  # for frames that name none; it may be changed at any time
        self._fps, self._record, self._tolerance_s = schema.fps, record, tolerance_s
        if overwrite:
            new_template(schema)  # an encoder that does not work must leave the old dataset where it is
            if aside := workspace.move_aside():
                log.warning("The old dataset is now at %s.", aside)
        with ExitStack() as held:
            held.enter_context(workspace.claim())
            self._store = held.enter_context(open_store(workspace, log.info))
            if workspace.journal_files():
                raise DatasetError(f"A recorder left takes in {self.root}. Run `recorder recover` on it first.")
            template = self._store.adopt(schema)
            self._held = held.pop_all()
        for note in template.notes:
            log.warning(note)
        # Values must fit the dataset's own types, which may be narrower than those declared.
        self._features = {key: template.columns.get(key, feature) for key, feature in schema.features.items()}
        self._warned_of_room = False
        self._episode: Episode | None = None
        self._started_at = datetime.now(timezone.utc)
        self._frames_given = 0  # since the caller last saved, which outlasts a split at the longest episode
        self._closed = False
        self._committer = Committer(self._store, template)
        self._process = os.getpid()
        atexit.register(self.close)

    def add_frame(self, frame: Mapping[str, Any]) -> None:
        """Adds one row. It waits if the encoders are behind. A wrong frame raises, and changes nothing."""
        self._require_open()
        row, task = check_frame(frame, self._features), frame.get("task", self.task)
        if task is None:
            raise InputError("The frame has no 'task', and the writer was created without one. Give either.")
        check_task(task)
        if "timestamp" in frame:
            self._check_timestamp(frame["timestamp"])
        if self._episode is not None and len(self._episode) >= MAX_EPISODE_S * self._fps:
            log.warning(
                "The episode reached %d s, the most that LeRobot reads: saved it and began another.", MAX_EPISODE_S
            )
            self._save(None)
        if self._episode is None or len(self._episode) % self._fps == 0:
            self._require_room()
        if self._episode is None:
            self._episode, self._started_at = self._committer.new_episode(), datetime.now(timezone.utc)
        try:
            self._episode.add(row, task)
        except Exception as error:
            self._end("failed")
            raise RecorderError(f"The encoder failed, and this episode with it: {error}. Start another.") from error
        self._frames_given += 1

    def save_episode(self) -> Saved:
        """Returns at once. The episode is safe when the Future is done; its result is None if there were no frames."""
        return self._end(None)

    def save_episode_as_discarded(self, reason: str = "operator") -> Saved:
        """Like `save_episode`, but into `discarded/`."""
        return self._end(check_text(reason, "The reason"))

    def skip_and_start_new_episode(self) -> Saved:
        return self._end("redo")

    def close(self) -> None:
        """Sets an open episode aside as `interrupted`, waits for every save, and raises if one of them failed."""
        if os.getpid() != self._process:  # a forked child has no share in the parent's files
            return
        if self._episode is not None:
            self._end("interrupted")
        self._closed = True
        failures = self._committer.finish()
        atexit.unregister(self.close)
        self._held.close()
        if failures:
            count = "An episode" if len(failures) == 1 else f"{len(failures)} episodes"
            raise RecorderError(f"{count} could not be saved in {self.root}: {failures[0]}") from failures[0]

    def __enter__(self) -> DatasetWriter:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _require_open(self) -> None:
        if self._closed:
            raise RecorderError("This writer is closed. Call DatasetWriter.create again to resume the dataset.")

    def _check_timestamp(self, timestamp: Any) -> None:
        given, due = as_array(timestamp, "timestamp"), self._frames_given / self._fps
        if given.size != 1 or not abs(given.item() - due) <= self._tolerance_s:
            raise InputError(
                f"Feature 'timestamp' is {given}, but frame {self._frames_given} belongs at {due:.4f} s. "
                "Leave it out, or raise tolerance_s."
            )

    def _require_room(self) -> None:
        left = room.Room(shutil.disk_usage(self.root).free, self._committer.stored_rate)
        if self._episode is None and left.seconds < room.START_S:
            raise DatasetError(f"{left.describe()} Free some space before the next episode.")
        if left.seconds < room.CLOSE_S:
            self._end("disk_full")
            raise DatasetError(f"{left.describe()} The open episode was set aside. Free some space.")
        if left.seconds < room.WARN_S and not self._warned_of_room:
            log.warning("%s Free some space.", left.describe())
        self._warned_of_room = left.seconds < room.WARN_S

    def _end(self, reason: str | None) -> Saved:
        self._require_open()
        self._frames_given = 0
        return self._save(reason)

    def _save(self, reason: str | None) -> Saved:
        episode, self._episode = self._episode, None
        facts = {"id": new_id(), "reason": reason, "recorded_at": self._started_at}
        return self._committer.save(episode, self._record.model_copy(update=facts))
