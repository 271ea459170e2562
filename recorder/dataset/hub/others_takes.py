"""Finds the episodes in a repository that a push would remove, though the local dataset never held them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from huggingface_hub.hf_api import RepoFile

from recorder.dataset.hub.remote import same_content
from recorder.dataset.reader import Dataset
from recorder.meta.content import Content, read_contents
from recorder.meta.info import INFO, inside, read_info
from recorder.meta.layout import Entry, layout_type
from recorder.meta.ledger import LEDGER, Record, read_ledger, read_unmatched, readable_records
from recorder.writers.adoption import identified

_LISTS = ("meta/episodes/", "meta/episodes.jsonl", LEDGER.as_posix(), INFO.as_posix())


def never_held(
    local: Dataset, files: Mapping[str, RepoFile], fetch: Callable[[str], object], folder: Path
) -> list[Entry]:
    """`fetch` brings one of the repository's `files` into `folder`. Rows are fetched only where ids do not tell."""

    def fetch_all(names: set[str]) -> None:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(fetch, (inside(folder, name).as_posix() for name in sorted(names & files.keys()))))

    fetch_all({name for name in files if name.startswith(_LISTS)})
    info = read_info(folder)
    layout, ledger = layout_type(info.codebase_version)(folder, info), read_ledger(folder)
    folders = [local, *filter(None, [local.discarded])]
    past = [record for each in folders for record in (*readable_records(each.root), *read_unmatched(each.root))]
    ids = {record.id for record in (*past, *(episode.record for episode in local.everything)) if record.has_own_id}

    def is_known(entry: Entry) -> bool:
        record, stored = ledger.get(entry.index), files.get(entry.data.as_posix())
        return bool(record and record.id in ids and stored and _describes(record, entry, stored))

    unnamed = [entry for entry in layout.episodes() if not is_known(entry)]
    names = {entry.data for entry in unnamed}
    identical = {name for name in names if same_content(local.root / name, files.get(name.as_posix()))}
    if not (doubtful := [entry for entry in unnamed if entry.data not in identical]):
        return []
    fetch_all({entry.data.as_posix() for entry in doubtful})
    now = [
        record
        for each in folders
        for record in identified(each.layout, each.reconciled.entries, each.reconciled.records)
    ]
    held = [record.content for record in (*now, *past) if record.content and record.content.rows]
    digests, by_row = {content.rows for content in held}, {row: each for each in held for row in each.row_hashes}

    def was_held(content: Content) -> bool:
        """As it is, or with more or fewer rows."""
        alike = (by_row[row] for row in content.row_hashes if row in by_row)
        return content.rows in digests or any(
            len(each.shared_rows(content) | content.shared_rows(each)) > 1 for each in alike
        )

    contents = zip(doubtful, read_contents(layout, doubtful), strict=True)
    return [entry for entry, content in contents if not was_held(content)]


def _describes(record: Record, entry: Entry, stored: RepoFile) -> bool:
    """Another tool's upload replaces the episodes, and leaves our ledger there."""
    size = record.content.data.partition(":")[0] if record.content else str(stored.size)
    return record.length == entry.length and size == str(stored.size)
