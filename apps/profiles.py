import re
from pathlib import Path

import click

from recorder.errors import InputError, suggest
from recorder.meta.profile.built_in import built_in_profiles

from .common import options
from .common.printing import say, tell
from .common.values import user_path


@click.command()
@click.argument("name", metavar="[NAME_OR_DIR]", required=False, shell_complete=options.profile_names)
@click.option("--episode", metavar="EPISODE", help="For a dataset: this take's profile.  [default: the latest take's]")
def profiles(name: str | None, episode: str | None) -> None:
    """List the built-in profiles, or print one, or the one that a dataset was recorded with.

    To start your own from one: recorder profiles NAME > rig.yaml
    """
    texts = {each: path.read_text(encoding="utf-8") for each, path in built_in_profiles().items()}
    if name is None:
        for each, text in texts.items():
            first_sentence = re.split(r"(?<=\.)\s", text.replace("\n# ", " ").removeprefix("# "), maxsplit=1)[0]
            say(f"{each:{max(map(len, texts))}}  {first_sentence}")
    elif episode or (name.lower() not in texts and Path(user_path(name)).is_dir()):
        from recorder.builder.rebuild.stored_profile import stored_profile
        from recorder.dataset.read.dataset import Dataset

        dataset = Dataset(name)
        click.echo(stored_profile(dataset, dataset.find(episode) if episode else None, tell), nl=False)
    elif name.lower() in texts:
        click.echo(texts[name.lower()], nl=False)
    else:
        raise InputError(f"There is no built-in profile or dataset {name!r}. {suggest(name, texts)}")
