"""How much of the engine's core the committed corpus covers."""

from __future__ import annotations

import json
import tempfile
from typing import Any, Iterator

from measure.bench.session import Bench
from measure.figures import Figure
from measure.project import ROCEFUZZ, ROOT, built, run
from rocefuzz.corpus.discovery import files_below

_CORE = tuple(f"engine/{part}/" for part in "base wire objects transport cm device".split())
_GOALS = {"lines": 0.95, "branches": 0.90}


def _measure(jobs: int) -> dict[str, Any]:
    built("asan", "rocefuzz_targets")
    with tempfile.TemporaryDirectory() as pages:
        done = run(ROCEFUZZ, "coverage", "--json", "--jobs", jobs, "--html", pages)
    return dict(json.loads(done.stdout)["files"])


def figures(bench: Bench) -> Iterator[Figure]:
    by_file = bench.once("coverage", lambda: _measure(bench.jobs), files_below(ROOT / "corpus"))
    core = [counts for name, counts in by_file.items() if name.startswith(_CORE)]
    for kind, goal in _GOALS.items():
        covered, count = (sum(file[kind][part] for file in core) for part in ("covered", "count"))
        yield Figure(
            f"The core's {kind} that the corpus covers",
            f"{covered / count:.1%} ({covered:,} of {count:,})",
            goal=f"{goal:.0%}",
            met=covered / count >= goal,
            data={"covered": covered, "count": count},
        )
