"""Access to a Hub repository for push and pull: its files, retries, and one-line errors."""

from __future__ import annotations

import hashlib
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from huggingface_hub import DatasetInfo, GitRefs, HfApi, constants, errors
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import httpx, parse_ratelimit_headers, validate_repo_id  # type: ignore[attr-defined]

from recorder.errors import InputError, RecorderError
from recorder.meta.format.info import INFO

DATASET = "dataset"
LOG_IN = "Run `hf auth login`, or set HF_TOKEN."
VERSION_TAG = re.compile(r"v\d+\.\d+")
_PAUSES_S = (0.5, 1, 2, 4, 8, 16)
_LONGEST_PAUSE_S = 310  # the Hub counts requests in windows of five minutes
_LONGEST_TIMEOUT_S = 86_400  # httpx overflows at 25 days, and mirrors' users set HF_HUB_ETAG_TIMEOUT to years

Answer = TypeVar("Answer")


class HubError(RecorderError):
    """The Hub cannot be reached, or refuses a request."""


def check_id(repo_id: str) -> None:
    with suppress(errors.HFValidationError):
        if repo_id.count("/") == 1:
            return validate_repo_id(repo_id)
    raise InputError(f"{repo_id!r} is not a repository id. Write OWNER/NAME, in letters, digits, '-', '_' and '.'.")


def retried(request: Callable[[], Answer]) -> Answer:
    """Retries after a 429 or a 5xx, waiting as long as the Hub asks. The request must be safe to repeat."""
    for pause_s in _PAUSES_S:
        try:
            return request()
        except Exception as error:
            causes = (error, error.__cause__)
            refusal = next((e for e in causes if isinstance(e, httpx.HTTPStatusError | errors.HfHubHTTPError)), None)
            if refusal is None or not (refusal.response.status_code == 429 or refusal.response.status_code >= 500):
                raise
            time.sleep(min(_asked_pause_s(refusal.response, pause_s), _LONGEST_PAUSE_S))
    return request()


def _asked_pause_s(response: httpx.Response, otherwise_s: float) -> float:
    if (after := response.headers.get("Retry-After", "")).isdecimal():
        return int(after)
    limit = parse_ratelimit_headers(response.headers) if response.status_code == 429 else None
    return limit.reset_in_seconds + 1 if limit else otherwise_s


class Repository:
    """A dataset repository on the Hub. Its methods retry."""

    def __init__(self, repo_id: str) -> None:
        check_id(repo_id)
        self.id, self.api = repo_id, HfApi()
        constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_TIMEOUT_S)

    def call(self, method: Callable[..., Answer], *arguments: object, **options: object) -> Answer:
        """Calls a method of `api` on this repository."""
        return retried(lambda: method(self.id, *arguments, repo_type=DATASET, **options))

    def find(self, revision: str | None = None) -> DatasetInfo | None:
        """None if the repository is missing, or is private and not ours. The Hub does not tell these apart."""
        ask = partial(self.api.dataset_info, self.id, revision=revision, expand=["private", "sha"], timeout=30)
        try:
            return retried(ask)
        except errors.RepositoryNotFoundError:
            return None

    def refs(self) -> GitRefs:
        return self.call(self.api.list_repo_refs)

    def files(self, commit: str | None) -> dict[str, RepoFile]:
        list_tree = partial(self.api.list_repo_tree, self.id, repo_type=DATASET, revision=commit, recursive=True)
        return retried(lambda: {item.path: item for item in list_tree() if isinstance(item, RepoFile)})

    def fetch(self, commit: str | None, folder: Path, name: str) -> Path:
        return Path(str(self.call(self.api.hf_hub_download, name, revision=commit, local_dir=folder)))

    def complete_commit(self, commit: str | None, by_tag: bool = True) -> tuple[str | None, dict[str, RepoFile]]:
        """That commit, or the highest version tag while a push is unfinished. No files if neither is a dataset."""
        if INFO.as_posix() in (files := self.files(commit)):
            return commit, files
        versions = [tag.name for tag in self.refs().tags if VERSION_TAG.fullmatch(tag.name)] if by_tag else []
        tagged = self.find(max(versions)) if versions else None
        return self.complete_commit(tagged.sha, by_tag=False) if tagged else (commit, {})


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
    again = "Run the command again: it continues where it stopped."
    message = " ".join(str(getattr(error, "server_message", None) or error).split()).rstrip(".")[:300]
    if isinstance(error, errors.OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE forbids reaching the Hub. Unset it."
    if isinstance(error, errors.RevisionNotFoundError):
        return f"{repo_id} has no such branch, tag or commit. Check --revision."
    if isinstance(error, errors.HfHubHTTPError):
        status = error.response.status_code
        if status == 401:
            return f"The Hub does not accept the token. {LOG_IN}"
        if status == 403:
            return f"The Hub denies access to {repo_id} ({message}). Check the owner's name, and the token's rights."
        if status == 400:
            return f"The Hub rejects what was sent to {repo_id} ({message}). Correct that, and run the command again."
        return f"The Hub answered {status} for {repo_id} ({message}). {again}"
    if isinstance(error, httpx.HTTPError | ConnectionError):
        return f"Cannot reach {constants.ENDPOINT} ({message}). Check the network. {again}"
    return f"The transfer of {repo_id} failed ({message}). {again}"
