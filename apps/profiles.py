import re

import click

from recorder.errors import InputError, suggest
from recorder.meta.profile.built_in import built_in_profiles

from .common import options
from .common.printing import say


@click.command()
@click.argument("name", required=False, shell_complete=options.profile_names)
def profiles(name: str | None) -> None:
    """List the built-in profiles, or print one.

    To start your own from one: recorder profiles NAME > rig.yaml
    """
    texts = {each: path.read_text(encoding="utf-8") for each, path in built_in_profiles().items()}
    if name is None:
        for each, text in texts.items():
            first_sentence = re.split(r"(?<=\.)\s", text.replace("\n# ", " ").removeprefix("# "), maxsplit=1)[0]
            say(f"{each:{max(map(len, texts))}}  {first_sentence}")
    elif name.lower() in texts:
        click.echo(texts[name.lower()], nl=False)
    else:
        raise InputError(f"There is no built-in profile {name!r}. {suggest(name, texts)}")
