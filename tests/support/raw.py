"""Raw files for datasets that the Python writer made. Each holds its episode's first id, so that it tells its take."""

import io

from mcap.writer import Writer

from recorder import Dataset
from recorder.dataset.edit.editor import editing
from recorder.meta.ledger.records import RawLink

SECRET = b"only in the raw file"


def raw_bytes(name):
    writer = Writer(file := io.BytesIO())
    writer.start()
    writer.add_metadata("take", {"id": name, "note": SECRET.decode()})
    writer.add_message(writer.register_channel("arm", "", 0), 0, name.encode() * 20, 0)
    writer.finish()
    return file.getvalue()


def plant_raw(root):
    """Gives every episode a raw file, as the builder does. Returns the ids."""
    with editing(root) as editor:
        editor.amend({episode.id: {} for episode in editor.dataset.everything})  # stores another tool's contents
        episodes = editor.dataset.everything
        editor.amend({episode.id: {"raw": RawLink(rows=episode.record.content.rows)} for episode in episodes})
    for episode in episodes:
        (path := episode.dataset.root / episode.record.raw_file).parent.mkdir(exist_ok=True)
        path.write_bytes(raw_bytes(episode.id))
    return [episode.id for episode in episodes]


def with_own_raw(root):
    """The ids of the episodes that have raw messages, which must be their own."""
    episodes = [episode for episode in Dataset(root).everything if episode.raw]
    assert all(episode.raw.read_bytes() == raw_bytes(episode.id) for episode in episodes)
    return [episode.id for episode in episodes]


def files_with_raw(root):
    files = (path for path in root.rglob("*") if path.is_file() and SECRET in path.read_bytes())
    return sorted(path.relative_to(root).as_posix() for path in files)
