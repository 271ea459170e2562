import sys
from contextlib import closing, nullcontext
from pathlib import Path

import click

from .common import options
from .common.printing import say, tell
from .common.values import LISTENING_PORT


@click.command(context_settings={"show_default": True})
@options.folder
@click.option(
    "--host",
    "--web-host",
    default="127.0.0.1",
    metavar="ADDRESS",
    help="The address to listen on. Use 0.0.0.0 to reach it from a phone.",
)
@click.option(
    "--port",
    "--web-port",
    type=LISTENING_PORT,
    default=8420,
    metavar="PORT",
    help="The page's port. 0 picks a free one.",
)
@click.option(
    "--browser/--no-browser", default=True, envvar="RECORDER_BROWSER", help="Open the page, if this is a desktop."
)
def review(folder: Path, port: int, host: str, browser: bool) -> None:
    """Look through a dataset in the browser, and discard, restore and label its episodes."""
    from recorder.web.browser import has_desktop, opened_in_browser
    from recorder.web.review.app import Review
    from recorder.web.review.dataset_cache import DatasetCache
    from recorder.web.server import Server

    with closing(Review(DatasetCache(folder))) as page:
        server = Server(page.app, host, port)
        say(f"Open {server.link}  (Ctrl-C stops)")
        if server.token.warning:
            tell(server.token.warning)
        if at_terminal := sys.stdout.isatty():
            _print_qr_code(server.link)
        with opened_in_browser(server.link) if browser and at_terminal and has_desktop() else nullcontext():
            server.run()


def _print_qr_code(link: str) -> None:
    from rich.console import Console

    from recorder.teleop.qr_code import QR_STYLE, qr_lines

    console = Console()
    for line in qr_lines(link, console.encoding):
        console.print(line, style=QR_STYLE, soft_wrap=True)
