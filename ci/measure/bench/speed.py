"""The speed of the targets and of the engine, by CPU time."""

from __future__ import annotations

import functools
import json
import math
import tempfile
from pathlib import Path
from statistics import mean, median
from typing import Callable, Iterator

from measure.bench.budget import Job, run_within
from measure.bench.fuzzers import OURS, clean_catalog
from measure.bench.session import Bench
from measure.figures import Figure
from measure.project import ROOT, built, run
from rocefuzz.campaign.fuzzer import run_count
from rocefuzz.corpus.discovery import files_below
from rocefuzz.support.errors import UserError

_MAIN_TARGETS = ("post_send", "completer", "responder", "cm")
_GOAL_SHARE_OF_EMPTY = 180
_GOAL_WRITE_SHARE = 0.8
_GOAL_SEND_COST = 1.5
_EMPTY_RUNS = 2_000_000
_ENGINE_SECONDS = 0.5
WRITE_BYTES = 64 << 10


def helper(preset: str, name: str) -> Path:
    """One of the programs in tests/bench."""
    return built(preset, name).root / "tests" / "bin" / name


def _empty_job(folder: Path, seed: int) -> Job:
    flags = [f"-seed={seed}", f"-runs={_EMPTY_RUNS}", "-print_final_stats=1"]
    return Job([helper("asan", "bench_empty_target"), *flags], folder)


def _rate(bench: Bench, make_job: Callable[[Path, int], Job], budget: float) -> float:
    """Runs a CPU second, as the median over the seeds."""
    rates = []
    for seed in bench.scale.seeds:
        with tempfile.TemporaryDirectory() as scratch:
            job = make_job(Path(scratch), seed)
            seconds = run_within(budget, [job], bench.deadline).cpu_seconds
            rates.append(run_count(job.log()) / seconds)
            if not rates[-1] or OURS.finding(job):
                raise UserError(f"{job.command[0]} failed:\n{job.log()[-3000:]}")
    return median(rates)


def of_targets(bench: Bench) -> Iterator[Figure]:
    empty = bench.once("rate.empty", lambda: _rate(bench, _empty_job, math.inf))
    for name in _MAIN_TARGETS:
        target, grown = clean_catalog().find(name), ROOT / "corpus" / name / "grown"
        programs = (clean_catalog().schema.parse(path.read_bytes()) for path in files_below(grown))
        steps = mean(len(getattr(program, "steps", ())) for program in programs)

        def job(folder: Path, seed: int) -> Job:
            return OURS.job(target, folder, seed, grown)

        measure = functools.partial(_rate, bench, job, bench.scale.rate_seconds)
        rate = bench.once(f"rate.{name}", measure, files_below(grown))
        yield Figure(
            f"Runs a second of fuzz_{name}",
            f"{rate:,.0f}, or 1/{empty / rate:.0f}; {steps:.1f} steps",
            f"an empty target: {empty:,.0f}",
            f"1/{_GOAL_SHARE_OF_EMPTY}",
            empty / rate <= _GOAL_SHARE_OF_EMPTY,
            {"per_second": rate, "baseline_per_second": empty, "steps": steps},
        )


def _engine_runs() -> list[dict[str, float]]:
    binary = helper("release", "bench_engine")
    return [json.loads(run(binary, _ENGINE_SECONDS).stdout) for _ in range(5)]


def of_engine(bench: Bench) -> Iterator[Figure]:
    runs = bench.once("engine", _engine_runs)
    ns = {key: median(one[key] for one in runs) for key in runs[0]}
    share = ns["write_baseline_ns"] / ns["write_ns"]
    yield Figure(
        "RC WRITE of 64 KiB",
        f"{WRITE_BYTES / ns['write_ns']:.2f} GB/s, or {share:.0%}",
        f"two copies and CRCs: {WRITE_BYTES / ns['write_baseline_ns']:.2f} GB/s",
        f"{_GOAL_WRITE_SHARE:.0%}",
        share >= _GOAL_WRITE_SHARE,
        ns,
    )
    for name, key, has_goal in (
        ("64-byte SEND, 10,000 QPs open", "send_among_many_ns", True),
        ("the same, on each QP in turn", "send_on_each_of_many_ns", False),
    ):
        cost = ns[key] / ns["send_one_qp_ns"]
        yield Figure(
            name,
            f"{ns[key]:.0f} ns, or {cost:.2f} times",
            f"one QP: {ns['send_one_qp_ns']:.0f} ns",
            f"{_GOAL_SEND_COST} times" if has_goal else "",
            cost <= _GOAL_SEND_COST if has_goal else None,
        )
