"""The few comparisons with LeRobot that open the page. They are read from the table, so they cannot differ from it."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from benchmarks.rows import cells_of


class Case(NamedTuple):
    ours: str
    lerobot: str
    gain: float  # above 1 where we do better


class Headline(NamedTuple):
    name: str
    suite: str
    pattern: str  # picks the suite's rows
    place: int = 0  # of the comparison in each cell
    is_cost: bool = False  # the row's ratio is ours over LeRobot's

    def cases(self, lines: str) -> Iterator[Case]:
        for line in lines.splitlines():
            _, ours, beside, ratio, _ = (self._part(cell) for cell in cells_of(line))
            if re.search(self.pattern, line) and (times := re.match(r"([\d.]+)x", ratio)) and float(times[1]):
                lerobot = re.sub(r"^\D*", "", beside)
                yield Case(ours, lerobot, 1 / float(times[1]) if self.is_cost else float(times[1]))

    def _part(self, cell: str) -> str:
        return cell.split("; ")[: self.place + 1][-1]


HEADLINES = (
    Headline("Recording: CPU per image, LeRobot's default", "record", "CPU per image"),
    Headline("Recording: CPU per image, LeRobot's fastest", "matrix", r"CPU per image.*LeRobot's fastest"),
    Headline("Recording: memory", "record", ": memory"),
    Headline("Recording: size per image, clean camera", "record", "Normal.*size per image", 1, is_cost=True),
    Headline("Recording: size per image, noisy camera", "record", "Noisy.*size per image", 1, is_cost=True),
    Headline("Importing bags: time, LeRobot's fastest", "importing", "LeRobot's fastest"),
    Headline("Editing a dataset: time", "edit", "LeRobot"),
    Headline("Loader: samples per CPU second", "loader", "Samples per CPU second"),
)


def measured(suites: Mapping[str, str]) -> dict[str, list[Case]]:
    """`suites` has each suite's lines of the table."""
    found = {each.name: list(each.cases(suites.get(each.suite, ""))) for each in HEADLINES}
    return {name: cases for name, cases in found.items() if cases}


def verdict(gain: float) -> str:
    return f"{gain:.1f}x better" if gain >= 1 else f"{1 / gain:.2f}x worse"


def table(found: Mapping[str, list[Case]]) -> str:
    lines = ["| Measure | Ours | LeRobot | Median case | Worst case |", "| --- | --- | --- | --- | --- |"]
    for name, cases in found.items():
        ranked = sorted(cases, key=lambda case: case.gain)
        usual, worst = ranked[(len(ranked) - 1) // 2], verdict(ranked[0].gain) if ranked[1:] else ""
        lines.append(f"| {name} | {usual.ours} | {usual.lerobot} | {verdict(usual.gain)} | {worst} |")
    return "\n".join(lines)
