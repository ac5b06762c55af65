"""Measures speed by CPU time, each figure beside its baseline, as the median of three runs."""

from __future__ import annotations

import argparse
import json
import re
import resource
import subprocess
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import mean, median
from typing import Iterator

from rocefuzz import console, sanitizers, targets
from rocefuzz.layout import Build
from rocefuzz.programs import Schema

ROOT = Path(__file__).resolve().parents[1]
ASAN = Build(ROOT / "build" / "asan")
SEEDS = (1, 2, 3)
MAIN_TARGETS = ("post_send", "completer", "responder", "cm")
ENGINE_FIGURES = (
    ("RC WRITE of 64 KiB", "write_ns", "write_baseline_ns", "two copies and two CRCs"),
    ("64-byte SEND, 10,000 QPs open", "send_among_many_ns", "send_one_qp_ns", "one QP"),
    ("the same, on each QP in turn", "send_on_each_of_many_ns", "send_one_qp_ns", "one QP"),
)
NS_PER_SECOND = 1e9


@dataclass(frozen=True)
class Figure:
    name: str
    per_second: float
    baseline: str
    baseline_per_second: float
    #: The mean length of the programs that a target starts from.
    steps: float | None = None

    def row(self) -> tuple[str, ...]:
        share = self.per_second / self.baseline_per_second
        return (
            self.name,
            self.baseline,
            f"{self.per_second:,.0f}",
            f"{self.baseline_per_second:,.0f}",
            f"{share:.0%}" if share >= 0.1 else f"1/{1 / share:.0f}",
            "" if self.steps is None else f"{self.steps:.1f}",
        )


def _children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _runs_per_second(target: Path, seconds: int, seed: int, *arguments: str) -> float:
    flags = [f"-max_total_time={seconds}", f"-seed={seed}", "-print_funcs=0"]
    before = _children_cpu_seconds()
    with tempfile.TemporaryDirectory() as found:
        result = subprocess.run(
            [str(target), *flags, found, *arguments],
            cwd=found,
            env=sanitizers.environment({}),
            stderr=subprocess.PIPE,
            text=True,
        )
    runs = re.search(r"^Done (\d+) runs", result.stderr, re.MULTILINE)
    if result.returncode != 0 or not runs:
        raise SystemExit(f"ci/bench: {target.name} failed:\n{result.stderr[-4000:]}")
    return int(runs[1]) / (_children_cpu_seconds() - before)


def _median_rate(target: Path, seconds: int, *arguments: str) -> float:
    console.note(f"Measuring {target.name}")
    return median(_runs_per_second(target, seconds, seed, *arguments) for seed in SEEDS)


def _target_figures(seconds: int) -> Iterator[Figure]:
    schema = Schema(ASAN.schema())
    empty = _median_rate(ASAN.root / "tests" / "bin" / "bench_empty_target", min(seconds, 2))
    for name in MAIN_TARGETS:
        target = targets.describe(ASAN.targets()[name])
        grown = ROOT / "corpus" / name / "grown"
        programs = [schema.parse(path.read_bytes()) for path in grown.iterdir()]
        steps = mean(len(getattr(program, "steps", ())) for program in programs)
        rate = _median_rate(target.path, seconds, f"-max_len={target.max_len}", str(grown))
        yield Figure(f"runs of fuzz_{name}", rate, "an empty target", empty, steps)


def _engine_figures() -> Iterator[Figure]:
    console.note("Measuring the engine")
    command = [str(ROOT / "build" / "release" / "tests" / "bin" / "bench_engine"), "0.5"]
    runs = [json.loads(subprocess.check_output(command)) for _ in SEEDS]

    def rate(key: str) -> float:
        return NS_PER_SECOND / median(float(run[key]) for run in runs)

    for name, key, baseline_key, baseline in ENGINE_FIGURES:
        yield Figure(name, rate(key), baseline, rate(baseline_key))


def main() -> None:
    parser = argparse.ArgumentParser(prog="ci/bench", description=__doc__)
    parser.add_argument("--seconds", type=int, default=15, help="for each run of a target")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    if args.seconds < 1:
        parser.error("--seconds must be at least 1")
    figures = [*_engine_figures(), *_target_figures(args.seconds)]
    if args.json:
        print(json.dumps({"version": 1, "figures": list(map(asdict, figures))}, indent=2))
    else:
        heads = ("figure", "baseline", "a second", "baseline's", "share", "steps")
        print(console.table(heads, (figure.row() for figure in figures), left=2))


if __name__ == "__main__":
    main()
