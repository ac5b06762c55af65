"""How a target's runs have ended, and whether they are enough for a verdict."""

from __future__ import annotations

import array
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Sequence

from rocefuzz.running.replay import NEARLY_ALL

#: The ways in which a run ends, in the order of the counters in a target's ROCEFUZZ_COUNTS.
ENDINGS = ("normal", "failed", "refused", "cut_short")
ENDING_HEADS = ("normal", "failed", "refused", "cut short")
_COUNTER = "Q"


@dataclass
class Stats:
    """One target's part in one run of a campaign."""

    runs: int = 0
    #: The process time that those runs took.
    seconds: float = 0
    edges: int = 0
    all_edges: int = 0
    crashes: int = 0
    #: The runs in which a side of a workload ended with a status other than 0, and no finding.
    side_failures: int = 0
    refused: int = 0
    cut_short: int = 0
    #: Each begins with a run of the empty input.
    processes: int = 0
    #: The processes that got through their starting inputs.
    loads: int = 0
    #: The processes that were ended in the middle of a long run, which may have been a hang.
    interrupted_runs: int = 0

    @property
    def rate(self) -> int:
        return round(self.runs / self.seconds) if self.seconds else 0

    @property
    def failed(self) -> int:
        return self.crashes + self.side_failures

    @property
    def normal(self) -> int:
        return max(0, self.runs - self.failed - self.refused - self.cut_short)

    def endings(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in ENDINGS}

    def shortfall(self) -> str:
        """Why these runs cannot vouch for the target, or else nothing."""
        runs, lost = self.runs - self.processes, self.crashes + self.refused + self.cut_short
        if runs <= 0 and not lost:
            return "made no runs; give it more --time"
        if lost >= NEARLY_ALL * runs:
            return (
                f"tested next to nothing: of {self.runs:,} runs, {self.refused:,} were refused, "
                f"{self.cut_short:,} were cut short and {self.crashes:,} crashed; "
                "`rocefuzz repro` on its corpus gives the causes"
            )
        if not self.loads:
            return "did not get through its corpus; give it more --time, or minimize the corpus"
        if self.interrupted_runs:
            return "was stopped in the middle of a long run, which may be a hang"
        return ""

    @staticmethod
    def total(parts: Sequence[Stats]) -> Stats:
        """The stats of campaigns that share a corpus."""
        values = {one.name: [getattr(part, one.name) for part in parts] for one in fields(Stats)}
        sums = {name: sum(numbers) for name, numbers in values.items()}
        most = {name: max(values[name], default=0) for name in ("edges", "all_edges")}
        return Stats(**{**sums, **most})


def create_counts(path: Path) -> None:
    """The target maps the file, so its blocks must be there before the disk fills."""
    path.write_bytes(array.array(_COUNTER, [0] * len(ENDINGS)).tobytes())


def read_counts(path: Path) -> Sequence[int]:
    """What a process has counted so far, by ENDINGS. Another fuzzer's target counts nothing."""
    return array.array(_COUNTER, path.read_bytes())
