"""The speed of the targets and of the engine, by CPU time."""

from __future__ import annotations

import functools
import json
import re
import tempfile
from pathlib import Path
from statistics import mean, median
from typing import Iterator

from benchmark.bench import Bench, Figure, built, digest_of, run
from benchmark.fuzzers import OURS, clean_catalog
from benchmark.race import Runner, race
from canary.patches import ROOT
from rocefuzz.corpus import discovery
from rocefuzz.running import sanitizers
from rocefuzz.support.errors import UserError

MAIN_TARGETS = ("post_send", "completer", "responder", "cm")
_GOAL_SHARE_OF_EMPTY = 180
_GOAL_WRITE_SHARE = 0.7
_GOAL_SEND_COST = 1.5
_EMPTY_RUNS = 2_000_000
_ENGINE_SECONDS = 0.5
_WRITE_BYTES = 64 << 10


def _rate(bench: Bench, runner: Runner, seconds: float) -> float:
    finish = race([runner], seconds, bench.deadline)
    runs = re.search(r"^stat::number_of_executed_units: (\d+)", runner.log(), re.MULTILINE)
    if not runs or OURS.finding(runner):
        raise UserError(f"{runner.command[0]} failed:\n{runner.log()[-3000:]}")
    return int(runs[1]) / finish.cpu_seconds


def _empty_rate(bench: Bench, seed: int) -> float:
    binary = built("asan", "bench_empty_target").root / "tests" / "bin" / "bench_empty_target"
    command = [str(binary), f"-seed={seed}", f"-runs={_EMPTY_RUNS}", "-print_final_stats=1"]
    with tempfile.TemporaryDirectory() as scratch:
        return _rate(
            bench, Runner(command, sanitizers.environment({}), Path(scratch)), float("inf")
        )


def _target_rate(bench: Bench, name: str, grown: Path, seed: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        runner = OURS.runner(clean_catalog().paths[name], Path(scratch), seed, grown)
        return _rate(bench, runner, bench.scale.rate_seconds)


def of_targets(bench: Bench) -> Iterator[Figure]:
    seeds = bench.scale.seeds
    empty = median(
        bench.once(f"rate.empty.{s}", functools.partial(_empty_rate, bench, s)) for s in seeds
    )
    for name in MAIN_TARGETS:
        grown = ROOT / "corpus" / name / "grown"
        programs = [
            clean_catalog().schema.parse(path.read_bytes()) for path in discovery.files_below(grown)
        ]
        steps = mean(len(getattr(program, "steps", ())) for program in programs)
        key = f"rate.{name}.{digest_of(discovery.files_below(grown))}"
        rate = median(
            bench.once(f"{key}.{seed}", functools.partial(_target_rate, bench, name, grown, seed))
            for seed in seeds
        )
        yield Figure(
            f"Runs a second of fuzz_{name}",
            f"{rate:,.0f}, or 1/{empty / rate:.0f}; {steps:.1f} steps",
            f"an empty target: {empty:,.0f}",
            f"1/{_GOAL_SHARE_OF_EMPTY}",
            empty / rate <= _GOAL_SHARE_OF_EMPTY,
            {"per_second": rate, "baseline_per_second": empty, "steps": steps},
        )


def _engine_runs() -> list[dict[str, float]]:
    binary = built("release", "bench_engine").root / "tests" / "bin" / "bench_engine"
    return [json.loads(run(binary, _ENGINE_SECONDS)) for _ in range(5)]


def of_engine(bench: Bench) -> Iterator[Figure]:
    runs = bench.once("engine", _engine_runs)
    ns = {key: median(one[key] for one in runs) for key in runs[0]}
    share = ns["write_baseline_ns"] / ns["write_ns"]
    yield Figure(
        "RC WRITE of 64 KiB",
        f"{_WRITE_BYTES / ns['write_ns']:.2f} GB/s, or {share:.0%}",
        f"two copies and CRCs: {_WRITE_BYTES / ns['write_baseline_ns']:.2f} GB/s",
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
