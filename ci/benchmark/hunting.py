"""Time to bug: canaries from an empty corpus, and from the seeds against other fuzzers."""

from __future__ import annotations

import functools
import subprocess
import tempfile
from pathlib import Path
from statistics import geometric_mean, median
from typing import Iterator, Sequence

from benchmark.bench import Bench, Figure
from benchmark.fuzzers import OURS, RIVALS, LibFuzzer, target_of, write_seeds
from benchmark.race import race
from canary import patches
from canary.hunt import passes_without_canary
from canary.patches import Canary
from rocefuzz.running import sanitizers
from rocefuzz.support import files
from rocefuzz.support.errors import UserError
from rocefuzz.support.layout import TARGET_PREFIX, Build

_LEAST_SECONDS = 0.1
_GOAL_MEDIAN_SECONDS = 5
_GOAL_LEAD = 10
_RIVAL_STRIDE = 3
_RIVAL_SEEDS = (1,)


def _a_seed_fails(binary: Path, seeds: Path) -> bool:
    command = [str(binary), "-runs=0", "-exact_artifact_path=/dev/null", str(seeds)]
    return (
        subprocess.run(command, env=sanitizers.environment({}), capture_output=True).returncode > 0
    )


def _seconds_to_catch(
    bench: Bench, canary: Canary, fuzzer: LibFuzzer, build: Build, seed: int, seeded: bool
) -> float:
    """A miss counts as the whole budget. The input that caught it stays in the bench's folder."""
    budget = bench.scale.canary_seconds
    with tempfile.TemporaryDirectory() as scratch:
        runners = []
        for target in canary.targets:
            binary, folder = build.targets()[target], Path(scratch, TARGET_PREFIX + target)
            seeds = [write_seeds(target, Path(scratch, target))] if seeded else []
            runners.append(fuzzer.runner(binary, folder, seed, *seeds))
        finish = race(runners, budget, bench.deadline)
        if finish.first is None:
            return budget
        found, target = fuzzer.finding(finish.first), target_of(finish.first)
        if found is None:
            raise UserError(f"{fuzzer.name} failed on {canary.name}:\n{finish.first.log()[-3000:]}")
        kept = bench.folder / "catches" / canary.name / f"{target}-{fuzzer.name}-{seed}"
        files.write_atomically(kept, found.read_bytes())
    if not passes_without_canary(kept, target):
        raise UserError(f"{kept} fails on fuzz_{target} without {canary.name} too: mend that first")
    return min(max(finish.cpu_seconds, _LEAST_SECONDS), budget)


def _median_time(bench: Bench, canary: Canary, fuzzer: LibFuzzer, seeded: bool) -> float:
    name = f"{canary.name}.{fuzzer.name}.{'seeds' if seeded else 'empty'}"
    with tempfile.TemporaryDirectory() as scratch:
        build = functools.cache(lambda: fuzzer.build(canary, Path(scratch, "build")))

        def measure(seed: int) -> float:
            return _seconds_to_catch(bench, canary, fuzzer, build(), seed, seeded)

        seeds = bench.scale.seeds if fuzzer is OURS else _RIVAL_SEEDS
        return median(bench.once(f"{name}.{s}", functools.partial(measure, s)) for s in seeds)


def _seeds_catch(canary: Canary) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        binaries = OURS.build(canary, Path(scratch, "build")).targets()
        return any(
            _a_seed_fails(binaries[name], write_seeds(name, Path(scratch, name)))
            for name in canary.targets
        )


def _canaries(bench: Bench) -> list[Canary]:
    return [Canary.named(name) for name in patches.benchmarked()[:: bench.scale.canary_stride]]


def _catches(name: str, times: dict[str, float], budget: float) -> Figure:
    missed = sorted(canary for canary, seconds in times.items() if seconds >= budget)
    middle = median(times.values())
    return Figure(
        name,
        f"{len(times) - len(missed)} of {len(times)}; median {middle:.2f} s",
        goal=f"all; under {_GOAL_MEDIAN_SECONDS} s",
        met=not missed and middle < _GOAL_MEDIAN_SECONDS,
        data={"seconds": times, "missed": missed, "budget": budget},
    )


def from_nothing(bench: Bench) -> Iterator[Figure]:
    canaries = _canaries(bench)
    times = bench.each(lambda canary: _median_time(bench, canary, OURS, False), canaries)
    for stand_ins, name in ((False, "Canaries from an empty corpus"), (True, "their stand-ins")):
        own = {c.name: t for c, t in zip(canaries, times) if c.stand_in == stand_ins}
        if own:
            yield _catches(name, own, bench.scale.canary_seconds)


def lead(ours: Sequence[float], rival: Sequence[float]) -> float:
    """How many times sooner we are, by geometric mean."""
    return geometric_mean(rival) / geometric_mean(ours)


def against_rivals(bench: Bench) -> Iterator[Figure]:
    canaries, fuzzers = _canaries(bench)[::_RIVAL_STRIDE], (OURS, *RIVALS)

    def measure(canary: Canary) -> list[float]:
        # AFL++ would pass over a seed that crashes, and so be the slower for it.
        if bench.once(f"{canary.name}.seeds-catch", lambda: _seeds_catch(canary)):
            return [_LEAST_SECONDS] * len(fuzzers)
        return [_median_time(bench, canary, fuzzer, True) for fuzzer in fuzzers]

    ours, *rivals = columns = list(zip(*bench.each(measure, canaries)))
    least = min(lead(ours, rival) for rival in rivals)
    means = (f"{f.name} {geometric_mean(times):.2f} s" for f, times in zip(RIVALS, rivals))
    names = [canary.name for canary in canaries]
    yield Figure(
        f"Time to catch {len(canaries)}, from the seeds",
        f"{geometric_mean(ours):.2f} s: {least:.1f} times sooner",
        ", ".join(means),
        f"{_GOAL_LEAD} times",
        least >= _GOAL_LEAD,
        {
            "seconds": {f.name: dict(zip(names, times)) for f, times in zip(fuzzers, columns)},
            "budget": bench.scale.canary_seconds,
        },
    )
