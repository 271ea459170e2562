"""What the tests of rates, image sizes, cuts and splits share."""

from recorder import Dataset, export_dataset
from recorder.dataset.check.run import check
from recorder.dataset.edit.editor import editing

from .reading import read_episodes


def converted(root, name="out", **options):
    export_dataset(root, out := root.with_name(name), **options)
    return assert_sound(out / "train" if "split" in options else out)


def assert_sound(root):
    assert [finding for finding in check(root, deep=True).findings if finding.code != "take"] == []
    return root


def numbers(root):
    """The numbers of each episode's rows, by the independent reader. Each row must show its own picture."""
    found = []
    for episode in read_episodes(root):
        found.append([int(first) // 4 for first in episode["observation.state"][:, 0]])
        assert episode.shown().tolist() == found[-1]
    return found


def label(root, number, **labels):
    with editing(root) as editor:
        episode = editor.dataset[number]
        editor.amend({episode.id: {"labels": episode.labels.model_dump() | labels}})
    return Dataset(root)[number].id


def spans(*each):
    return [dict(zip(("start", "end", "name"), span, strict=False)) for span in each]


def edges(found):
    return [(span.start, span.end) for span in found]
