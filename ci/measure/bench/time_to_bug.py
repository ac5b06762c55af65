"""Time to bug: canaries from an empty corpus, and from the seeds against other fuzzers."""

from __future__ import annotations

import functools
import math
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean, median
from typing import Iterator, Sequence

from measure.bench.budget import Job, run_within
from measure.bench.fuzzers import OURS, RIVALS, LibFuzzer, clean_catalog, write_seeds
from measure.bench.session import Bench
from measure.canaries import patches
from measure.canaries.patches import Canary
from measure.figures import Figure
from measure.project import repro_status
from rocefuzz.support import files
from rocefuzz.support.errors import NOTHING_FOUND, UserError
from rocefuzz.support.layout import Build

_LEAST_SECONDS = 0.1
_GOAL_MEDIAN_SECONDS = 5
_GOAL_LEAD = 10
_RIVAL_STRIDE = 3


def _seconds_to_catch(
    bench: Bench, canary: Canary, fuzzer: LibFuzzer, build: Build, seed: int, seeded: bool
) -> float:
    """A miss counts as the whole budget. The input that caught it stays in the bench's folder."""
    budget = bench.scale.canary_seconds
    with tempfile.TemporaryDirectory() as scratch:
        jobs = []
        for name in canary.targets:
            target = replace(clean_catalog().find(name), path=build.targets()[name])
            seeds = [write_seeds(name, Path(scratch, "seeds", name))] if seeded else []
            jobs.append(fuzzer.job(target, Path(scratch, name), seed, *seeds))
        usage = run_within(budget, jobs, bench.deadline)
        if usage.ended is None:
            return budget
        found, name = fuzzer.finding(usage.ended), usage.ended.folder.name
        if found is None:
            raise UserError(f"{fuzzer.name} failed on {canary.name}:\n{usage.ended.log()[-3000:]}")
        kept = bench.folder / "catches" / canary.name / f"{name}-{fuzzer.name}-{seed}"
        files.write_atomically(kept, found.read_bytes())
    if repro_status(kept, name) != NOTHING_FOUND:
        raise UserError(f"{kept} fails on fuzz_{name} without {canary.name} too: mend that first")
    return min(max(usage.cpu_seconds, _LEAST_SECONDS), budget)


def _median_time(bench: Bench, canary: Canary, fuzzer: LibFuzzer, seeded: bool) -> float:
    name = f"{canary.name}.{fuzzer.name}.{'seeds' if seeded else 'empty'}"
    with tempfile.TemporaryDirectory() as scratch:
        build = functools.cache(lambda: fuzzer.build(canary, Path(scratch, "build")))

        def measure(seed: int) -> float:
            return _seconds_to_catch(bench, canary, fuzzer, build(), seed, seeded)

        seeds = bench.scale.seeds if fuzzer is OURS else bench.scale.seeds[:1]
        return median(bench.once(f"{name}.{s}", functools.partial(measure, s)) for s in seeds)


def _a_seed_catches(bench: Bench, canary: Canary) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        for name, binary in OURS.build(canary, Path(scratch, "build")).targets().items():
            seeds = write_seeds(name, Path(scratch, "seeds", name))
            job = Job([binary, "-runs=0", seeds], Path(scratch, name))
            run_within(math.inf, [job], bench.deadline)
            if OURS.finding(job):
                return True
    return False


def _canaries(bench: Bench) -> list[Canary]:
    return [Canary.named(name) for name in patches.benchmarked()[:: bench.scale.canary_stride]]


def from_empty_corpus(bench: Bench) -> Iterator[Figure]:
    canaries, budget = _canaries(bench), bench.scale.canary_seconds
    all_times = bench.each(lambda canary: _median_time(bench, canary, OURS, False), canaries)
    for stand_ins, title in ((False, "Canaries from an empty corpus"), (True, "their stand-ins")):
        if times := {c.name: t for c, t in zip(canaries, all_times) if c.stand_in == stand_ins}:
            missed = sorted(name for name, seconds in times.items() if seconds >= budget)
            middle = median(times.values())
            yield Figure(
                title,
                f"{len(times) - len(missed)} of {len(times)}; median {middle:.2f} s",
                goal=f"all; under {_GOAL_MEDIAN_SECONDS} s",
                met=not missed and middle < _GOAL_MEDIAN_SECONDS,
                data={"seconds": times, "missed": missed, "budget": budget},
            )


def lead(ours: Sequence[float], rival: Sequence[float]) -> float:
    """How many times sooner we are, by geometric mean."""
    return geometric_mean(rival) / geometric_mean(ours)


def against_rivals(bench: Bench) -> Iterator[Figure]:
    canaries, fuzzers = _canaries(bench)[::_RIVAL_STRIDE], (OURS, *RIVALS)

    def measure(canary: Canary) -> list[float]:
        # AFL++ would pass over a seed that crashes, and so be the slower for it.
        if bench.once(f"{canary.name}.seeds-catch", lambda: _a_seed_catches(bench, canary)):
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
