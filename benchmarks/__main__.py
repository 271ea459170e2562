import os
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

import click

from benchmarks import footage, report
from benchmarks.processes import BenchmarkError
from benchmarks.rows import FAILED, failure
from benchmarks.suites import SUITES, Options
from tests.support.components import PROJECT

PAGE = PROJECT / "docs/performance.md"


def run_suite(name: str, video: Path | None, quick: bool, long: bool) -> list[str]:
    """Prints its lines of the table as they come. If it fails, the last line says so."""
    lines = [report.heading(name)]
    click.echo(lines[0])
    with tempfile.TemporaryDirectory(prefix="recorder-bench-", ignore_cleanup_errors=True) as scratch:
        os.environ["RECORDER_TOKEN_FILE"] = f"{scratch}/token"
        os.environ["RECORDER_CACHE"] = os.devnull  # so each check and each launch of the review page is a first one
        try:
            for row in import_module(f"benchmarks.suites.{name}").run(Options(Path(scratch), video, quick, long)):
                lines.append(str(row))
                click.echo(lines[-1])
        except Exception:
            lines.append(str(failure("The rest of this suite")))
            click.echo(lines[-1])
    return lines


@click.command()
@click.argument("suites", nargs=-1, type=click.Choice(SUITES))
@click.option(
    "--video", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="Footage.  [default: the simulator's]"
)
@click.option("--quick", is_flag=True, help="A short trial, whose figures are rough.")
@click.option("--long", is_flag=True, help="Larger inputs, and the 15-minute take in real time.")
@click.option("--update-docs", is_flag=True, help="Replace these suites' rows in docs/performance.md.")
def main(suites: tuple[str, ...], video: Path | None, quick: bool, long: bool, update_docs: bool) -> None:
    """Run the named suites, or all, and print a Markdown table. The exit status is 1 after a miss or a failure."""
    if quick and update_docs:
        raise click.UsageError("The figures of a --quick run are too rough for the docs. Leave out one of the flags.")
    try:
        footage.load(video, 2)
    except BenchmarkError as error:
        raise click.ClickException(str(error)) from None
    setting = report.setting(video)
    if update_docs and (lost := [name for name in report.foreign_suites(PAGE, setting) if name not in suites]):
        click.echo(f"Another machine or other footage gave these rows, so they will go: {', '.join(lost)}.\n", err=True)
    click.echo(report.top(setting))
    misses, failed, durations = 0, [], []
    for name in suites or SUITES:
        began = time.monotonic()
        lines = run_suite(name, video, quick, long)
        if update_docs:
            report.update(PAGE, setting, name, lines)
        misses += report.misses(lines)
        failed += [name] * any(FAILED in line for line in lines)
        durations.append(f"{name} {time.monotonic() - began:.0f} s")
    click.echo(f"\nTargets missed: {misses}. Took: {', '.join(durations)}.")
    if failed:
        click.echo(f"Failed, with the errors above: {', '.join(failed)}.")
    sys.exit(bool(misses or failed))


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
