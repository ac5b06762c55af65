"""Merging corpora: measure every input, keep a cover of their features, and shrink what is kept."""

from __future__ import annotations

import gzip
import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Callable, Iterator, Sequence

from rocefuzz import console, features, files
from rocefuzz.processes import in_parallel
from rocefuzz.programs import Schema
from rocefuzz.replay import Outcome, Runner
from rocefuzz.shrink import Shrinker

CRASH, SLOW = "crash", "slow"
SLOW_SECONDS = 1
_INPUTS_A_SHARD = 256


class Journal:
    """Finished pieces of work, by what they depend on, so that a killed run can resume."""

    def __init__(self, folder: Path, runner: Runner) -> None:
        self._folder = folder
        binaries = (runner.target.path, *runner.target.plugins)
        self._basis = "".join(files.digest(path.read_bytes()) for path in binaries)

    def once(self, key: Sequence[object], work: Callable[[], Any]) -> Any:
        """The result of `work`, which must be plain JSON data."""
        path = self._folder / files.digest(f"1 {self._basis} {key!r}".encode())
        if path.exists():
            return json.loads(gzip.decompress(path.read_bytes()))
        result = work()
        files.write_atomically(path, gzip.compress(json.dumps(result).encode(), compresslevel=1))
        return result


@dataclass
class Distiller:
    """Works on one target's inputs, on several cores."""

    runner: Runner
    journal: Journal
    schema: Schema | None
    jobs: int
    #: The features of every usable input so far.
    masks: dict[bytes, int] = field(default_factory=dict)
    #: Why each of the others is not usable: CRASH, SLOW or the target's reason to refuse it.
    rejects: dict[bytes, str] = field(default_factory=dict)
    space: features.FeatureSpace = field(default_factory=features.FeatureSpace)

    def _survey_shard(self, shard: Sequence[bytes]) -> list[str | list[int]]:
        """Each input's features, or the reason why it is not usable."""
        # A merge neither looks for leaks nor tells who was refused, so a plain replay goes first.
        flaws = list(map(_flaw, self.runner.run_each(shard)))
        usable = [data for data, flaw in zip(shard, flaws) if not flaw]
        measured = iter(features.measure(replace(self.runner, leaks=False), usable))
        results = [flaw or next(measured) for flaw in flaws]
        return [CRASH if result is None else result for result in results]

    def survey(self, batch: Sequence[bytes]) -> None:
        """Adds inputs to `masks` or `rejects`."""
        fresh = [data for data in batch if data not in self.masks]
        shards = [fresh[at : at + _INPUTS_A_SHARD] for at in range(0, len(fresh), _INPUTS_A_SHARD)]

        def work(shard: Sequence[bytes]) -> list[str | int]:
            key = ["survey", *map(files.digest, shard)]
            results = self.journal.once(key, lambda: self._survey_shard(shard))
            return [item if isinstance(item, str) else self.space.mask(item) for item in results]

        done = in_parallel(work, shards, self.jobs, self.runner.deadline)
        results = (result for shard in done for result in shard)
        for result, data in zip(console.metered("Measuring", results, len(fresh)), fresh):
            if isinstance(result, str):
                self.rejects[data] = result
            else:
                self.masks[data] = result

    def _shrink_one(self, data: bytes, duty: int) -> bytes:
        """The smallest form of an input that still has the features in `duty`."""
        runner = replace(self.runner, leaks=False)

        def first_that_serves(batch: Sequence[bytes]) -> int | None:
            for index, found in enumerate(features.measure(runner, batch)):
                if found is not None and not duty & ~self.space.mask(found):
                    return index
            return None

        def work() -> str:
            return Shrinker(data, first_that_serves, self.schema).run(thorough=False).hex()

        key = ["shrink", files.digest(data), features.size(duty)]
        return bytes.fromhex(self.journal.once(key, work))

    def _duties(self, kept: Sequence[bytes]) -> Iterator[tuple[bytes, int]]:
        """Makes each feature the duty of one input, so that all can shrink at the same time."""
        taken = 0
        for data in sorted(kept, key=len):
            yield data, self.masks[data] & ~taken
            taken |= self.masks[data]

    def shrink(self, kept: Sequence[bytes]) -> list[bytes]:
        """A cover that is made of smaller forms of the inputs, where those are usable."""
        done = in_parallel(
            lambda pair: self._shrink_one(*pair),
            self._duties(kept),
            self.jobs,
            self.runner.deadline,
        )
        smaller = list(dict.fromkeys(console.metered("Shrinking", done, len(kept))))
        self.survey(smaller)
        wanted = features.union(self.masks[data] for data in kept)
        usable = [data for data in smaller if data in self.masks]
        return features.cover({data: self.masks[data] & wanted for data in (*usable, *kept)})


def _flaw(outcome: Outcome) -> str:
    if outcome.findings:
        return CRASH
    return outcome.refused or (SLOW if outcome.seconds >= SLOW_SECONDS else "")
