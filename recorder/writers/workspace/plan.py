"""The one way to change a dataset: stage new files, write down what to do with them, then do it.

Once the plan is on disk the change is certain, because the next command that opens the dataset finishes the plan.
Before that, nothing outside the stage has changed. Every step can be repeated, because no other step makes its source.
"""

from __future__ import annotations

import json
import os
import secrets
import shutil
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Literal

import pyarrow as pa
from pydantic import TypeAdapter, ValidationError

from recorder.errors import DatasetError
from recorder.files import link_or_copy, sync_descriptor
from recorder.meta.format.info import INFO, inside
from recorder.meta.format.score_files import DEFAULT_SCORES, OLD_SCORES, UPDATE_DUE, score_files
from recorder.meta.format.withheld_scores import Withheld
from recorder.meta.ledger.records import LEDGER
from recorder.writers.workspace.folders import require_writable
from recorder.writers.workspace.score_guard import default_scores, guarded
from recorder.writers.workspace.workspace import Workspace, make_folder, sync


@dataclass(slots=True)
class PlanStep:
    """Paths are relative to the root."""

    do: Literal["put", "append", "delete"]
    target: str
    staged: str = ""
    offset: int = 0  # the target's size before an append
    is_urgent: bool = False  # is on disk before any other step begins


_MANY_FILES = 100
_STEPS = TypeAdapter(list[PlanStep])


class Plan:
    def __init__(self, workspace: Workspace) -> None:
        workspace.require_in_place()
        self._workspace = workspace
        self._root = workspace.root
        # One step per target. Otherwise a deletion that is repeated after a crash would remove the new file.
        self._steps: dict[str, PlanStep] = {}
        self._checked: dict[str, str] = {}  # each checked folder's path relative to the root
        self._names = count()
        self.last_scores = self._root / DEFAULT_SCORES  # has the options for an update, if the plan leaves no scores
        self.folder = workspace.stage / secrets.token_hex(6)
        make_folder(self.folder)

    def new_file(self) -> Path:
        """A new staging path. It has no suffix, because LeRobot counts every .parquet and .mp4 under the root."""
        return self.folder / str(next(self._names))

    def put(self, target: Path, staged: Path) -> None:
        self._add(PlanStep(do="put", target=self._relative(target), staged=self._relative(staged)))

    def write(self, target: Path, data: bytes | Iterable[bytes]) -> None:
        self.put(target, self._stage(data))

    def append(self, target: Path, data: bytes | Iterable[bytes]) -> None:
        """Adds lines after the last line, even if a text editor left blank lines or no final newline."""
        lines = data if isinstance(data, bytes) else b"".join(data)
        if not target.exists():
            self.write(target, lines)
            return
        with target.open("rb") as file:
            start = file.seek(max(0, file.seek(0, os.SEEK_END) - 256))
            offset = start + len(file.read().rstrip())
        lines = b"\n" + lines if offset else lines
        is_shared = target.is_symlink() or target.stat().st_nlink > 1  # with another dataset
        if is_shared or not os.access(target, os.W_OK):
            self.write(target, target.read_bytes()[:offset] + lines)
        else:
            staged = self._relative(self._stage(lines))
            self._add(PlanStep(do="append", target=self._relative(target), staged=staged, offset=offset))

    def keep_copy(self, path: Path, place: Path) -> None:
        """Keeps a copy at `place` of a file that the plan will replace or delete."""
        link_or_copy(path.resolve(), staged := self.new_file())
        self.put(place, staged)

    def source_of(self, target: Path) -> Path:
        """The file that now has the content that `target` will have after the commit."""
        step = self._steps.get(self._relative(target))
        return self._root / step.staged if step and step.do == "put" else target

    def delete(self, target: Path) -> None:
        self._add(PlanStep(do="delete", target=self._relative(target)))

    def cancel_delete(self, target: Path) -> None:
        """Cancels the planned deletion of `target`."""
        self._steps.pop(self._relative(target), None)

    def touches(self, target: Path) -> bool:
        return self._relative(target) in self._steps

    def scores(self) -> list[Path]:
        """The score files that the plan writes or deletes."""
        return [Path(name) for name in self._steps if name.startswith(("scores/", OLD_SCORES.name))]

    def commit(self) -> None:
        self._workspace.require_in_place()
        self._guard_scores()
        steps = list(self._steps.values())
        changing = (s for s in steps if s.do != "delete" or os.path.lexists(f"{self._root}/{s.target}"))
        for folder in set(map(_folder_of, changing)):  # a plan that cannot be finished would block every later writer
            require_writable(self._workspace, self._root / folder)
        written = self._stage(_STEPS.dump_json(steps, exclude_defaults=True))
        _sync_all(self.folder, os.listdir(self.folder))  # noqa: PTH208
        sync(self.folder)
        written.replace(self._workspace.plan)
        sync(self._workspace.folder)
        _carry_out(self._workspace, steps)

    def close(self) -> None:
        """Deletes the staged files, unless an unfinished plan may need them."""
        if not self._workspace.plan.exists():
            shutil.rmtree(self.folder, ignore_errors=True)

    def _guard_scores(self) -> None:
        """Withholds the scores that the change leaves incomplete, and notes that the default scores need an update.

        A plan whose default scores are up to date says so by deleting `UPDATE_DUE`.
        """
        root, planned = self._root, list(self._steps)
        names = [name for name in dict.fromkeys([*score_files(root), *self.scores()]) if name.suffix == ".parquet"]
        last = default_scores(self.last_scores)
        if not (names or last):
            return
        if info := self._planned(INFO):
            frames = json.loads(info.read_bytes())["total_frames"]
            if last and frames and not self._after(DEFAULT_SCORES):
                last.copy(empty := self.new_file(), Withheld.INCOMPLETE, empty=True)
                self._put_first(DEFAULT_SCORES, empty)
            for name in names:
                file = guarded(name, path) if (path := self._after(name)) else None
                if file and (mark := file.mark_for(frames)) is not file.withheld:
                    with suppress(pa.ArrowException):  # no trainer reads a damaged file
                        file.copy(marked := self.new_file(), mark)
                        self._put_first(name, marked) if mark else self.put(root / name, marked)
        scores = default_scores(path) if (path := self._after(DEFAULT_SCORES)) else None
        has_changed = (info or LEDGER.as_posix() in planned) and UPDATE_DUE.as_posix() not in planned
        if scores and (scores.withheld or has_changed):
            self.cancel_delete(root / UPDATE_DUE)
            if not (root / UPDATE_DUE).exists():
                self._put_first(UPDATE_DUE, self._stage(b""))
        elif not scores and (root / UPDATE_DUE).exists():
            self.delete(root / UPDATE_DUE)

    def _planned(self, name: Path) -> Path | None:
        step = self._steps.get(name.as_posix())
        return self._root / step.staged if step and step.do == "put" else None

    def _after(self, name: Path) -> Path | None:
        """The file that has the content that `name` will have, or None if there will be none."""
        is_kept = name.as_posix() not in self._steps and (self._root / name).exists()
        return self._root / name if is_kept else self._planned(name)

    def _put_first(self, name: Path, staged: Path) -> None:
        """So that no trainer sees new episodes beside old scores, even after a power cut."""
        self.put(self._root / name, staged)
        self._steps[name.as_posix()].is_urgent = True

    def _add(self, step: PlanStep) -> None:
        earlier = self._steps.pop(step.target, None)
        assert earlier is None or step.do != "append"
        self._steps[step.target] = step

    def _stage(self, data: bytes | Iterable[bytes]) -> Path:
        staged = self.new_file()
        if isinstance(data, bytes):
            staged.write_bytes(data)
        else:
            with staged.open("wb") as file:
                file.writelines(data)
        return staged

    def _relative(self, path: Path) -> str:
        folder, _, name = str(path).rpartition(os.sep)
        if folder not in self._checked:  # in a downloaded dataset, a folder may be a link
            if not Path(os.path.realpath(folder)).is_relative_to(self._root):
                raise DatasetError(f"{folder} leads outside the dataset. Put a copy of that folder there.")
            self._checked[folder] = "".join(f"{part}/" for part in path.parent.relative_to(self._root).parts)
        return self._checked[folder] + name


def _sync_all(folder: Path, names: list[str]) -> None:
    def sync_each(some: list[str]) -> None:
        for name in some:
            sync(folder / name)

    if len(names) < _MANY_FILES:
        sync_each(names)
    else:  # concurrent syncs share one write of the filesystem's journal
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(sync_each, (names[start::16] for start in range(16))))


def finish_plan(workspace: Workspace) -> bool:
    """Finishes the plan that a crash interrupted, if there is one."""
    if not workspace.plan.exists():
        return False
    try:
        steps = _STEPS.validate_json(workspace.plan.read_bytes())
    except ValidationError:
        raise DatasetError(f"{workspace.plan} is damaged, or from a newer recorder. Upgrade, or remove it.") from None
    for name in (name for step in steps for name in (step.target, step.staged) if name):
        # A dataset may come from anywhere, with a plan and links in it.
        if not (workspace.root / inside(workspace.root, name)).parent.resolve().is_relative_to(workspace.root):
            raise DatasetError(f"{workspace.plan} leads outside the dataset, by {name!r}. Remove that plan.")
    # The process that crashed may not have synced the plan's name, or a folder that it had just made.
    folders = {workspace.root / parent for step in steps for parent in Path(step.target).parents}
    for folder in filter(Path.exists, {workspace.folder, *folders}):
        sync(folder)
    _carry_out(workspace, steps)
    return True


def _folder_of(step: PlanStep) -> str:
    return step.target.rpartition("/")[0]


def _carry_out(workspace: Workspace, steps: list[PlanStep]) -> None:
    root, made = workspace.root, set()
    for step in sorted(steps, key=lambda step: not step.is_urgent):
        target, staged = f"{root}/{step.target}", f"{root}/{step.staged}"  # a Path for each would double the cost
        if step.do == "delete":
            Path(target).unlink(missing_ok=True)
        elif not os.access(staged, os.F_OK):
            continue  # done before the crash
        elif step.do == "put":
            if (folder := _folder_of(step)) not in made:
                make_folder(root / folder)
                made.add(folder)
            os.replace(staged, target)  # noqa: PTH105
            if step.is_urgent:
                sync(root / folder)
        else:
            with os.fdopen(os.open(target, os.O_WRONLY | os.O_NOFOLLOW), "wb") as file:
                file.seek(step.offset)
                file.write(Path(staged).read_bytes())
                file.truncate()
                sync_descriptor(file.fileno())
    for folder in set(map(_folder_of, steps)):
        if (root / folder).exists():
            sync(root / folder)
    workspace.plan.unlink()
    sync(workspace.folder)
