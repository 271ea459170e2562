"""Makes a new dataset's folder, which appears whole or not at all."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain, count
from pathlib import Path

from filelock import BaseFileLock

from recorder.dataset.read.dataset import Dataset
from recorder.errors import DatasetError
from recorder.meta.format.score_files import DEFAULT_SCORES, UPDATE_DUE
from recorder.text import Tell
from recorder.writers.workspace.plan import Plan
from recorder.writers.workspace.score_guard import default_scores
from recorder.writers.workspace.score_updates import update_scores
from recorder.writers.workspace.workspace import Workspace, sync


@contextmanager
def new_dataset(output: Path, sources: Sequence[Dataset], tell: Tell = lambda _: None) -> Iterator[tuple[Plan, Path]]:
    """Gives a plan, and the root that its files go under. At the end that root becomes `output`."""
    with _partial_folder(output) as workspace:
        with closing(Plan(workspace)) as plan:
            scored = (source.root / DEFAULT_SCORES for source in sources)
            plan.last_scores = next(filter(default_scores, scored), plan.last_scores)
            if len(sources) == 1 and not (sources[0].root / UPDATE_DUE).exists():
                plan.delete(workspace.root / UPDATE_DUE)  # scores that are copied whole stay as they are
            yield plan, workspace.root
            plan.commit()
        shutil.rmtree(workspace.folder)
        require_free(output, sources)
        workspace.root.rename(output)
        sync(output.parent)
    update_scores(output, tell)


@contextmanager
def _partial_folder(output: Path) -> Iterator[Workspace]:
    """An empty folder beside `output`. It is removed at the end, unless it has been renamed."""
    partial = output.with_name(f".{output.name}.partial")
    if partial.is_symlink():
        raise DatasetError(f"{partial} is a link, and the export is made under that name. Remove it.")
    workspace = Workspace(partial)
    workspace.folder.mkdir(parents=True, exist_ok=True)
    busy = DatasetError(f"Another command is writing {output}. Wait for it, or choose another folder.")
    with scratch_folder(workspace.root, workspace.writer_lock(), busy):
        _clear(workspace)  # an export that was killed may have left files
        yield workspace


@contextmanager
def scratch_folder(folder: Path, lock: BaseFileLock, busy: Exception) -> Iterator[None]:
    """Holds the lock, and removes the folder at the end. Raises `busy` if another process has the lock."""
    try:
        held = lock.acquire(timeout=0)
    except TimeoutError:
        raise busy from None
    with held:
        try:
            yield
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def require_free(output: Path, sources: Sequence[Dataset]) -> None:
    if output.exists() or output.is_symlink():
        raise DatasetError(f"{output} exists. Choose a new folder.")
    for source in sources:
        if output.resolve().is_relative_to(source.root):
            raise DatasetError(f"{output} is inside the dataset {source.root}. Choose a folder outside it.")


def _clear(workspace: Workspace) -> None:
    for path in (*workspace.root.iterdir(), workspace.stage, workspace.plan):
        if path.is_dir() and path != workspace.folder:
            shutil.rmtree(path)
        elif path != workspace.folder:
            path.unlink(missing_ok=True)


def copy_licences(sources: Sequence[Dataset], plan: Plan, root: Path) -> None:
    """Copies each distinct licence once."""
    licences = set()
    for number, source in enumerate(sources, 1):
        for name in sorted(Path(path.name) for path in source.root.glob("LICEN[CS]E*") if path.is_file()):
            if (text := source.file(name).read_bytes()) not in licences:
                licences.add(text)
                places = chain([root / name], (root / f"{name}.{n}" for n in count(number)))
                plan.write(next(place for place in places if not plan.touches(place)), text)
