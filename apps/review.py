from contextlib import closing
from pathlib import Path

import click

from .common import options
from .common.printing import say
from .common.values import LISTENING_PORT


@click.command(context_settings={"show_default": True})
@options.folder
@click.option(
    "--host",
    "--web-host",
    default="127.0.0.1",
    metavar="ADDRESS",
    help="The address to listen on. If other machines can reach it, as with 0.0.0.0, the link has a token.",
)
@click.option("--port", "--web-port", type=LISTENING_PORT, default=8420, metavar="PORT", help="0 picks a free port.")
def review(folder: Path, port: int, host: str) -> None:
    """Look through a dataset in the browser, and discard, restore and label its episodes."""
    from recorder.web.review.app import Review
    from recorder.web.review.dataset_cache import DatasetCache
    from recorder.web.server import Server

    with closing(Review(DatasetCache(folder))) as page:
        server = Server(page.app, host, port)
        say(f"Open {server.link}  (Ctrl-C stops)")
        server.run()
