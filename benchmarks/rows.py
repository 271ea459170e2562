"""The one shape of row that every suite yields, and the targets that a row is held to."""

import operator
from typing import Literal, NamedTuple

COLUMNS = ("Measure", "Ours", "Beside", "Ratio", "Target")
MISS = "**MISS**"

Relation = Literal["≥", "≤", "<"]
_RELATIONS = {"≥": operator.ge, "≤": operator.le, "<": operator.lt}


class Check(NamedTuple):
    target: str
    met: bool = True
    ratio: str = ""

    def without_target(self) -> "Check":
        return Check("none", ratio=self.ratio)


def limit(value: float, relation: Relation, target: float, form: str = "{:g}") -> Check:
    return Check(f"{relation} {form.format(target)}", _RELATIONS[relation](value, target))


def ratio(value: float, relation: Relation, target: float, sense: str = "") -> Check:
    """`sense` follows the ratio, as in "3.00x less"."""
    return limit(value, relation, target, "{:g}x")._replace(ratio=f"{value:.2f}x {sense}".strip())


class Row:
    """Several checks stand in the same order in each cell."""

    def __init__(self, measure: str, ours: str, *checks: Check, beside: str = "") -> None:
        self.measure, self.ours, self.beside, self.checks = measure, ours, beside, checks

    def __str__(self) -> str:
        ratios = "; ".join(check.ratio for check in self.checks if check.ratio)
        targets = "; ".join(check.target if check.met else f"{check.target} {MISS}" for check in self.checks)
        return line(self.measure, self.ours, self.beside, ratios, targets)


def line(*cells: str) -> str:
    return f"| {' | '.join(cells + ('',) * (len(COLUMNS) - len(cells)))} |"
