"""Opens a link in the user's graphical browser."""

from __future__ import annotations

import html
import os
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_TEXT_BROWSER = re.compile(r"(^|[/\s])(www-browser|e?links2?|lynx|w3m|browsh|carbonyl)(\s|$)")
_FILE_KEPT_S = 60


def has_desktop() -> bool:
    if os.environ.get("SSH_CONNECTION") or os.environ.get("SSH_TTY"):
        return False
    return sys.platform == "darwin" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


@contextmanager
def opened_in_browser(link: str) -> Iterator[None]:
    """Every user can read a browser's arguments, so it is given a private file that leads on to the link."""
    with ExitStack() as held:
        with suppress(OSError, RuntimeError):  # the link has been printed too
            # Ubuntu's browsers are snaps, which see neither /tmp nor hidden folders.
            parent = Path.home() if (Path.home() / "snap").is_dir() else None
            folder = tempfile.TemporaryDirectory(prefix="recorder-link-", dir=parent, ignore_cleanup_errors=True)
            page = Path(held.enter_context(folder)) / "open.html"
            page.touch(0o600)
            page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(link)}">')
            removal = threading.Timer(_FILE_KEPT_S, folder.cleanup)
            removal.start()
            held.callback(removal.cancel)
            threading.Thread(target=_launch(page).wait, daemon=True).start()
        yield


def _launch(page: Path) -> subprocess.Popen[bytes]:
    """In a session of its own, so that the browser can neither use our terminal nor be ended by its Ctrl-C."""
    preferred = [each for each in os.environ.get("BROWSER", "").split(os.pathsep) if not _TEXT_BROWSER.search(each)]
    return subprocess.Popen(
        [sys.executable, "-I", "-m", "webbrowser", "-t", page.as_uri()],
        env=os.environ | {"BROWSER": os.pathsep.join(preferred), "TERM": ""},  # with a TERM, it tries text browsers
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
