"""Figures beside their targets, as Markdown."""

import operator
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from benchmarks.timing import Ratio, number

Bound = Literal["at least", "at most", "under"]
_MEETS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}


class Figure(NamedTuple):
    measure: str
    value: Ratio | float
    bound: Bound
    target: float
    unit: str = ""

    def row(self) -> tuple[str, ...]:
        if isinstance(self.value, Ratio):
            value, shown = self.value.median, str(self.value)
        else:
            value = self.value
            shown = f"{value:,}" if isinstance(value, int) else number(value)
        met = "met" if _MEETS[self.bound](value, self.target) else "**missed**"
        return self.measure, shown + self.unit, f"{self.bound} {self.target:,g}{self.unit}", met


class Section(NamedTuple):
    """What a part found: figures that have a target, a table of details, and perhaps a chart."""

    figures: Sequence[Figure]
    details: str = ""
    chart: str = ""

    def markdown(self) -> str:
        rows = [figure.row() for figure in self.figures]
        targets = table(("measure", "result", "target", "verdict"), rows) if rows else ""
        return "\n\n".join(filter(None, [targets, self.details]))


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])
