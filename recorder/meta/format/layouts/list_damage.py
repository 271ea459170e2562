"""What is wrong with a dataset's lists of episodes and tasks."""

from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

# What reading a damaged JSON or Parquet file can raise.
PARSE_ERRORS = (
    OSError,
    ValueError,
    KeyError,
    TypeError,
    AttributeError,
    OverflowError,
    RecursionError,
    pa.ArrowException,
)
UNKNOWN = 999_999  # stands for a number or a time that the list lacks


@dataclass
class ListDamage:
    """A `Layout` that is given one of these fills it in and reads on, where it would otherwise raise."""

    unreadable: set[Path] = field(default_factory=set)  # files that are missing, or damaged in whole or in part
    blank_lines: set[Path] = field(default_factory=set)
    mistyped: dict[str, tuple[Path, object]] = field(default_factory=dict)  # a file and a bad value, by column
    wrong_ends: dict[int, int] = field(default_factory=dict)  # `dataset_to_index`, by episode
    lacks_task_index: bool = False  # the task table has no pandas index
