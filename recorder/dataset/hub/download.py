"""Downloads a repository into a folder. `info.json` comes last, so that no tool reads half a dataset."""

from __future__ import annotations

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock, Timeout
from huggingface_hub.hf_api import RepoFile
from pydantic import BaseModel

from recorder.dataset.edit.editor import editing
from recorder.dataset.hub.manifest import is_hidden
from recorder.dataset.hub.remote import LOG_IN, HubError, Repository, same_content, talking_to_hub
from recorder.errors import BusyError, DatasetError
from recorder.meta.format.info import INFO, Info, inside, read_info
from recorder.text import Progress, Tell
from recorder.writers.workspace.score_guard import guarded_files
from recorder.writers.workspace.workspace import IGNORED_NAMES, Workspace, sync

_STAGE = ".pull"
_NOTE = f"{_STAGE}/.source.json"
_INFO = INFO.as_posix()


class _UnfinishedPull(BaseModel):
    """The files that an unfinished pull may have put into the folder."""

    repo_id: str
    names: set[str]


def pull(
    repo_id: str,
    root: str | os.PathLike[str],
    *,
    revision: str | None = None,
    progress: Progress = lambda *_: None,
    tell: Tell = lambda _: None,
) -> Info:
    """The folder must be new, empty, or hold an interrupted pull of this repository. All files come from one commit."""
    repo, workspace = Repository(repo_id), Workspace(root)
    folder, stage = workspace.root, workspace.root / _STAGE
    occupied = DatasetError(f"{folder} holds files that differ from {repo_id}. Choose a new or empty folder.")
    if folder.is_file() or workspace.folder.exists() or stage.is_symlink():
        raise occupied
    is_dataset = (folder / INFO).exists()
    earlier = _UnfinishedPull(repo_id=repo_id, names=set())
    if (folder / _NOTE).exists():
        earlier = _UnfinishedPull.model_validate_json((folder / _NOTE).read_bytes())
    if not is_dataset and (earlier.repo_id != repo_id or _contents(folder) - earlier.names):
        raise occupied
    with talking_to_hub(repo_id):
        commit, files = _visible_files(repo, revision)
    if is_dataset:
        if not all(same_content(folder / name, file) for name, file in files.items()):
            raise occupied
        if earlier.names:
            shutil.rmtree(stage)
        return read_info(folder)

    def place(name: str) -> None:
        if not same_content(folder / name, files[name]):
            _move(repo.fetch(commit, stage, name), folder / name)

    stage.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(stage / ".lock").acquire(timeout=0)
    except Timeout:
        raise BusyError(f"Another command is pulling into {folder}. Wait for it.") from None
    with lock, talking_to_hub(repo_id):
        staged_info = repo.fetch(commit, stage, _INFO)
        info = read_info(stage)
        for name in _contents(folder) & earlier.names - files.keys():  # the repository has changed since
            (folder / name).unlink()
        (stage / ".note").write_text(_UnfinishedPull(repo_id=repo_id, names=set(files)).model_dump_json(), "utf-8")
        _move(stage / ".note", folder / _NOTE)
        with ThreadPoolExecutor(8) as pool:  # after an error, `map` cancels the downloads that have not begun
            for done, _ in enumerate(pool.map(place, [name for name in files if name != _INFO]), 1):
                progress(done, len(files))
        for parent in {folder / parent for name in files for parent in Path(name).parents if name != _INFO}:
            sync(parent)
        _move(staged_info, folder / INFO)
        shutil.rmtree(stage)
    if any(file.mark_for(info.total_frames) for file in guarded_files(folder)):
        with editing(folder, tell) as editor, editor.plan() as plan:  # any commit of this file checks the scores
            plan.write(folder / INFO, (folder / INFO).read_bytes())
    return info


def _visible_files(repo: Repository, revision: str | None) -> tuple[str | None, dict[str, RepoFile]]:
    if (found := repo.find(revision)) is None:
        raise HubError(f"The Hub shows no dataset {repo.id}. Check the name. If it is private: {LOG_IN}")
    commit, files = repo.complete_commit(found.sha, by_tag=revision is None)
    if not files:
        raise HubError(f"{repo.id} is not a LeRobot dataset, or its push is unfinished: it has no {INFO}.")
    return commit, {name: file for name, file in files.items() if not is_hidden(inside(Path(repo.id), name))}


def _contents(folder: Path) -> set[str]:
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return {name.as_posix() for name in found if name.parts[0] != _STAGE and name.name not in IGNORED_NAMES}


def _move(staged: Path, target: Path) -> None:
    sync(staged)
    target.parent.mkdir(parents=True, exist_ok=True)
    staged.replace(target)
