"""Fetches a repository into a folder. `info.json` comes last, so until then nothing takes it for a dataset."""

from __future__ import annotations

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock, Timeout
from huggingface_hub import HfApi
from huggingface_hub.hf_api import RepoFile
from pydantic import BaseModel

from recorder.dataset.compose.features import Progress
from recorder.dataset.hub.manifest import is_hidden
from recorder.dataset.hub.remote import (
    LOG_IN,
    HubError,
    check_id,
    fetch_file,
    find,
    same_content,
    talking_to_hub,
    whole_version,
)
from recorder.errors import BusyError, DatasetError
from recorder.meta.format.info import INFO, Info, inside, read_info
from recorder.writers.workspace.workspace import LITTER, Workspace, sync

_STAGE = ".pull"
_NOTE = f"{_STAGE}/.source.json"
_INFO = INFO.as_posix()


class _Begun(BaseModel):
    """An unfinished pull, and the files that it may have put into the folder."""

    repo_id: str
    names: set[str]


def pull(
    repo_id: str, root: str | os.PathLike[str], *, revision: str | None = None, progress: Progress = lambda *_: None
) -> Info:
    """Into a new or empty folder, or one where this pull was interrupted. All files come from one commit."""
    check_id(repo_id)
    workspace, api = Workspace(root), HfApi()
    folder, stage = workspace.root, workspace.root / _STAGE
    taken = DatasetError(f"{folder} holds something other than {repo_id} as it is now. Choose a new or empty folder.")
    if folder.is_file() or workspace.folder.exists() or stage.is_symlink():
        raise taken
    is_dataset = (folder / INFO).exists()
    begun = _Begun(repo_id=repo_id, names=set())
    if (folder / _NOTE).exists():
        begun = _Begun.model_validate_json((folder / _NOTE).read_bytes())
    if not is_dataset and (begun.repo_id != repo_id or _contents(folder) - begun.names):
        raise taken
    with talking_to_hub(repo_id):
        commit, files = _visible_files(api, repo_id, revision)
    if is_dataset:
        if not all(same_content(folder / name, file) for name, file in files.items()):
            raise taken
        if begun.names:
            shutil.rmtree(stage)
        return read_info(folder)

    def fetch(name: str) -> Path:
        return fetch_file(api, repo_id, commit, stage, name)

    def place(name: str) -> None:
        if not same_content(folder / name, files[name]):
            _move(fetch(name), folder / name)

    stage.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(stage / ".lock").acquire(timeout=0)
    except Timeout:
        raise BusyError(f"Another command is pulling into {folder}. Wait for it.") from None
    with lock, talking_to_hub(repo_id):
        description = fetch(_INFO)
        info = read_info(stage)
        for name in _contents(folder) & begun.names - files.keys():  # the repository has changed since
            (folder / name).unlink()
        (stage / ".note").write_text(_Begun(repo_id=repo_id, names=set(files)).model_dump_json(), "utf-8")
        _move(stage / ".note", folder / _NOTE)
        pool = ThreadPoolExecutor(8)
        try:
            for done, _ in enumerate(pool.map(place, [name for name in files if name != _INFO]), 1):
                progress(done, len(files))
        finally:
            pool.shutdown(cancel_futures=True)
        for parent in {folder / parent for name in files for parent in Path(name).parents if name != _INFO}:
            sync(parent)
        _move(description, folder / INFO)
        shutil.rmtree(stage)
    return info


def _visible_files(api: HfApi, repo_id: str, revision: str | None) -> tuple[str | None, dict[str, RepoFile]]:
    repo = find(api, repo_id, revision)
    if repo is None:
        raise HubError(f"The Hub shows no dataset {repo_id}. Check the name. If it is private: {LOG_IN}")
    commit, files = whole_version(api, repo_id, repo.sha, by_tag=revision is None)
    if not files:
        raise HubError(f"{repo_id} is not a LeRobot dataset, or its push is unfinished: it has no {INFO}.")
    return commit, {name: file for name, file in files.items() if not is_hidden(inside(Path(repo_id), name))}


def _contents(folder: Path) -> set[str]:
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return {name.as_posix() for name in found if name.parts[0] != _STAGE and name.name not in LITTER}


def _move(staged: Path, target: Path) -> None:
    sync(staged)
    target.parent.mkdir(parents=True, exist_ok=True)
    staged.replace(target)
