import sys
from pathlib import Path

import click

from .common import options


@click.command()
@options.folder
@options.profile(help="Needed only for takes that were recorded with a hook.")
@options.json_output
def recover(folder: Path, profile: str | None, as_json: bool) -> None:
    """Save the takes in DIR that a crash interrupted. No robot is needed.

    `recorder record` does the same when it starts.
    """
    options.catch_stop_signals()
    from recorder.capture import supervisor
    from recorder.meta.format.info import read_info
    from recorder.meta.profile.profile import load_profile
    from recorder.writers.workspace.workspace import Workspace

    from .common.console import reporting

    with reporting(json=as_json, dashboard=False) as display:
        workspace = Workspace(folder)
        if not workspace.folder.is_dir():
            read_info(workspace.root)
        hook = load_profile(profile).hook if profile else None
        status = supervisor.recover(workspace, display.event, hook)
    sys.exit(status)
