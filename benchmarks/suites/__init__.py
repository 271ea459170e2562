"""To add a suite, write a module here with `run(options)`, which yields rows, and name it below."""

from dataclasses import dataclass
from pathlib import Path

SUITES = (
    "record",
    "matrix",
    "scale",
    "live",
    "ros",
    "edit",
    "frames",
    "gather",
    "rebuild",
    "importing",
    "signals",
    "check",
    "review",
    "annotate",
    "sarm",
    "loader",
    "large",
    "growth",
)
MOST_GROWTH = 13  # for ten times the input, with 30% allowed for noise


@dataclass(frozen=True)
class Options:
    scratch: Path  # an empty folder, deleted after the suite
    video: Path | None = None
    quick: bool = False
    long: bool = False

    @property
    def take_s(self) -> int:
        """The short end of a usual take, where a take's fixed costs weigh most."""
        return 1 if self.quick else 10
