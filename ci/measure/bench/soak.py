"""Long runs without a canary: nothing may be found, and memory and descriptors may not grow.

Each target first fuzzes, and then replays the corpus that it has grown, in one process.
"""

from __future__ import annotations

import itertools
import shutil
from typing import Any, Iterator

from measure.bench.budget import Job, run_within
from measure.bench.fuzzers import OURS, clean_catalog, write_seeds
from measure.bench.session import Bench
from measure.figures import Figure
from rocefuzz.campaign.fuzzer import run_count
from rocefuzz.running.targets import Target

_GOAL_MEGABYTES = 1000
#: The share that the second half of a run may add to the peak of the resident size. libFuzzer holds
#: its corpus, which never quite stops growing. A replay only fills the allocator's size classes.
_GOAL_GROWTH = {"fuzzing": 0.10, "replaying": 0.02}
_REPLAY_SHARE = 0.25
_REPLAYED_NAMES = 50_000


def _watch(bench: Bench, job: Job, budget: float) -> dict[str, Any]:
    seconds, ended, sizes, descriptors = run_within(budget, [job], bench.deadline)
    result = {"seconds": seconds, "runs": run_count(job.log())}
    if ended:
        return {**result, "failure": str(job.folder / "log")}
    half = len(sizes) // 2 + 1
    return {
        **result,
        "failure": None,
        "halfway_megabytes": max(sizes[:half]),
        "megabytes": max(sizes),
        # A descriptor that is open only during a run is in some samples, but not in all.
        "halfway_descriptors": min(descriptors[half // 2 : half]),
        "descriptors": min(descriptors[len(descriptors) * 3 // 4 :]),
    }


def _replay(target: Target, fuzzer: Job, runs: int) -> Job:
    """Runs the corpus over and over, under names that are short enough for one command line."""
    folder = fuzzer.folder / "corpus"
    inputs = enumerate(sorted(folder.iterdir()))
    names = [path.rename(folder / str(number)).name for number, path in inputs]
    # With twice as many runs as the fuzzer made, it outlasts its share of the time.
    flags = [f"-runs={2 * runs // _REPLAYED_NAMES + 1}", "-print_final_stats=1"]
    many = itertools.islice(itertools.cycle(names), _REPLAYED_NAMES)
    return Job([target.path, *flags, *many], folder)


def _soak(bench: Bench, target: Target) -> dict[str, dict[str, Any]]:
    folder, seconds = bench.folder / "soak" / target.name, bench.scale.soak_seconds
    shutil.rmtree(folder, ignore_errors=True)
    seeds = [] if target.takes_programs else [write_seeds(target.name, folder / "seeds")]
    fuzzer = OURS.job(target, folder, bench.scale.seeds[0], *seeds)
    fuzzing = _watch(bench, fuzzer, seconds)
    if fuzzing["failure"]:
        return {"fuzzing": fuzzing}
    replay = _replay(target, fuzzer, fuzzing["runs"])
    return {"fuzzing": fuzzing, "replaying": _watch(bench, replay, seconds * _REPLAY_SHARE)}


def figure(name: str, phase: str, run: dict[str, Any]) -> Figure:
    title, growth = f"{name}, {phase} for {run['seconds']:.0f} s", _GOAL_GROWTH[phase]
    goal = f"under 1 GB and {growth:.0%} more; no more descriptors"
    if run["failure"]:
        return Figure(title, f"FAILED, see {run['failure']}", "", goal, False, run)
    return Figure(
        title,
        f"{run['megabytes']:.1f} MB, {run['descriptors']} descriptors; {run['runs']:,} runs",
        f"halfway: {run['halfway_megabytes']:.1f} MB, {run['halfway_descriptors']} descriptors",
        goal,
        run["megabytes"] < min(_GOAL_MEGABYTES, run["halfway_megabytes"] * (1 + growth))
        and run["descriptors"] <= run["halfway_descriptors"],
        run,
    )


def figures(bench: Bench) -> Iterator[Figure]:
    def measure(name: str) -> list[Figure]:
        target = clean_catalog().find(name)
        runs = bench.once(f"soak.{target.name}", lambda: _soak(bench, target), [target.path])
        return [figure(str(target), phase, run) for phase, run in runs.items()]

    for own in bench.each(measure, [bench.target] if bench.target else list(clean_catalog().paths)):
        yield from own
