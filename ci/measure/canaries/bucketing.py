"""How well triage does: one bucket for each canary, and a short program for each bucket."""

from __future__ import annotations

import collections
import json
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Iterator, Sequence

from measure import figures
from measure.canaries.campaign import Campaign
from measure.figures import Figure
from rocefuzz.reports import Frame
from rocefuzz.reports.runtime import inside_the_harness
from rocefuzz.support import console
from rocefuzz.support.programs import Schema

INPUTS = 20
_MAX_BUCKETS_A_CANARY = 8 / 6
_MAX_MEDIAN_STEPS = 5


@dataclass(frozen=True)
class Bucket:
    """What one canary has put into one bucket."""

    canary: str
    id: str
    title: str
    #: The functions of its report, as far as the harness, each with its line within the function.
    stack: tuple[tuple[str, int], ...]
    #: For each input, its steps before and after minimizing, and the seconds that this took.
    inputs: list[tuple[int, int, float]]

    def row(self) -> tuple[object, ...]:
        before, after, seconds = map(median, zip(*self.inputs))
        medians = f"{before:g}", f"{after:g}", f"{seconds:.1f}"
        return self.canary, self.id, self.title, len(self.inputs), *medians


def _minimize(campaign: Campaign, path: Path, target: str) -> tuple[int, int, float]:
    schema, small = Schema(campaign.build.schema()), campaign.build.root / "minimized" / path.name
    began = time.monotonic()
    campaign.rocefuzz("minimize", path, "--target", target, "-o", small)
    seconds = time.monotonic() - began
    # An input of a target for raw bytes has no steps.
    before, after = (getattr(schema.parse(p.read_bytes()), "steps", ()) for p in (path, small))
    return len(before), len(after), seconds


def _buckets(campaign: Campaign) -> Iterator[Bucket]:
    """Collects a canary's crash inputs, triages them afresh, and minimizes every one."""
    console.note(f"Collecting and minimizing the inputs of {campaign.canary.name}")
    campaign.fuzz_until(lambda: len(campaign.crash_inputs()) >= INPUTS)
    if not (crashes := campaign.crash_inputs()):
        return
    for bucket in json.loads(campaign.rocefuzz("triage", "--json", *crashes))["buckets"]:
        frames = inside_the_harness([Frame(**frame) for frame in bucket["stack"]])
        stack = tuple((frame.function, frame.line_in_function) for frame in frames)
        inputs = [_minimize(campaign, Path(r["path"]), r["target"]) for r in bucket["reports"]]
        yield Bucket(campaign.canary.name, bucket["id"], bucket["title"], stack, inputs)


def measure(campaigns: Sequence[Campaign]) -> int:
    """Prints the buckets and the verdict, and returns the exit status."""
    by_canary = {campaign.canary.name: list(_buckets(campaign)) for campaign in campaigns}
    buckets = [bucket for own in by_canary.values() for bucket in own]
    heads = ("canary", "bucket", "title", "inputs", "steps", "minimized", "seconds")
    print(console.table(heads, map(Bucket.row, buckets), left=3))
    by_id = collections.defaultdict(list)
    for bucket in buckets:
        by_id[bucket.id].append(bucket)
    mixed = [id for id, held in by_id.items() if len({bucket.stack for bucket in held}) > 1]
    for id, held in by_id.items():
        if len(held) > 1:
            reports = "different reports" if id in mixed else "the same report"
            print(f"{id} holds {' and '.join(bucket.canary for bucket in held)}, with {reports}")
    split = [name for name, own in by_canary.items() if len(own) > 1]
    print(f"Canaries with more than one bucket: {len(split)} of {len(campaigns)}", *split)
    fewest = min(sum(len(bucket.inputs) for bucket in own) for own in by_canary.values())
    steps = median([after for bucket in buckets for _, after, _ in bucket.inputs] or [0])
    limits = (
        ("Buckets", len(by_id), round(_MAX_BUCKETS_A_CANARY * len(campaigns))),
        ("Buckets that hold two canaries whose reports differ", len(mixed), 0),
        ("Median steps of a minimized program", steps, _MAX_MEDIAN_STEPS),
    )
    enough = Figure("Fewest inputs of a canary", str(fewest), "", str(INPUTS), fewest >= INPUTS)
    rest = (Figure(name, f"{n:g}", "", f"at most {most}", n <= most) for name, n, most in limits)
    return figures.report([enough, *rest])
