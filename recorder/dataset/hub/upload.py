"""Uploads a dataset. LeRobot reads the version tag, so the tag moves only after all files have arrived."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, get_token
from huggingface_hub.hf_api import RepoFile

from recorder.dataset.hub import card
from recorder.dataset.hub.conflicts import PushConflicts
from recorder.dataset.hub.manifest import CARD, Manifest, packed
from recorder.dataset.hub.mentions import Mentions, find_mentions
from recorder.dataset.hub.remote import (
    DATASET,
    LOG_IN,
    VERSION_TAG,
    HubError,
    Repository,
    retried,
    same_content,
    talking_to_hub,
)
from recorder.dataset.read.scores import rename_scored
from recorder.errors import DatasetError
from recorder.meta.format.info import DISCARDED, INFO
from recorder.meta.format.score_files import OLD_SCORES
from recorder.meta.ledger.records import is_raw_file
from recorder.text import Progress, Tell, counted

FILES_PER_COMMIT = 96  # the Hub times out on large commits
_FILES_AT_ONCE = 16
# A push removes files only under these names. Other files, such as images for the card, belong to the owner.
_MIRRORED = {"data", "videos", "images", "meta", "scores", OLD_SCORES.name, DISCARDED.name, ".recorder", ".strays"}
Operation = CommitOperationAdd | CommitOperationDelete


@dataclass(frozen=True)
class Push:
    """What a push is about to do, or did."""

    url: str
    public: bool
    opens_history: bool  # a private repository becomes public, with its earlier commits
    tag: str
    episodes: int
    flagged: int  # episodes left out
    mentions: Mentions
    send: dict[str, int]  # file sizes by name, without the files that the repository has already
    remove: list[str]
    replaces_card: bool  # the dataset's README.md replaces a card that a person wrote


def push(
    root: str | os.PathLike[str],
    repo_id: str,
    *,
    confirm: Callable[[Push], None],
    public: bool = False,
    replace: bool = False,
    raw: bool = False,
    tell: Tell = lambda _: None,
    progress: Progress = lambda *_: None,
) -> Push:
    """Nothing is created or sent before `confirm` returns. Raise in `confirm` to stop the push.

    Without `replace`, a push refuses to remove episodes that this dataset never held, or to undo newer labels.
    Without `raw`, it leaves out the raw files, and removes those of an earlier push.
    """
    repo = Repository(repo_id)
    if not get_token():
        raise HubError(f"Pushing needs a Hugging Face token that may write. {LOG_IN}")
    with packed(root, tell, raw) as manifest, TemporaryDirectory(prefix="recorder-card-") as scratch:
        for name, copy in manifest.metadata.items():
            if name.startswith("scores/"):
                rename_scored(copy, repo_id)
        mentions, tag = find_mentions(manifest.metadata), manifest.dataset.info.codebase_version
        with talking_to_hub(repo_id):
            found = repo.find()
            head, remote, theirs = found.sha if found else None, {}, None
            if found:
                _require_private(repo_id, found.private, public)
                if any(branch.name == tag for branch in repo.refs().branches):
                    raise HubError(f"LeRobot would read the branch {tag} of {repo_id}, not this push. Delete it first.")
                remote = repo.files(head)
            if CARD.name in remote:
                theirs = _custom_card(repo.fetch(head, Path(scratch), CARD.name))
            if found and not replace:
                _require_no_conflicts(repo, head, manifest, Path(scratch, "remote"))
        ours, files = _custom_card(manifest.metadata.get(CARD.name)), manifest.episode_files | manifest.metadata
        files.pop(CARD.name, None)
        if ours or not theirs:
            files[CARD.name] = Path(scratch, "card")
            text = card.with_metadata(ours) if ours else card.generate(manifest.dataset, repo_id)
            files[CARD.name].write_bytes(text.encode())
        if INFO.as_posix() in remote:
            tell("Comparing with what the Hub holds.")
        send = {name: path.stat().st_size for name, path in files.items() if not same_content(path, remote.get(name))}
        plan = Push(
            url=f"{repo.api.endpoint}/datasets/{repo_id}",
            public=public,
            opens_history=bool(public and found and found.private),
            tag=tag,
            episodes=len(manifest.dataset),
            flagged=manifest.flagged,
            mentions=mentions,
            send=send,
            remove=[name for name in remote if name not in files and _is_mirrored(name)],
            replaces_card=bool(theirs and CARD.name in send),
        )
        if not raw and (earlier := sum(is_raw_file(Path(name)) for name in plan.remove)):
            tell(f"Removing {counted(earlier, 'raw file')} of an earlier push, which stay in the Hub's history.")
        confirm(plan)
        with talking_to_hub(repo_id):
            if found is None:
                repo.call(repo.api.create_repo, private=not public, exist_ok=True)
            found = repo.find()  # again, because the user may have taken long to confirm
            _require_private(repo_id, found.private if found else True, public)
            if head is None and found and INFO.as_posix() in repo.files(found.sha):
                raise HubError(f"Someone else has pushed to {repo_id} meanwhile. Run the command again.")
            head = _send(repo, head, manifest, files, plan, progress, has_info=INFO.as_posix() in remote)
            retried(lambda: _move_tag(repo, tag, head, tell))
            if plan.opens_history:
                repo.call(repo.api.update_repo_settings, private=False)
        return plan


def _is_mirrored(name: str) -> bool:
    return name.partition("/")[0] in _MIRRORED or is_raw_file(Path(name))


def _require_private(repo_id: str, private: bool | None, allowed_public: bool) -> None:
    if not private and not allowed_public:
        raise HubError(f"{repo_id} exists and is public. Add --public to publish there, or choose another name.")


def _require_no_conflicts(repo: Repository, head: str | None, manifest: Manifest, folder: Path) -> None:
    commit, files = repo.complete_commit(head)
    if not files:
        return
    remedy = "Pull it, merge the two and push the result. Or push under another name, or add --replace."
    try:
        comparison = PushConflicts(manifest.source, files, partial(repo.fetch, commit, folder), folder)
        others, outdated = comparison.never_held(), comparison.outdated()
    except DatasetError as error:
        why = str(error).replace(f"{folder}/", "").rpartition(". ")[0]
        raise HubError(f"Cannot tell whose episodes {repo.id} holds: {why}. {remedy}") from None
    if others:
        found = f"{counted(len(others), 'episode')} that {manifest.source.root} never held"
        raise HubError(f"A push would remove from {repo.id} {found}, such as its episode {others[0].index}. {remedy}")
    if outdated:
        found = f"newer labels or verdicts of {counted(len(outdated), 'episode')}, such as {outdated[0].id}"
        raise HubError(f"A push would undo what {repo.id} holds: {found}. {remedy}")


def _custom_card(path: Path | None) -> str | None:
    text = path.read_text("utf-8-sig", errors="replace") if path else ""
    return text if text.strip() and not card.is_generated(text) else None


def _send(
    repo: Repository,
    head: str | None,
    manifest: Manifest,
    files: dict[str, Path],
    plan: Push,
    progress: Progress,
    has_info: bool,
) -> str | None:
    """Sends episodes first and metadata last. In between, there is no `info.json`, so nothing looks complete."""
    info = INFO.as_posix()
    *early, last = _batches([name for name in plan.send if name in manifest.episode_files], FILES_PER_COMMIT) or [[]]
    last += [name for name in files if name not in manifest.episode_files and (name in plan.send or name == info)]
    if not plan.send and not plan.remove:
        return head
    done, total = 0, sum(map(len, early)) + len(last)
    for number, names in enumerate([*early, last]):
        is_last, operations = names is last, list[Operation]()
        for group in _batches(names, _FILES_AT_ONCE):
            manifest.require_unchanged(files[name] for name in group)
            additions = [CommitOperationAdd(name, files[name]) for name in group]
            repo.call(repo.api.preupload_lfs_files, additions, free_memory=False, gitignore_content="")
            operations += additions
            progress(done := done + len(group), total)
        remove = plan.remove if is_last else [info] if number == 0 and has_info else []
        operations += [CommitOperationDelete(name, is_folder=False) for name in remove]
        manifest.require_unchanged(files.values() if is_last else (files[name] for name in names))
        message = f"Push {counted(plan.episodes, 'episode')}" + ("" if is_last else f", part {number + 1}")
        head = _commit(repo, head, operations, message)
    return head


def _commit(repo: Repository, parent: str | None, operations: list[Operation], message: str) -> str | None:
    attempts = count()

    def attempt() -> str | None:
        """A commit may have succeeded even though the Hub answered with an error."""
        if next(attempts) and (found := repo.find()) and found.sha != parent:
            files = repo.files(found.sha)
            if all(_is_done(operation, files.get(operation.path_in_repo)) for operation in operations):
                return found.sha
        create = repo.api.create_commit
        return create(repo.id, operations, repo_type=DATASET, commit_message=message, parent_commit=parent).oid

    return retried(attempt)


def _is_done(operation: Operation, stored: RepoFile | None) -> bool:
    if isinstance(operation, CommitOperationDelete):
        return stored is None
    return same_content(Path(str(operation.path_or_fileobj)), stored)


def _move_tag(repo: Repository, tag: str, head: str | None, tell: Tell) -> None:
    tags = {each.name: each.target_commit for each in repo.refs().tags}
    if tag not in tags or tags[tag] != head:
        if tag in tags:
            repo.api.delete_tag(repo.id, tag=tag, repo_type=DATASET)
        repo.api.create_tag(repo.id, tag=tag, revision=head, repo_type=DATASET)
    for other in tags:
        if other != tag and VERSION_TAG.fullmatch(other):
            tell(f"The tag {other} stays at an earlier push, which is what a LeRobot that reads {other} loads.")


def _batches(names: Sequence[str], size: int) -> list[list[str]]:
    return [list(names[start : start + size]) for start in range(0, len(names), size)]
