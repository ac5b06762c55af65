"""A campaign's progress: a live table on a terminal, and a line now and then in a log."""

from __future__ import annotations

import contextlib
import datetime
import time
from typing import TYPE_CHECKING, Sequence

from rocefuzz.campaign.fuzzed_target import FuzzedTarget
from rocefuzz.campaign.stats import ENDING_HEADS
from rocefuzz.support import console

if TYPE_CHECKING:
    from rich.live import Live

_FIRST_LINE_SECONDS = 2
_LONGEST_GAP_SECONDS = 60


def stats_table(fuzzed_targets: Sequence[FuzzedTarget], mark_running: bool = False) -> str:
    """The live table leaves out how the runs ended, to fit on a terminal."""
    endings = () if mark_running else ENDING_HEADS
    heads = ("target", "runs", *endings, "runs/s", "edges covered", "corpus", "crashes", "buckets")
    rows = [
        (
            f"{fuzzed.target}{' *' if mark_running and fuzzed.running else '  ' * mark_running}",
            f"{fuzzed.stats.runs:,}",
            *(f"{count:,}" for _, count in zip(endings, fuzzed.stats.endings().values())),
            f"{fuzzed.stats.rate:,}",
            f"{fuzzed.stats.edges:,} of {fuzzed.stats.all_edges:,}".removesuffix(" of 0"),
            f"{fuzzed.size():,}",
            f"{fuzzed.stats.crashes:,}",
            len(fuzzed.buckets),
        )
        for fuzzed in fuzzed_targets
    ]
    return console.table(heads, rows)


def clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))


class Progress:
    """Draws on standard error, from the main thread."""

    def __init__(self, fuzzed_targets: Sequence[FuzzedTarget], limit: float | None) -> None:
        self._fuzzed_targets, self._limit = fuzzed_targets, limit
        self._began = time.monotonic()
        self._next_line: float = _FIRST_LINE_SECONDS
        self._runs_logged = {fuzzed: 0 for fuzzed in fuzzed_targets}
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
            text = Text(
                stats_table(self._fuzzed_targets, True) + foot, no_wrap=True, overflow="crop"
            )
            text.stylize("bold", 0, text.plain.index("\n"))
            self._live.update(text, refresh=True)
        elif elapsed >= self._next_line:
            gap = min(max(console.LOG_INTERVAL_SECONDS, elapsed / 10), _LONGEST_GAP_SECONDS)
            self._next_line = elapsed + gap
            for fuzzed in self._fuzzed_targets:
                self._log(fuzzed)

    def _log(self, fuzzed: FuzzedTarget) -> None:
        stats = fuzzed.stats
        if stats.runs and (fuzzed.running or stats.runs != self._runs_logged[fuzzed]):
            self._runs_logged[fuzzed] = stats.runs
            self.say(
                f"{fuzzed.target}: {stats.runs:,} runs, {stats.rate:,} runs/s, coverage "
                f"{stats.edges:,} edges, corpus {fuzzed.size():,}, "
                f"{console.counted(len(fuzzed.buckets), 'bucket')}"
            )
