"""How well triage does: one bucket for each canary, and a short program for each bucket."""

from __future__ import annotations

import collections
import json
import statistics
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Sequence

from canary.hunt import Hunt, rocefuzz
from rocefuzz.reports import Frame
from rocefuzz.reports.runtime import inside_the_harness
from rocefuzz.support import console
from rocefuzz.support.errors import FOUND, NOTHING_FOUND
from rocefuzz.support.layout import Build
from rocefuzz.support.programs import Schema

INPUTS = 20
MAX_BUCKETS_A_CANARY = 8 / 6
MAX_MEDIAN_STEPS = 5


@dataclass(frozen=True)
class Sorted:
    """One bucket of one canary."""

    canary: str
    bucket: str
    title: str
    #: The functions of its report, as far as the harness, each with its line within the function.
    stack: tuple[tuple[str, int], ...]
    #: For each input, its steps before and after minimizing, and the seconds that this took.
    inputs: list[tuple[int, int, float]]


def _minimize(hunt: Hunt, path: Path, target: str) -> tuple[int, int, float]:
    schema, small = Schema(Build(hunt.build).schema()), hunt.build / "minimized" / path.name
    began = time.monotonic()
    rocefuzz(hunt, "minimize", path, "--target", target, "-o", small)
    seconds = time.monotonic() - began
    before, after = (schema.program_class.FromString(p.read_bytes()) for p in (path, small))
    return len(before.steps), len(after.steps), seconds


def _stack(frames: Sequence[dict[str, Any]]) -> tuple[tuple[str, int], ...]:
    own = inside_the_harness([Frame(**frame) for frame in frames])
    return tuple((frame.function, frame.line_in_function) for frame in own)


def sort(hunt: Hunt) -> list[Sorted]:
    """Collects a canary's crash inputs, triages them afresh, and minimizes every one."""
    hunt.fuzz_until(lambda: len(hunt.crash_inputs()) >= INPUTS)
    if not hunt.crash_inputs():
        return []
    triage = json.loads(rocefuzz(hunt, "triage", "--json", *hunt.crash_inputs()))
    return [
        Sorted(
            hunt.canary.name,
            bucket["id"],
            bucket["title"],
            _stack(bucket["stack"]),
            [_minimize(hunt, Path(one["path"]), one["target"]) for one in bucket["reports"]],
        )
        for bucket in triage["buckets"]
    ]


def _medians(inputs: Sequence[tuple[int, int, float]]) -> list[str]:
    before, after, seconds = (statistics.median(column) for column in zip(*inputs))
    return [f"{before:g}", f"{after:g}", f"{seconds:.1f}"]


def report(names: Sequence[str], results: Sequence[Sorted]) -> int:
    """Prints the table and the verdict, and returns the exit status."""
    heads = ("canary", "bucket", "title", "inputs", "steps", "minimized", "seconds")
    rows = [(r.canary, r.bucket, r.title, len(r.inputs), *_medians(r.inputs)) for r in results]
    print(console.table(heads, rows, left=3))
    owners = collections.defaultdict(list)
    for result in results:
        owners[result.bucket].append(result)
    shared = {bucket: held for bucket, held in owners.items() if len(held) > 1}
    mixed = [bucket for bucket, held in shared.items() if len({r.stack for r in held}) > 1]
    for bucket, held in shared.items():
        reports = "different reports" if bucket in mixed else "the same report"
        print(f"{bucket} holds {' and '.join(r.canary for r in held)}, with {reports}")
    split = [name for name in names if sum(r.canary == name for r in results) > 1]
    print(f"Canaries with more than one bucket: {len(split)} of {len(names)}", *split)
    counts = {name: sum(len(r.inputs) for r in results if r.canary == name) for name in names}
    steps = statistics.median([after for r in results for _, after, _ in r.inputs] or [0])
    limit = round(MAX_BUCKETS_A_CANARY * len(names))
    checks = [
        (f"Fewest inputs of a canary: {min(counts.values())}", min(counts.values()) >= INPUTS),
        (f"Buckets: {len(owners)}, of at most {limit}", len(owners) <= limit),
        (f"Buckets that hold two canaries whose reports differ: {len(mixed)}", not mixed),
        (f"Median steps of a minimized program: {steps:g}", steps <= MAX_MEDIAN_STEPS),
    ]
    for line, good in checks:
        print(line if good else f"{line}: NOT MET")
    return NOTHING_FOUND if all(good for _, good in checks) else FOUND
