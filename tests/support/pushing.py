"""Commands and checks for the tests of `push` and `pull`."""

from recorder.dataset.edit.editor import editing
from tests.support.hub import RefusalError

ID = "lab/blocks"
INFO = "meta/info.json"


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def published(hub, revision="v3.0"):
    files = hub.repos[ID].files(revision)
    return {name: content for name, content in files.items() if name not in ("README.md", ".gitattributes")}


def succeeds(hub, *arguments, **options):
    done = hub.run(*arguments, **options)
    assert done.ok, done.stderr
    return done.stderr


def fails(hub, *arguments, **options):
    done = hub.run(*arguments, **options)
    assert not done.ok
    *_, last = done.stderr.splitlines()
    assert last.startswith("Error: "), done.stderr
    return last


def discard(folder, number, **how):
    with editing(folder) as editor:
        editor.apply(discard={editor.dataset[number].id: "failure"}, **how)


def refuse(hub, action, after):
    seen = []

    def before(asked, **_):
        seen.append(asked)
        if asked == action and seen.count(action) > after:
            raise RefusalError(409, "Interrupted")

    hub.before = before
