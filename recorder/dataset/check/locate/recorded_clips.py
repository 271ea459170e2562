"""Whose footage a video is, going by the signatures in the ledger. They tell apart episodes of one length."""

from __future__ import annotations

from collections import Counter

from recorder.dataset.check.checked_dataset import CheckedDataset
from recorder.meta.format.layout import Clip
from recorder.meta.ledger.content import clip_signature, signature


def follow_ledger(checked: CheckedDataset, key: str) -> bool:
    """Gives each episode that has another's footage, or none, the footage it was stored with. True if one had."""
    root, fps = checked.root, checked.fps
    stored = {
        n: record.content for n, record in checked.ledger.items() if record.content and key in record.content.videos
    }
    owners = {content.videos[key]: number for number, content in stored.items()}
    uses, files, has_moved = Counter(content.videos[key] for content in stored.values()), None, False
    for index in sorted(stored.keys() & checked.runs.keys() - checked.unlisted):
        entry, own = checked.entries[index], stored[index].videos[key]
        clip = entry.videos[key]
        now = clip_signature(f"{root}/{clip.path}", clip, fps)
        if (
            now == own
            or uses[own] > 1
            or (now and now not in owners)
            or signature(root / entry.data) != stored[index].data
        ):
            continue
        files = files or {signature(root / path): path for path in checked.layout.video_files(key)}
        name, _, first = own.partition("@")
        if name in files and first.isdecimal():
            found = Clip(files[name], int(first) / fps, (int(first) + entry.length) / fps)
            checked.repoint(index, key, found, f"puts its footage in {clip.path}, but it is in {found}")
            has_moved = True
        elif now:
            checked.lose("frames", f"has the footage of episode {owners[now]}", clip.path, index)
    return has_moved
