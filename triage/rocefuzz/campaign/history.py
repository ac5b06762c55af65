"""A campaign's coverage over time: history.jsonl, to which each run adds its samples."""

from __future__ import annotations

import contextlib
import json
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Iterable, Iterator, Sequence

from rocefuzz.campaign.fuzzed_target import FuzzedTarget
from rocefuzz.campaign.stats import ENDINGS
from rocefuzz.support.errors import UserError

VERSION = 1
_SHORTEST_GAP_SECONDS = 1
# The gaps grow with the run, so that a week takes only about a thousand samples of each target.
_GAP_SHARE = 0.01
_SUMMED = ("tried", *ENDINGS)


@dataclass(frozen=True)
class Sample:
    target: str
    #: Which run of the campaign took it, from 1.
    run: int
    #: The campaign's wall time, without the pauses between its runs.
    seconds: float
    unix_time: float
    edges: int
    all_edges: int
    #: The inputs that this run had tried by then.
    tried: int
    corpus: int
    #: How those runs had ended.
    normal: int = 0
    failed: int = 0
    refused: int = 0
    cut_short: int = 0


_TYPES = {"str": str, "int": int, "float": float}


def _parse(lines: Iterable[bytes]) -> Iterator[Sample]:
    for line in lines:
        # A kill or a full disk may have cut a line short.
        with contextlib.suppress(ValueError, KeyError, TypeError, OverflowError):
            fields = json.loads(line)
            if fields["version"] == VERSION:
                types = Sample.__annotations__
                known = types.keys() & fields.keys()
                yield Sample(**{name: _TYPES[types[name]](fields[name]) for name in known})


class History:
    """The samples so far. What is added to it counts as one more run."""

    def __init__(self, campaign: Path) -> None:
        self._path = campaign / "history.jsonl"
        content = self._path.read_bytes() if self._path.is_file() else b""
        self.samples = list(_parse(content.splitlines()))
        self._line_is_open = bool(content) and not content.endswith(b"\n")
        self._run = max((sample.run for sample in self.samples), default=0) + 1
        self._before = max((sample.seconds for sample in self.samples), default=0)
        self._began = time.monotonic()
        self._due: float = _SHORTEST_GAP_SECONDS
        #: Why the latest samples could not be written, if they could not.
        self.error: UserError | None = None

    def last_run_seconds(self) -> float:
        earlier = [sample.seconds for sample in self.samples if sample.run < self._run - 1]
        return self._before - max(earlier, default=0)

    def totals(self) -> list[dict[str, Any]]:
        """Each target's stats, over all runs of the campaign."""
        rows: dict[str, dict[str, Any]] = {}
        for end in {(sample.target, sample.run): sample for sample in self.samples}.values():
            row = rows.setdefault(end.target, {"name": end.target, "runs": 0})
            row["runs"] += end.tried
            row.update({name: row.get(name, 0) + getattr(end, name) for name in ENDINGS})
            if end.edges or "edges" not in row:
                row.update(edges=end.edges, all_edges=end.all_edges, corpus=end.corpus)
        return [rows[name] for name in sorted(rows)]

    def _append(self, samples: Sequence[Sample]) -> None:
        text = "".join(json.dumps({"version": VERSION, **asdict(one)}) + "\n" for one in samples)
        try:
            with open(self._path, "a") as file:
                file.write("\n" * self._line_is_open + text)
            self._line_is_open, self.error = False, None
        except OSError as error:  # That is told at the end, once the findings are safe.
            self._line_is_open = True
            self.error = UserError(f"cannot write {self._path}: {error.strerror}")

    def note(self, fuzzed_targets: Sequence[FuzzedTarget], last: bool = False) -> None:
        """Samples each target that has run, if that is due; and at `last`, all."""
        elapsed = time.monotonic() - self._began
        if elapsed < self._due and not last:
            return
        self._due = elapsed + max(_SHORTEST_GAP_SECONDS, elapsed * _GAP_SHARE)
        moment = self._run, round(self._before + elapsed, 2), round(time.time(), 2)
        samples = []
        for fuzzed in fuzzed_targets:
            now = fuzzed.stats
            if now.edges or last:
                progress = now.edges, now.all_edges, now.runs, fuzzed.size()
                samples.append(Sample(fuzzed.target.name, *moment, *progress, **now.endings()))
        self._append(samples)

    def absorb(self, others: Sequence[History]) -> None:
        """Adds campaigns that ran side by side, as one run. Doing so again adds nothing."""
        timeline = [(one, at) for at, other in enumerate(others) for one in other.samples]
        timeline.sort(key=lambda pair: pair[0].unix_time)
        if not timeline or timeline[-1][0].unix_time in {one.unix_time for one in self.samples}:
            return
        start = min(sample.unix_time - sample.seconds for sample, _ in timeline)
        latest: dict[str, dict[int, Sample]] = {}
        merged: dict[tuple[str, int], Sample] = {}
        for sample, at in timeline:
            peers = latest.setdefault(sample.target, {})
            peers[at] = sample
            elapsed = sample.unix_time - start
            merged[sample.target, int(elapsed)] = replace(
                sample,
                run=self._run,
                seconds=round(self._before + elapsed, 2),
                edges=max(peer.edges for peer in peers.values()),
                **{name: sum(getattr(peer, name) for peer in peers.values()) for name in _SUMMED},
            )
        self._append(list(merged.values()))
        if self.error:
            raise self.error
