"""To add a suite, write a module here with `run(options)`, which yields tables, and name it below."""

from dataclasses import dataclass
from pathlib import Path

SUITES = ("record", "matrix", "rigs", "scale", "edit", "check", "annotate", "sarm", "review", "live", "loader")


@dataclass(frozen=True)
class Options:
    scratch: Path  # an empty folder, deleted after the suite
    video: Path | None = None
    quick: bool = False
    long: bool = False
