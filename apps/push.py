import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from recorder.errors import InputError
from recorder.extras import require_extra
from recorder.text import counted

from .common import options
from .common.printing import progress, say, tell

if TYPE_CHECKING:
    from recorder.dataset.hub import Push

_MOST_LISTED = 40


def require_hub() -> None:
    require_extra("hub", "huggingface_hub")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")  # the Hub library would add a bar per file


def push_dataset(
    folder: Path, repo_id: str, *, public: bool, yes: bool, replace: bool = False, raw: bool = False
) -> None:
    """Shows what would be published, asks for confirmation, and pushes."""
    require_hub()
    from recorder.dataset import hub

    def confirm(plan: "Push") -> None:
        _show(plan)
        if yes:
            return
        if sys.stdin.isatty():
            click.confirm("Publish it for everyone to see?" if public else "Push it?", abort=True, err=True)
        elif public:
            raise InputError("There is no terminal to ask on. Add --yes to publish this.")

    with progress("Sending files") as report:
        done = hub.push(
            folder, repo_id, public=public, replace=replace, raw=raw, confirm=confirm, tell=tell, progress=report
        )
    who = "public" if public else "private"
    say(f"Pushed {counted(done.episodes, 'episode')} to {done.url} ({who}, tag {done.tag}).")


def _show(plan: "Push") -> None:
    for title, found, most in (
        ("Operator names", plan.mentions.operators, None),
        ("Local paths", plan.mentions.paths, _MOST_LISTED),
        ("Notes", plan.mentions.notes, _MOST_LISTED),
    ):
        tell(f"{title} in the metadata:{'' if found else ' none'}")
        for text in sorted(found)[:most]:
            tell(f"  {text}  ({', '.join(sorted(found[text]))})")
        if most and len(found) > most:
            tell(f"  and {len(found) - most} more")
    if plan.flagged:
        tell(f"Leaving out {counted(plan.flagged, 'flagged episode')}, so later ones have lower numbers on the Hub.")
    if plan.replaces_card:
        tell("The dataset's README.md replaces the card that is on the Hub.")
    if plan.opens_history:
        tell("The repository is private. It becomes public, and so does its whole history.")
    sizes = f"{counted(len(plan.send), 'file')} ({sum(plan.send.values()) / 1e6:.1f} MB)"
    tell(f"To {plan.url} ({'PUBLIC' if plan.public else 'private'}): {sizes} to send, {len(plan.remove)} to remove.")


@click.command()
@options.folder
@click.argument("repo_id")
@click.option("--public", is_flag=True, help="Make the dataset public.  [default: private]")
@click.option("--replace", is_flag=True, help="Push even if it removes others' episodes or newer labels.")
@click.option("--raw", is_flag=True, help="Also upload raw/, which may hold more than was chosen for the dataset.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask for confirmation.")
def push(folder: Path, repo_id: str, public: bool, replace: bool, raw: bool, yes: bool) -> None:
    """Upload a dataset's kept episodes to the Hugging Face Hub.

    REPO_ID is OWNER/NAME. After an interruption or an edit, run the command again: it sends only what is missing.
    """
    push_dataset(folder, repo_id, public=public, yes=yes, replace=replace, raw=raw)
