"""How much of the engine's core the committed corpus covers."""

from __future__ import annotations

import json
import tempfile
from typing import Iterator

from benchmark.bench import Bench, Figure, digest_of, run
from benchmark.fuzzers import clean_catalog
from canary.patches import ROOT
from rocefuzz.corpus import discovery

_CORE = tuple(f"engine/{part}/" for part in "base wire objects transport cm device".split())
_GOALS = {"lines": 0.95, "branches": 0.90}


def _measure(jobs: int) -> dict[str, list[int]]:
    launcher = clean_catalog().build.bin / "rocefuzz"
    with tempfile.TemporaryDirectory() as pages:
        report = json.loads(run(launcher, "coverage", "--json", "--jobs", jobs, "--html", pages))
    core = [counts for name, counts in report["files"].items() if name.startswith(_CORE)]
    return {
        kind: [sum(counts[kind][part] for counts in core) for part in ("covered", "count")]
        for kind in _GOALS
    }


def figures(bench: Bench) -> Iterator[Figure]:
    corpus = digest_of(discovery.files_below(ROOT / "corpus"))
    for kind, (covered, count) in bench.once(
        f"coverage.{corpus}", lambda: _measure(bench.jobs)
    ).items():
        yield Figure(
            f"The core's {kind} that the corpus covers",
            f"{covered / count:.1%} ({covered:,} of {count:,})",
            goal=f"{_GOALS[kind]:.0%}",
            met=covered / count >= _GOALS[kind],
            data={"covered": covered, "count": count},
        )
