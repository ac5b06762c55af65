"""A measured figure beside its baseline and its goal."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Sequence

from rocefuzz.support import console
from rocefuzz.support.errors import FOUND, NOTHING_FOUND


@dataclass(frozen=True)
class Figure:
    name: str
    value: str
    baseline: str = ""
    goal: str = ""
    #: None where there is no goal.
    met: bool | None = None
    #: The measurements behind it.
    data: Any = None


def report(figures: Sequence[Figure]) -> int:
    """Prints the figures as a table, and returns the exit status: 1 if a goal is missed."""
    verdicts = {True: "met", False: "NOT MET", None: ""}
    rows = [(f.name, f.value, f.baseline, f.goal, verdicts[f.met]) for f in figures]
    print(console.table(("figure", "measured", "baseline", "goal", ""), rows, left=5))
    return FOUND if any(figure.met is False for figure in figures) else NOTHING_FOUND
