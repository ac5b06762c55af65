"""Merging corpora: measure every input, keep a cover of their features, and shrink what is kept."""

from __future__ import annotations

import functools
import gzip
import json
import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping, Sequence

from rocefuzz.corpus import features
from rocefuzz.corpus.delta_debugging import Search, Shrinker, resume
from rocefuzz.corpus.pruning import Pruner
from rocefuzz.running.processes import in_groups, in_parallel
from rocefuzz.running.replay import Outcome, Runner
from rocefuzz.support import console, files
from rocefuzz.support.programs import Schema

CRASH, SLOW = "crash", "slow"
SURVEY, SHRINK = "survey", "shrink"
SLOW_SECONDS = 1
_INPUTS_A_SHARD = 512
# Starting a process costs as much as a hundred runs, so each tries one candidate of many inputs.
_INPUTS_SHRUNK_TOGETHER = 1024
# For the same reason, the last few of many searches are given up.
_GIVEN_UP_SHARE = 1 / 12

#: Gives what a piece of work starts from, as plain JSON data.
Piece = Callable[[], Any]
#: Has the pieces of a stage, by their names in the journal, done elsewhere if it can.
Delegate = Callable[[str, Mapping[str, Piece]], None]


class Journal:
    """Finished pieces of work, by what they depend on, so that a killed run can resume."""

    def __init__(self, folder: Path, runner: Runner, hit_counts: bool) -> None:
        self.folder = folder
        #: Whether how often an edge is taken is a feature.
        self.hit_counts = hit_counts
        binaries = (runner.target.path, *runner.target.plugins)
        digests = [files.digest(path.read_bytes()) for path in binaries]
        self._basis = repr([digests, hit_counts, runner.timeout])

    def name(self, key: Sequence[object]) -> str:
        return files.digest(f"2 {self._basis} {key!r}".encode())

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    def once(self, name: str, work: Callable[[], Any]) -> Any:
        """The result of `work`, which must be plain JSON data."""
        path = self.folder / name
        if path.exists():
            return json.loads(gzip.decompress(path.read_bytes()))
        result = work()
        files.write_atomically(path, gzip.compress(json.dumps(result).encode(), compresslevel=1))
        return result


@dataclass
class Merger:
    """Works on one target's inputs, on several cores."""

    runner: Runner
    journal: Journal
    schema: Schema | None
    jobs: int
    #: The features of every usable input so far.
    masks: dict[bytes, int] = field(default_factory=dict)
    #: Why each of the others is not usable: CRASH, SLOW or the target's reason to refuse it.
    rejects: dict[bytes, str] = field(default_factory=dict)
    #: The run time from which an input is slow.
    slow_seconds: float = SLOW_SECONDS
    space: features.FeatureSpace = field(default_factory=features.FeatureSpace)

    def do(self, stage: str, name: str, piece: Piece) -> Any:
        """The result of one piece, from the journal if it is there."""
        if stage == SURVEY:
            return self.journal.once(name, lambda: self._survey_shard(*piece()))
        return self.journal.once(name, lambda: self._shrink_together(piece()))

    def _do_all(
        self, stage: str, pieces: Mapping[str, Piece], delegate: Delegate | None
    ) -> Iterator[Any]:
        """The items of all the results, in order."""
        if delegate:
            delegate(stage, pieces)

        def work(name: str) -> list[Any]:
            results = self.do(stage, name, pieces[name])
            # Made compact at once: finished pieces may wait long for an earlier one.
            return [item if isinstance(item, str) else self.space.mask(item) for item in results]

        for results in in_parallel(work, pieces, self.jobs, self.runner.deadline):
            yield from results

    def _measure(self, batch: Sequence[bytes]) -> list[str | None]:
        runner = replace(self.runner, leaks=False)
        return features.measure(runner, batch, self.journal.hit_counts).lines if batch else []

    def _flaw(self, data: bytes, outcome: Outcome, slow_seconds: float) -> str:
        if outcome.passed or outcome.cut_short:
            # Only a process of its own shows how much of an input's wall time it has really run.
            outcome = self.runner.run(data) if outcome.seconds >= slow_seconds else outcome
        if outcome.died:
            return CRASH
        return outcome.refused or (SLOW if outcome.seconds >= slow_seconds else "")

    def _survey_shard(self, in_hex: Sequence[str], slow_seconds: float) -> list[str | list[int]]:
        """Each input's features, or the reason why it is not usable."""
        shard = list(map(bytes.fromhex, in_hex))
        runner = replace(self.runner, leaks_after_each=False)
        lines, ending = features.measure(runner, shard, self.journal.hit_counts)
        flaws = [""] * len(shard)
        # A merge does not tell which input has leaked, was refused or was slow. A replay does.
        if not ending.is_uneventful() or ending.run_time >= slow_seconds:
            outcomes = zip(shard, self.runner.run_each(shard))
            flaws = [self._flaw(data, outcome, slow_seconds) for data, outcome in outcomes]
        if ending.status != 0:
            again = iter(self._measure([data for data, flaw in zip(shard, flaws) if not flaw]))
            lines = [None if flaw else next(again) for flaw in flaws]
        results: list[str | list[int]] = []
        for flaw, line in zip(flaws, lines):
            results.append(
                features.numbers(line) if line is not None and not flaw else flaw or CRASH
            )
        return results

    def survey(self, batch: Sequence[bytes], delegate: Delegate | None = None) -> None:
        """Adds inputs to `masks` or `rejects`. Where most would be slow, none is."""
        self._survey(batch, delegate)
        slow = [data for data, flaw in self.rejects.items() if flaw == SLOW]
        if len(slow) > len(self.masks):
            self.slow_seconds = math.inf
            self.rejects = {data: flaw for data, flaw in self.rejects.items() if flaw != SLOW}
            self._survey(slow, delegate)

    def _survey(self, batch: Sequence[bytes], delegate: Delegate | None) -> None:
        def listed(shard: Sequence[bytes]) -> tuple[list[str], float]:
            return [data.hex() for data in shard], self.slow_seconds

        fresh = [data for data in batch if data not in self.masks]
        pieces: dict[str, Piece] = {}
        for shard in in_groups(fresh, _INPUTS_A_SHARD):
            key = [SURVEY, self.slow_seconds, *map(files.digest, shard)]
            pieces[self.journal.name(key)] = functools.partial(listed, shard)
        results = self._do_all(SURVEY, pieces, delegate)
        for result, data in zip(console.metered("Measuring", results, len(fresh)), fresh):
            if isinstance(result, str):
                self.rejects[data] = result
            else:
                self.masks[data] = result

    def _shrink_together(self, listed: Sequence[tuple[str, list[int]]]) -> list[str]:
        """In hex, the smallest form of each input that still has the features assigned to it."""
        starts = [self._shrinker(bytes.fromhex(data)) for data, _ in listed]
        batches = [resume(search, None) for _, search in starts]
        while sum(map(bool, batches)) > _GIVEN_UP_SHARE * len(batches):
            lines = iter(self._measure([data for one in batches for data in one]))
            for at, (_, assigned) in enumerate(listed):
                if batches[at]:
                    serves = features.has_all(next(lines), assigned)
                    batches[at] = resume(starts[at][1], 0 if serves else None)
        return [shrinker.best.hex() for shrinker, _ in starts]

    def _shrinker(self, data: bytes) -> tuple[Pruner | Shrinker, Search[None]]:
        """Its search gives one candidate at a time."""
        if self.schema and self.schema.parse(data) is not None:
            pruner = Pruner(data, self.schema)
            return pruner, pruner.search()
        shrinker = Shrinker(data, None, batch=1)
        return shrinker, shrinker.search(thorough=False)

    def _assignments(self, kept: Sequence[bytes]) -> Iterator[tuple[bytes, int]]:
        """Assigns each feature to one input, so that all can shrink at the same time."""
        taken = 0
        for data in sorted(kept, key=len):
            yield data, self.masks[data] & ~taken
            taken |= self.masks[data]

    def shrink(self, kept: Sequence[bytes], delegate: Delegate | None = None) -> list[bytes]:
        """A cover that is made of smaller forms of the inputs, where those are usable."""

        def listed(assignments: Sequence[tuple[bytes, int]]) -> list[tuple[str, list[int]]]:
            return [(data.hex(), self.space.features(assigned)) for data, assigned in assignments]

        pieces: dict[str, Piece] = {}
        for assignments in in_groups(list(self._assignments(kept)), _INPUTS_SHRUNK_TOGETHER):
            key = [
                SHRINK,
                *((files.digest(data), features.size(assigned)) for data, assigned in assignments),
            ]
            pieces[self.journal.name(key)] = functools.partial(listed, assignments)
        results = map(bytes.fromhex, self._do_all(SHRINK, pieces, delegate))
        smaller = list(dict.fromkeys(console.metered("Shrinking", results, len(kept))))
        self._survey(smaller, None)
        wanted = features.union(self.masks[data] for data in kept)
        usable = [data for data in smaller if data in self.masks]
        return features.cover({data: self.masks[data] & wanted for data in (*usable, *kept)})
