import click

from .common.printing import say, tell


@click.command()
@click.option("--renew", is_flag=True, help="Make a new one. Every old link stops working, also to running pages.")
def token(renew: bool) -> None:
    """Print your token. A page's link is http://HOST:PORT/TOKEN/."""
    from recorder.web.user_token import stored_token

    say(stored_token(renew))
    if renew:
        tell("Old links no longer work. Put this token in your bookmarks.")
