"""Steps that the tests of exports share."""

from recorder import Dataset
from tests.support.editing import command
from tests.support.takes import (
    numbers_of,
)
from tests.support.writing import add, create


def exported(root, name, *options):
    command("export", root, "--output", folder := root.with_name(name), *options)
    return folder


def discard_while_recording(root, take):
    with create(root) as writer:
        add(writer, numbers_of(take))
        writer.save_episode_as_discarded()
    return Dataset(root).discarded[0].id
