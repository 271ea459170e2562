"""The table: what it was measured on, its suites' headings, and its place in the docs."""

import os
import platform
import re
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks import chart, headlines
from benchmarks.rows import COLUMNS, FAILED, MISS, cells_of, line
from benchmarks.suites import SUITES

BEGIN, END = "<!-- make bench: begin -->\n", "<!-- make bench: end -->\n"
HEADLINES = "<!-- headlines: begin -->\n", "<!-- headlines: end -->\n"
MISSES = "<!-- misses: begin -->\n", "<!-- misses: end -->\n"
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
    table = _table(page)
    return [] if table.startswith(top(setting)) else _SUITE.findall(table)


def update(page: Path, setting: str, suite: str, lines: list[str]) -> None:
    """Replaces the suite's lines, and keeps those of other suites if they have the same setting.

    The headlines, their chart and the list of misses follow from the table.
    """
    table = _table(page)
    held = {match[1]: match[0] for match in _SUITE.finditer(table) if table.startswith(top(setting))}
    held[suite] = "\n".join(lines)
    held = {name: held[name] for name in SUITES if name in held}
    found, text = headlines.measured(held), page.read_text(encoding="utf-8")
    for (begin, end), content in (
        ((BEGIN, END), "\n".join([top(setting), *held.values()])),
        (HEADLINES, headlines.table(found)),
        (MISSES, _summary(held)),
    ):
        text = f"{text.split(begin)[0]}{begin}{content}\n{end}{text.split(end)[1]}"
    page.write_text(text, encoding="utf-8")
    gains = {name: [case.gain for case in cases] for name, cases in found.items()}
    page.with_suffix(".svg").write_text(chart.svg(gains), encoding="utf-8")


def _summary(suites: dict[str, str]) -> str:
    summary = f"Targets missed: {misses(suites.values())}."
    if absent := [name for name in SUITES if name not in suites]:
        summary += f" Not measured: {', '.join(absent)}."
    rows = [(name, each) for name, lines in suites.items() for each in lines.splitlines()]
    listed = [
        f"- `{name}`: {cells_of(row)[0]}{' (failed)' * (FAILED in row)}"
        for name, row in rows
        if MISS in row or FAILED in row
    ]
    return "\n".join([summary, "", *listed]).rstrip()


def _table(page: Path) -> str:
    return page.read_text(encoding="utf-8").split(BEGIN)[1].split(END)[0]
