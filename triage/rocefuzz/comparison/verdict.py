"""Sorts a program's differences into known and new ones."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Sequence

from rocefuzz.comparison import differences, known
from rocefuzz.comparison.differences import Difference
from rocefuzz.comparison.output import Output
from rocefuzz.export.source import Export
from rocefuzz.support import console

#: How often a program that shows a new difference is run on each side.
RUNS = 3


@dataclass(frozen=True)
class Verdict:
    ours: Output
    theirs: Output
    new: list[Difference]
    #: The names of the known differences that it shows.
    known: list[str]
    runs: int

    def summary(self) -> str:
        parts = [console.counted(len(self.new), "difference")] if self.new else ["the same"]
        if self.known:
            parts.append(f"{'and' if self.new else 'but for'} the known {', '.join(self.known)}")
        if self.runs > 1 and not self.new:
            parts.append(f"though only in one of {self.runs} runs")
        if self.ours.end == self.theirs.end == "early":
            parts.append(
                f"as far as step {self.ours.steps[-1]}, where both left the simulator's way"
            )
        return ", ".join(parts)

    def details(self) -> list[str]:
        lines = [x for d in self.new for x in differences.describe(d, self.ours, self.theirs)]
        mtu = self.theirs.device.get("mtu")
        if self.new and mtu and mtu != self.ours.device.get("mtu"):
            lines.append(f"note: the device's MTU is {mtu}, the engine's {self.ours.device['mtu']}")
        return lines


def judge(export: Export, ours: Sequence[Output], theirs: Sequence[Output]) -> Verdict:
    """Of the two runs that agree best: where a program races with its device, any result counts."""

    def pair(mine: Output, other: Output) -> Verdict:
        new, names = known.sort(differences.find(mine, other, export), mine, other, export)
        return Verdict(mine, other, new, names, max(len(ours), len(theirs)))

    verdicts = [pair(mine, other) for mine in ours for other in theirs]
    # A crash is no race to be forgiven.
    crashes = [v for v in verdicts if any(d.subject.kind == "end" for d in v.new)]
    return min(crashes or verdicts, key=lambda verdict: len(verdict.new))
