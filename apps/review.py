from contextlib import closing
from pathlib import Path

import click

from . import options


@click.command()
@options.folder
@click.option("--port", type=click.IntRange(0, 65535), default=8420, show_default=True, help="0 takes any free one.")
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on. Off loopback, such as 0.0.0.0, the link carries a token.",
)
def review(folder: Path, port: int, host: str) -> None:
    """Look through a dataset in the browser, and discard, restore and label its episodes."""
    from recorder.review.app import Review
    from recorder.review.library import Library
    from recorder.review.server import Server

    with closing(Review(Library(folder))) as page:
        server = Server(page.app, host, port)
        click.echo(f"Open {server.link}  (Ctrl-C stops)")
        server.run()
