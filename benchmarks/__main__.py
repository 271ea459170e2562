import os
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

import click

from benchmarks import report
from benchmarks.processes import BenchmarkError
from benchmarks.suites import SUITES, Options
from tests.support.components import PROJECT

PAGE = PROJECT / "docs/performance.md"


def run_suite(name: str, video: Path | None, quick: bool, long: bool) -> list[str]:
    """Prints its lines of the table as they come."""
    lines = [report.heading(name)]
    click.echo(lines[0])
    with tempfile.TemporaryDirectory(prefix="recorder-bench-") as scratch:
        os.environ["RECORDER_TOKEN_FILE"] = f"{scratch}/token"
        for row in import_module(f"benchmarks.suites.{name}").run(Options(Path(scratch), video, quick, long)):
            lines.append(str(row))
            click.echo(lines[-1])
    return lines


@click.command()
@click.argument("suites", nargs=-1, type=click.Choice(SUITES))
@click.option(
    "--video", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="Footage.  [default: the simulator's]"
)
@click.option("--quick", is_flag=True, help="A short trial, whose figures are rough.")
@click.option("--long", is_flag=True, help="Record the 15-minute take in real time.")
@click.option("--update-docs", is_flag=True, help="Replace these suites' rows in docs/performance.md.")
def main(suites: tuple[str, ...], video: Path | None, quick: bool, long: bool, update_docs: bool) -> None:
    """Run the named suites, or all, and print a Markdown table. The exit status is 1 if a target is missed."""
    if quick and update_docs:
        raise click.UsageError("The figures of a --quick run are too rough for the docs. Leave out one of the flags.")
    setting = report.setting(video)
    if update_docs and (lost := [name for name in report.foreign_suites(PAGE, setting) if name not in suites]):
        click.echo(f"Another machine or other footage gave these rows, so they will go: {', '.join(lost)}.\n", err=True)
    click.echo(report.top(setting))
    misses, durations = 0, []
    for name in suites or SUITES:
        began = time.monotonic()
        try:
            lines = run_suite(name, video, quick, long)
        except BenchmarkError as error:
            raise click.ClickException(str(error)) from None
        if update_docs:
            report.update(PAGE, setting, name, lines)
        misses += report.misses(lines)
        durations.append(f"{name} {time.monotonic() - began:.0f} s")
    click.echo(f"\nTargets missed: {misses}. Took: {', '.join(durations)}.")
    sys.exit(bool(misses))


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
