"""Matches videos to episodes by the ledger's signatures, which tell apart episodes of equal length."""

from __future__ import annotations

from collections import Counter

from recorder.dataset.check.checked_dataset import CheckedDataset
from recorder.meta.format.layouts.base import Clip
from recorder.meta.ledger.content import clip_signature, signature


def follow_ledger(checked: CheckedDataset, key: str) -> bool:
    """Points each episode with a missing or swapped video to its recorded video. True if any episode changed."""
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
            checked.correct_clip(index, key, found, f"puts its video in {clip.path}, but it is in {found}")
            has_moved = True
        elif now:
            checked.mark_lost("frames", f"has the video of episode {owners[now]}", clip.path, index)
    return has_moved
