import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

import click

from benchmarks.processes import BenchmarkError
from benchmarks.report import machine
from benchmarks.suites import SUITES, Options


@click.command()
@click.argument("suites", nargs=-1, type=click.Choice(SUITES))
@click.option(
    "--video", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="Footage.  [default: the simulator's]"
)
@click.option("--quick", is_flag=True, help="A short trial, whose figures are rough.")
@click.option("--long", is_flag=True, help="Record the 15-minute take in real time.")
def main(suites: tuple[str, ...], video: Path | None, quick: bool, long: bool) -> None:
    """Run the named suites, or all, and print Markdown. The exit status is 1 if a target is missed."""
    print(machine(), end="\n\n", flush=True)
    misses = 0
    for name in suites or SUITES:
        began = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="recorder-bench-") as scratch:
            try:
                for table in import_module(f"benchmarks.suites.{name}").run(Options(Path(scratch), video, quick, long)):
                    print(table.markdown(), end="\n\n", flush=True)
                    misses += table.misses
            except BenchmarkError as error:
                raise click.ClickException(str(error)) from None
        print(f"Suite `{name}` took {time.monotonic() - began:.0f} s.", end="\n\n", flush=True)
    print(f"Targets missed: {misses}.")
    sys.exit(bool(misses))


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
