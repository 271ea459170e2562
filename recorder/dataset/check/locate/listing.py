"""An episode's clips, as the episode list gives them."""

from recorder.meta.format.layout import Clip, Entry

ListedClip = Clip


def clip_of(entry: Entry, key: str) -> Clip:
    return entry.videos[key]
