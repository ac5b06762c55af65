"""Long runs of every target on the clean engine: its memory, and that nothing is found."""

from __future__ import annotations

import re
import shutil
from typing import Any, Iterator

from benchmark.bench import Bench, Figure
from benchmark.fuzzers import OURS, clean_catalog, write_seeds
from benchmark.race import race

_MEGABYTE = 1e6
_GOAL_MEGABYTES = 1000
#: The second half may add this share. libFuzzer holds the corpus, which never quite stops growing.
_FLAT = 0.1


def _soak(bench: Bench, name: str) -> dict[str, Any]:
    target, folder = clean_catalog().find(name), bench.folder / "soak" / name
    shutil.rmtree(folder, ignore_errors=True)
    seeds = [] if target.takes_programs else [write_seeds(name, folder / "seeds")]
    runner = OURS.runner(target.path, folder, bench.scale.seeds[0], *seeds)
    samples: list[tuple[float, float]] = [(0, 0)]
    finish = race(
        [runner],
        bench.scale.soak_seconds,
        bench.deadline,
        lambda seconds, resident: samples.append((seconds, resident / _MEGABYTE)),
    )
    runs = re.findall(r"^(?:#|stat::number_of_executed_units: )(\d+)", runner.log(), re.MULTILINE)
    return {
        "seconds": finish.cpu_seconds,
        "runs": int(runs[-1]) if runs else 0,
        "halfway_megabytes": max(size for at, size in samples if at <= finish.cpu_seconds / 2),
        "megabytes": max(size for _, size in samples),
        "failure": str(folder / "log") if finish.first else None,
    }


def _figure(name: str, soak: dict[str, Any]) -> Figure:
    half, end = soak["halfway_megabytes"], soak["megabytes"]
    verdict = f"FAILED, see {soak['failure']}" if soak["failure"] else "nothing found"
    return Figure(
        f"fuzz_{name}, {soak['seconds']:.0f} s",
        f"{end:.0f} MB; {soak['runs']:,} runs; {verdict}",
        f"{half:.0f} MB halfway",
        "under 1 GB, flat",
        not soak["failure"] and end < min(_GOAL_MEGABYTES, half * (1 + _FLAT)),
        soak,
    )


def figures(bench: Bench) -> Iterator[Figure]:
    def measure(name: str) -> Figure:
        return _figure(name, bench.once(f"soak.{name}", lambda: _soak(bench, name)))

    yield from bench.each(measure, list(clean_catalog().paths))
