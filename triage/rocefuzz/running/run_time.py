"""How long a process has really run, which tells a hang from a pause or a busy machine.

Run time is CPU time, and the time that the process sleeps or blocks by its own doing. It stands
still while the process is stopped, frozen or waiting for a core.
"""

from __future__ import annotations

import collections
import contextlib
import math
import os
import re
import time
from pathlib import Path

_GAP_SECONDS = 0.04
# After a longer gap we have been paused ourselves, and do not know why the process slept.
_LONGEST_GAP_SECONDS = 0.2
_KEPT_LOOKS = 200_000
_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")
# Of /proc/PID/stat, counted from the state.
_CPU_FIELDS = slice(11, 15)
_RUNNABLE_OR_STOPPED = ("R", "T", "t")

_TIMEOUT = re.compile(r"ERROR: libFuzzer: timeout after (\d+) seconds")
# Looking now and then misses a little of a process that sleeps in many short spells.
_ENOUGH_OF_THE_LIMIT = 0.75
_LARGEST_RISE = 4


def _fields(folder: Path) -> list[str]:
    return (folder / "stat").read_text(errors="replace").rpartition(")")[2].split()


class RunTime:
    """The run time of a process and its children. Its owner calls `look` many times a second."""

    def __init__(self, pid: int) -> None:
        self._folder = Path("/proc", str(pid))
        self.total = 0.0
        self._cpu = 0.0
        self._looks = collections.deque([(time.monotonic(), 0.0, 0.0)], _KEPT_LOOKS)

    def _children(self) -> list[Path]:
        """A target of whole programs sleeps while one of these runs."""
        lists = self._folder.glob(f"task/{self._folder.name}/children")
        return [Path("/proc", pid) for path in lists for pid in path.read_text().split()]

    def look(self, now: bool = False) -> None:
        moment = time.monotonic()
        gap = moment - self._looks[-1][0]
        if gap < _GAP_SECONDS and not now:
            return
        cpu, asleep = self._cpu, False
        with contextlib.suppress(OSError):  # A thread or a process has just ended.
            folders = [self._folder, *self._children()]
            ticks = sum(int(count) for one in folders for count in _fields(one)[_CPU_FIELDS])
            cpu = max(cpu, ticks / _TICKS_A_SECOND)
            threads = (thread for one in folders for thread in (one / "task").iterdir())
            asleep = not any(_fields(thread)[0] in _RUNNABLE_OR_STOPPED for thread in threads)
        self.total += max(cpu - self._cpu, min(gap, _LONGEST_GAP_SECONDS) * asleep)
        self._cpu = cpu
        self._looks.append((moment, self.total, cpu))

    def _of_the_last(self, seconds: float) -> tuple[float, float]:
        """The run time and the CPU time within so much wall time."""
        start = self._looks[-1][0] - seconds - _GAP_SECONDS
        _, total, cpu = next(look for look in self._looks if look[0] >= start)
        return self.total - total, self._cpu - cpu

    def before_timeout(self, log: str) -> float | None:
        """The run time of the input that has ended the process with a timeout, if one has."""
        found = _TIMEOUT.search(log)
        return self._of_the_last(int(found[1]))[0] if found else None

    def fairer_limit(self, log: str, limit: int, wanted: int, trust_sleep: bool) -> int | None:
        """None, unless the process has ended in a timeout that needs another try.

        libFuzzer's `limit` is in wall time, and we want the input to get `wanted` seconds of run
        time. If it had less, this is the limit under which it should get them.
        """
        if not (found := _TIMEOUT.search(log)):
            return None
        wall = int(found[1])
        ran, computed = self._of_the_last(wall)
        if ran < _ENOUGH_OF_THE_LIMIT * wanted:
            return min(math.ceil(wanted * wall / (ran or math.ulp(1))), _LARGEST_RISE * limit)
        # A process that is frozen by itself looks asleep.
        return None if trust_sleep or computed >= _ENOUGH_OF_THE_LIMIT * wanted else limit
