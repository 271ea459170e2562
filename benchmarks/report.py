"""The table: what it was measured on, its suites' headings, and its place in the docs."""

import os
import platform
import re
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.rows import COLUMNS, MISS, line
from benchmarks.suites import SUITES

BEGIN, END = "<!-- make bench: begin -->\n", "<!-- make bench: end -->\n"
_SUITE = re.compile(r"^\| \*\*(\w+)\*\* .*(?:\n\| (?!\*\*).*)*", re.MULTILINE)  # a heading and the rows under it


def setting(video: Path | None) -> str:
    """Rows share a table only if they share this line."""
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    footage = f"`{video.name}`" if video else "the simulator's"
    return (
        f"Machine: {model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB; {platform.system()}. Footage: {footage}."
    )


def top(setting: str) -> str:
    return "\n".join([setting, "", line(*COLUMNS), line(*["---"] * len(COLUMNS))])


def heading(suite: str) -> str:
    versions = f"Python {platform.python_version()}, av {version('av')}"
    return line(f"**{suite}** ({versions}; machine {psutil.cpu_percent(0.5):.0f}% busy before)")


def misses(lines: Iterable[str]) -> int:
    return sum(each.count(MISS) for each in lines)


def foreign_suites(page: Path, setting: str) -> list[str]:
    """Those in the page that `update` would drop."""
    table = _split(page)[1]
    return [] if table.startswith(top(setting)) else _SUITE.findall(table)


def update(page: Path, setting: str, suite: str, lines: list[str]) -> None:
    """Replaces the suite's lines, and keeps those of other suites if they have the same setting."""
    before, table, after = _split(page)
    held = {match[1]: match[0] for match in _SUITE.finditer(table) if table.startswith(top(setting))}
    held[suite] = "\n".join(lines)
    parts = [held[name] for name in SUITES if name in held]
    summary = f"Targets missed: {misses(parts)}."
    if absent := [name for name in SUITES if name not in held]:
        summary += f" Not measured: {', '.join(absent)}."
    page.write_text("\n".join([before + BEGIN + top(setting), *parts, "", summary, END + after]), encoding="utf-8")


def _split(page: Path) -> tuple[str, str, str]:
    before, rest = page.read_text(encoding="utf-8").split(BEGIN)
    table, after = rest.split(END)
    return before, table, after
