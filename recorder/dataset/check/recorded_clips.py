"""Whose footage a video is, going by the signatures in the ledger. They tell apart episodes of one length."""

from __future__ import annotations

from collections import Counter

from recorder.dataset.check.listing import ListedClip
from recorder.dataset.check.suspect import Suspect
from recorder.meta.content import clip_signature, signature


def follow_ledger(suspect: Suspect, key: str) -> bool:
    """Gives each episode that has another's footage, or none, the footage it was stored with. True if one had."""
    root, fps = suspect.root, suspect.fps
    stored = {
        n: record.content for n, record in suspect.ledger.items() if record.content and key in record.content.videos
    }
    owners = {content.videos[key]: number for number, content in stored.items()}
    uses, files, has_moved = Counter(content.videos[key] for content in stored.values()), None, False
    for index in sorted(stored.keys() & suspect.runs.keys() - suspect.unlisted):
        entry, own = suspect.entries[index], stored[index].videos[key]
        clip = entry.videos[key]
        now = clip_signature(f"{root}/{clip.path}", clip, fps)
        if (
            now == own
            or uses[own] > 1
            or (now and now not in owners)
            or signature(root / entry.data) != stored[index].data
        ):
            continue
        files = files or {signature(root / path): path for path in suspect.layout.video_files(key)}
        name, _, first = own.partition("@")
        if name in files and first.isdecimal():
            found = ListedClip(files[name], int(first) / fps, (int(first) + entry.length) / fps)
            suspect.repoint(index, key, found, f"puts its footage in {clip.path}, but it is in {found}")
            has_moved = True
        elif now:
            suspect.lose("frames", f"has the footage of episode {owners[now]}", clip.path, index)
    return has_moved
