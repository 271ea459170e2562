import sys
from pathlib import Path

import click

from . import options


@click.command()
@options.folder
@options.json_output
def recover(folder: Path, as_json: bool) -> None:
    """Finish the takes that a crash left in DIR, without a robot.

    `recorder record` does the same when it starts.
    """
    from recorder.meta.info import read_info
    from recorder.session import supervisor
    from recorder.teleop.console import reporting
    from recorder.writers.workspace import Workspace

    with reporting(json=as_json, dashboard=False) as display:
        workspace = Workspace(folder)
        if not workspace.folder.is_dir():
            read_info(workspace.root)
        status = supervisor.recover(workspace, display.event)
    sys.exit(status)
