"""Takes of equal length that can be told apart by their pictures, their rows and what is said of them."""

from recorder import Dataset
from recorder.dataset.edit.editor import editing
from recorder.meta.ledger.pending import Amendment

from .pictures import number_on
from .writing import CAMERA, add, create

ROWS = 12


def numbers_of(take):
    return range(16 * take, 16 * take + ROWS)


def take_of(episode):
    return number_on(episode.frame(CAMERA, 0)) // 16


def record(root, takes, version=None):
    """Each has its own operator and note."""
    for take in takes:
        with create(root, format=version, collection_info={"operator": f"op {take}"}) as writer:
            add(writer, numbers_of(take))
            saved = writer.save_episode()
        label(root, saved.result().take, note=f"note {take}")
    return root


def label(root, name, **labels):
    with editing(root) as editor:
        episode = editor.dataset.find(str(name))
        editor.amend({episode.id: {"labels": episode.labels.model_dump() | labels}})


def said(root):
    """By take, in both folders: its id, operator and note."""
    everything = Dataset(root).everything
    found = {take_of(e): (e.id, e.collection.operator, e.labels.note) for e in everything}
    assert len(found) == len({episode.id for episode in everything}) == len(everything)
    return found


def takes_in(root):
    return [take_of(episode) for episode in Dataset(root)]


def wait_in_the_review_page(root, name, reason):
    with editing(root) as editor:
        editor.set_pending({name: reason})


def wait_as_an_undo(root, name, reason):
    (root / ".recorder/journal").mkdir(parents=True, exist_ok=True)
    undo = Amendment(take=name, reason=reason, success=None, in_place=False)
    (root / f".recorder/journal/00000007-{name}.json").write_text(undo.model_dump_json())
