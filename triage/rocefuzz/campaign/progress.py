"""A campaign's progress: a live table on a terminal, and a line now and then in a log."""

from __future__ import annotations

import contextlib
import datetime
import time
from typing import TYPE_CHECKING, Sequence

from rocefuzz.campaign.figures import ENDING_HEADS
from rocefuzz.campaign.lane import Lane
from rocefuzz.support import console

if TYPE_CHECKING:
    from rich.live import Live

_FIRST_LINE_SECONDS = 2
_LONGEST_GAP_SECONDS = 60


def lane_table(lanes: Sequence[Lane], mark_running: bool = False) -> str:
    """The live table leaves out how the runs ended, to fit on a terminal."""
    endings = () if mark_running else ENDING_HEADS
    heads = ("target", "runs", *endings, "runs/s", "edges covered", "corpus", "crashes", "buckets")
    rows = [
        (
            f"{lane.target}{' *' if mark_running and lane.running else '  ' * mark_running}",
            f"{lane.figures.runs:,}",
            *(f"{count:,}" for _, count in zip(endings, lane.figures.endings().values())),
            f"{lane.figures.rate:,}",
            f"{lane.figures.edges:,} of {lane.figures.all_edges:,}",
            f"{lane.size():,}",
            f"{lane.figures.crashes:,}",
            len(lane.buckets),
        )
        for lane in lanes
    ]
    return console.table(heads, rows)


def clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))


class Progress:
    """Draws on standard error, from the main thread."""

    def __init__(self, lanes: Sequence[Lane], limit: float | None) -> None:
        self._lanes, self._limit = lanes, limit
        self._began = time.monotonic()
        self._next_line: float = _FIRST_LINE_SECONDS
        self._runs_logged = {lane: 0 for lane in lanes}
        self._live: Live | None = None

    def __enter__(self) -> Progress:
        if console.is_terminal():
            from rich.console import Console
            from rich.live import Live

            self._live = Live(console=Console(stderr=True), transient=True, auto_refresh=False)
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            with contextlib.suppress(OSError):  # The terminal may have hung up.
                self._live.stop()

    def say(self, line: str) -> None:
        if self._live:
            self._live.console.out(console.safe(line), highlight=False)
        else:
            console.note(f"[{clock(time.monotonic() - self._began)}] {line}")

    def draw(self) -> None:
        elapsed = time.monotonic() - self._began
        if self._live:
            from rich.text import Text

            limit = f" of {clock(self._limit)}" if self._limit else ""
            foot = f"{clock(elapsed)}{limit}; * is running; Ctrl-C ends with a summary"
            text = Text(lane_table(self._lanes, True) + foot, no_wrap=True, overflow="crop")
            text.stylize("bold", 0, text.plain.index("\n"))
            self._live.update(text, refresh=True)
        elif elapsed >= self._next_line:
            gap = min(max(console.LOG_INTERVAL_SECONDS, elapsed / 10), _LONGEST_GAP_SECONDS)
            self._next_line = elapsed + gap
            for lane in self._lanes:
                self._log(lane)

    def _log(self, lane: Lane) -> None:
        figures = lane.figures
        if figures.runs and (lane.running or figures.runs != self._runs_logged[lane]):
            self._runs_logged[lane] = figures.runs
            self.say(
                f"{lane.target}: {figures.runs:,} runs, {figures.rate:,} runs/s, coverage "
                f"{figures.edges:,} edges, corpus {lane.size():,}, "
                f"{console.counted(len(lane.buckets), 'bucket')}"
            )
