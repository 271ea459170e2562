"""The one shape of row that every suite yields, and the targets that a row is held to."""

import operator
import traceback
from collections.abc import Callable
from typing import Literal, NamedTuple

COLUMNS = ("Measure", "Ours", "Beside", "Ratio", "Target")
MISS, FAILED = "**MISS**", "**FAILED**"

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


def failure(measure: str) -> Row:
    """Call it while an exception is handled, which it prints."""
    traceback.print_exc()
    return Row(measure, FAILED)


def attempt(measure: str, make: Callable[..., Row], *arguments: object) -> Row:
    """So that a case that fails does not cost a suite its other rows."""
    try:
        return make(*arguments)
    except Exception:
        return failure(measure)


def cells_of(text: str) -> list[str]:
    return [cell.strip() for cell in text.split("|")[1:-1]]


def line(*cells: str) -> str:
    return f"| {' | '.join(cells + ('',) * (len(COLUMNS) - len(cells)))} |"
