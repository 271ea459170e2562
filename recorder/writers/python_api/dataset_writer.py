"""The Python API for programs with their own control loop. See docs/how-to/python.md."""

from __future__ import annotations

import atexit
import logging
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from recorder.errors import DatasetError, InputError, RecorderError, cause_of, for_a_person
from recorder.meta.collection import CollectionInfo
from recorder.meta.format.arrays import as_array
from recorder.meta.format.modality import Modality
from recorder.meta.format.schema import MAX_EPISODE_S, STANDARD, Encoder, Schema
from recorder.meta.ledger.records import Record, new_id
from recorder.meta.text_checks import as_json, check_task, check_text
from recorder.meta.user_input import explained
from recorder.writers.python_api.committer import Committer, Saved, UncommittedEpisode
from recorder.writers.python_api.frames import check_features, check_frame
from recorder.writers.python_api.recovery import drop_stored_journals, recover_episode
from recorder.writers.store import Store, open_store
from recorder.writers.template import new_template
from recorder.writers.workspace import disk_budget
from recorder.writers.workspace.journal_names import FRAMES
from recorder.writers.workspace.workspace import Workspace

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
        """Starts a dataset at `root`, or resumes the dataset there. `overwrite` moves that dataset aside instead."""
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
        workspace, task = Workspace(root), None if task is None else check_task(task)
        if overwrite:
            new_template(schema)  # an encoder that does not work must leave the old dataset where it is
            if aside := workspace.move_aside():
                log.warning("The old dataset is now at %s.", aside)
        return cls(workspace, schema, record, task, tolerance_s)

    def __init__(
        self, workspace: Workspace, schema: Schema, record: Record, task: str | None, tolerance_s: float
    ) -> None:
        self._workspace = workspace
        self.task = task  # for frames without a task; may be changed at any time
        self._fps, self._record, self._tolerance_s = schema.fps, record, tolerance_s
        with _as_our_error(), ExitStack() as held:
            held.enter_context(workspace.claim(tell=log.warning))
            self._store = held.enter_context(open_store(workspace, log.info))
            _recover_leftovers(self._store)
            template = self._store.adopt(schema)
            self._held = held.pop_all()
        for note in template.notes:
            log.warning(note)
        for key in schema.features.keys() - template.info.features.keys():
            log.warning("The dataset has no column %s, so its values are not stored.", key)
        # Values must fit the dataset's own types, which may be narrower than those declared.
        self._features = {key: template.columns.get(key, feature) for key, feature in schema.features.items()}
        self._warned_of_room = False
        self._draft: UncommittedEpisode | None = None
        self._parts: list[UncommittedEpisode] = []  # finished parts of an open episode that is over the length limit
        self._frames_given = 0  # in all parts of the open episode
        self._closed = False
        self._committer = Committer(self._store, schema, template)
        self._process = os.getpid()
        atexit.register(self.close)

    @property
    def root(self) -> Path:
        """The dataset's folder. It changes if someone moves the dataset."""
        return self._workspace.root

    def add_frame(self, frame: Mapping[str, Any]) -> None:
        """Adds one row, and waits if the encoders are behind. An invalid frame raises, and changes nothing."""
        self._require_open()
        row, task = check_frame(frame, self._features), frame.get("task", self.task)
        if task is None:
            raise InputError(
                "The frame has no 'task', and the writer was created without one. Give a task in either place."
            )
        task = check_task(task)
        if "timestamp" in frame:
            self._check_timestamp(frame["timestamp"])
        with _as_our_error():
            draft = self._draft_with_room()
            try:
                draft.episode.wait_for_encoders()
            except Exception as error:
                self._end("recovered")
                raise RecorderError(
                    f"The encoder failed ({cause_of(error).rstrip('.')}). The episode is set aside. Start another."
                ) from error
            draft.journal.add_row(len(draft.episode), row, task)
        draft.episode.append(row, task)
        self._frames_given += 1

    def save_episode(self) -> Saved:
        """Ends the episode, which then survives a kill. Returns a Future at once; its result is None without frames."""
        return self._end(None)

    def save_episode_as_discarded(self, reason: str = "operator") -> Saved:
        """Like `save_episode`, but into `discarded/`."""
        return self._end(check_text(reason, "The reason"), all_parts=True)

    def skip_and_start_new_episode(self) -> Saved:
        """Like `save_episode_as_discarded`, with the reason `redo`."""
        return self._end("redo", all_parts=True)

    def close(self) -> None:
        """Sets an open episode aside as `interrupted`, waits for every save, and raises if one of them failed."""
        if os.getpid() != self._process:  # a forked child must not touch the parent's files
            return
        if self._draft or self._parts:
            with suppress(DatasetError):  # reported below, with the other failures
                self._end("interrupted")
        was_open, self._closed = not self._closed, True
        failures = self._committer.finish()
        atexit.unregister(self.close)
        self._held.close()
        if failures:
            count = "An episode" if len(failures) == 1 else f"{len(failures)} episodes"
            raise RecorderError(
                f"{count} could not be saved in {self.root} ({cause_of(failures[0]).rstrip('.')}). "
                "Fix the cause. The next DatasetWriter.create, or `recorder recover`, then stores what was left."
            ) from failures[0]
        if was_open and self._workspace.lost_root:
            raise DatasetError(self._workspace.describe_move())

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

    def _draft_with_room(self) -> UncommittedEpisode:
        if self._draft and len(self._draft.episode) >= MAX_EPISODE_S * self._fps:
            log.warning(
                "The episode reached %d s, the most that LeRobot reads. It continues as a new episode.", MAX_EPISODE_S
            )
            full, self._draft = self._draft, None
            full.record.goes_on = True
            self._parts.append(full)
            self._committer.hold(full)
        if self._draft is None or len(self._draft.episode) % self._fps == 0:
            self._require_room()
        if self._draft is None:
            facts = {"id": new_id(), "recorded_at": datetime.now(timezone.utc).astimezone()}
            self._draft = self._committer.new_draft(self._record.model_copy(update=facts))
        return self._draft

    def _require_room(self) -> None:
        self._workspace.follow()
        rate = self._committer.stored_rate
        left = disk_budget.DiskBudget(shutil.disk_usage(self.root).free, stored_rate=rate, journal_rate=rate)
        if self._draft is None and left.seconds < disk_budget.START_S:
            raise DatasetError(f"{left.describe()} Free some space before the next episode.")
        if left.seconds < disk_budget.CLOSE_S:
            self._end("disk_full")
            raise DatasetError(f"{left.describe()} The open episode was set aside. Free some space.")
        if left.seconds < disk_budget.WARN_S and not self._warned_of_room:
            log.warning("%s Free some space.", left.describe())
        self._warned_of_room = left.seconds < disk_budget.WARN_S

    def _end(self, reason: str | None, all_parts: bool = False) -> Saved:
        """With `all_parts`, `reason` applies to every part of a split episode. Otherwise only to the last part."""
        self._require_open()
        last = [self._draft] if self._draft else []
        drafts, self._parts, self._draft, self._frames_given = [*self._parts, *last], [], None, 0
        for draft in drafts if all_parts else last:
            draft.record.reason = reason
        return self._committer.save(drafts)


@contextmanager
def _as_our_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DatasetError(for_a_person(error)) from error


def _recover_leftovers(store: Store) -> None:
    workspace = store.workspace
    if workspace.journal_files():
        drop_stored_journals(store)
    if any(journal.suffix != FRAMES for journal in workspace.journal_files()):
        raise DatasetError(f"A recorder left takes in {workspace.root}. Run `recorder recover` on it first.")
    for journal in workspace.journal_files():
        try:
            if stored := recover_episode(store, journal, log.warning):
                log.warning("Stored take %s of an earlier run, as %s.", stored.take, stored.reason or "kept")
                for note in stored.problem_notes():
                    log.warning(note)
        except (OSError, DatasetError):
            raise  # new episodes would hit the same error
        except Exception as error:
            log.error(
                "%s cannot be stored (%s). It is kept, and tried again at the next start.", journal, cause_of(error)
            )
