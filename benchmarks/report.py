"""Markdown tables whose cells may be held against a target."""

import os
import platform
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Check:
    text: str
    met: bool

    def __str__(self) -> str:
        return self.text if self.met else f"**{self.text} MISS**"


def at_least(value: float, target: float, form: str = "{:.2f}x") -> Check:
    return Check(form.format(value), value >= target)


def at_most(value: float, target: float, form: str = "{:.2f}x") -> Check:
    return Check(form.format(value), value <= target)


@dataclass
class Table:
    caption: str
    columns: Sequence[str]
    rows: list[Sequence[object]] = field(default_factory=list)

    def add(self, *cells: object) -> None:
        self.rows.append(cells)

    @property
    def misses(self) -> int:
        return sum(isinstance(cell, Check) and not cell.met for row in self.rows for cell in row)

    def markdown(self) -> str:
        rows = [self.columns, ["---"] * len(self.columns), *self.rows]
        return "\n".join([self.caption, "", *(f"| {' | '.join(map(str, row))} |" for row in rows)])


def machine() -> str:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return (
        f"Machine: {model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, load {os.getloadavg()[0]:.1f} at the start; "
        f"{platform.system()}, Python {platform.python_version()}, av {version('av')}."
    )
