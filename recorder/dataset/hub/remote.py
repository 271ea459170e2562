"""What both directions need of a repository: its files, and its failures as one line."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import DatasetInfo, HfApi, constants, errors
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import httpx, validate_repo_id  # type: ignore[attr-defined]

from recorder.errors import InputError, RecorderError

DATASET = "dataset"
LOG_IN = "Run `hf auth login`, or set HF_TOKEN."
VERSION_TAG = re.compile(r"v\d+\.\d+")


class HubError(RecorderError):
    """The Hub cannot be reached, or refuses."""


def check_id(repo_id: str) -> None:
    wrong = InputError(f"{repo_id!r} is not a repository id. Write OWNER/NAME, in letters, digits, '-', '_' and '.'.")
    if repo_id.count("/") != 1:
        raise wrong
    try:
        validate_repo_id(repo_id)
    except errors.HFValidationError:
        raise wrong from None


def find(api: HfApi, repo_id: str, revision: str | None = None) -> DatasetInfo | None:
    """None also if it is private and not ours: the Hub does not tell the two apart."""
    try:
        return api.dataset_info(repo_id, revision=revision, expand=["private", "sha"], timeout=30)
    except errors.RepositoryNotFoundError:
        return None


def list_files(api: HfApi, repo_id: str, commit: str | None) -> dict[str, RepoFile]:
    tree = api.list_repo_tree(repo_id, repo_type=DATASET, revision=commit, recursive=True)
    return {item.path: item for item in tree if isinstance(item, RepoFile)}


def same_content(path: Path, remote: RepoFile | None) -> bool:
    if remote is None or not path.is_file() or path.stat().st_size != remote.size:
        return False
    digest = hashlib.sha256() if remote.lfs else hashlib.sha1(b"blob %d\0" % remote.size, usedforsecurity=False)
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest() == (remote.lfs.sha256 if remote.lfs else remote.blob_id)


@contextmanager
def talking_to_hub(repo_id: str) -> Iterator[None]:
    try:
        yield
    except (httpx.HTTPError, ConnectionError, errors.LocalEntryNotFoundError, RuntimeError, ValueError) as error:
        if isinstance(error, RecorderError):
            raise
        wrapped = isinstance(error.__cause__, httpx.HTTPError) and not isinstance(error, httpx.HTTPError)
        raise HubError(_explained(error.__cause__ if wrapped else error, repo_id)) from error


def _explained(error: BaseException | None, repo_id: str) -> str:
    again = "Run the command again: it goes on where it stopped."
    said = " ".join(str(getattr(error, "server_message", None) or error).split()).rstrip(".")[:300]
    if isinstance(error, errors.OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE forbids reaching the Hub. Unset it."
    if isinstance(error, errors.RevisionNotFoundError):
        return f"{repo_id} has no such branch, tag or commit. Check --revision."
    if isinstance(error, errors.HfHubHTTPError):
        status = error.response.status_code
        if status == 401:
            return f"The Hub does not accept the token. {LOG_IN}"
        if status == 403:
            return f"The Hub denies access to {repo_id} ({said}). Check the owner's name, and the token's rights."
        if status == 400:
            return f"The Hub rejects what was sent to {repo_id} ({said}). Correct that, and run the command again."
        return f"The Hub answered {status} for {repo_id} ({said}). {again}"
    if isinstance(error, httpx.HTTPError | ConnectionError):
        return f"Cannot reach {constants.ENDPOINT} ({said}). Check the network. {again}"
    return f"The transfer of {repo_id} failed ({said}). {again}"
