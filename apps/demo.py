import secrets
import shlex
import shutil
import sys
from pathlib import Path

import click

from .common import options
from .common.printing import say
from .common.values import PATH


@click.command()
@click.argument("folder", metavar="[DIR]", type=PATH, default="recordings/demo")
@click.option("--manual", is_flag=True, help="Press the keys yourself. --web implies this.")
@options.speak
@options.live_page
def demo(folder: Path, manual: bool, speak: bool, web: tuple[str, int] | None) -> None:
    """Record a few takes of a simulated arm into DIR (default: recordings/demo)."""
    signals = options.catch_stop_signals()
    from recorder.capture.takes.schedule import TaskSchedule
    from recorder.meta.profile.profile import load_profile
    from recorder.sim.simulator import Simulator
    from recorder.teleop.controls.demo_operator import DemoOperator
    from recorder.writers.workspace.workspace import Workspace

    from .common.console import reporting, run_session

    manual = manual or web is not None
    if manual and not web and not sys.stdin.isatty():
        raise click.UsageError("--manual takes its keys from a terminal. Run it in one.")
    workspace = Workspace(folder)
    arm = Simulator(load_profile("demo"), seed=secrets.randbits(32), free_ports=True, looping=manual)
    with arm, reporting(json=False, speak=speak and manual) as display:
        schedule = TaskSchedule({options.DEMO_TASK: None})
        if manual:
            status = run_session(workspace, arm.profile, schedule, display, signals, web=web)
        else:
            operator = DemoOperator(arm, display)
            status = run_session(workspace, arm.profile, schedule, operator, signals, [operator])
    command = "recorder" if shutil.which("recorder") == sys.argv[0] else shlex.quote(sys.argv[0])  # after `make demo`
    hints = {
        f"{command} demo --manual": "press the keys yourself",
        f"{command} record --help": "your own robot: see docs/how-to/rigs.md",
    }
    if (workspace.root / "meta").exists():
        discards = f", and its discarded takes in {folder / 'discarded'}" * (workspace.root / "discarded").exists()
        say(f"The dataset is in {folder}{discards}.")
        hints = {f"{command} info {shlex.quote(str(folder))} --episodes": "what it holds"} | hints
    say("Try next:", *(f"  {line}   # {why}" for line, why in hints.items()))
    sys.exit(status)
