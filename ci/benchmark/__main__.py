"""Measures the figures of docs/performance.md, each beside its baseline, and prints a table.

Every measurement is kept in build/bench until the sources change, so running it again resumes. It
exits 1 if a goal is not met.
"""

from __future__ import annotations

import argparse
import json
import shutil
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Sequence

from benchmark import coverage, guest, hunting, plot, soak, speed
from benchmark.bench import FULL, QUICK, Bench, Figure, source_digest
from benchmark.fuzzers import OURS
from canary.patches import ROOT
from rocefuzz.commands import options
from rocefuzz.running.processes import interrupt_on_termination
from rocefuzz.support import console, files
from rocefuzz.support.errors import BAD_CALL, FOUND, INTERRUPTED, NOTHING_FOUND, UserError

_PARTS = {
    "engine": speed.of_engine,
    "rates": speed.of_targets,
    "coverage": coverage.figures,
    "canaries": hunting.from_nothing,
    "rivals": hunting.against_rivals,
    "guest": guest.figures,
    "soak": soak.figures,
}
_QUICK_PARTS = ("engine", "rates", "canaries")
_JSON_VERSION = 1


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="ci/bench", description=__doc__, allow_abbrev=False)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(_PARTS))
    parser.add_argument(
        "--quick",
        action="store_true",
        help=f"one seed, short runs, few canaries; by default only {', '.join(_QUICK_PARTS)}",
    )
    parser.add_argument("--fresh", action="store_true", help="forget earlier measurements")
    parser.add_argument("--json", type=options.path, metavar="FILE", help="all measurements")
    parser.add_argument("--plot", type=options.path, metavar="FILE", help="canaries over time, SVG")
    options.add_jobs(parser)
    args = parser.parse_args()
    args.parts = args.parts or (_QUICK_PARTS if args.quick else list(_PARTS))
    for part in set(args.parts) - set(_PARTS):
        parser.error(f"there is no part {part!r}; the parts are {', '.join(_PARTS)}")
    if args.plot and not {"canaries", "rivals"} & set(args.parts):
        parser.error("--plot needs the part canaries or rivals")
    return args


def _write_plot(path: Path, results: dict[str, list[Figure]], budget: float) -> None:
    panels = {}
    if "canaries" in results:
        seconds = {n: t for f in results["canaries"] for n, t in f.data["seconds"].items()}
        panels["From an empty corpus"] = {OURS.name: seconds}
    if "rivals" in results:
        panels["From the seeds"] = results["rivals"][0].data["seconds"]
    files.write_atomically(path, plot.svg(panels, budget))


def _print(figures: Sequence[Figure]) -> None:
    verdicts = {True: "met", False: "NOT MET", None: ""}
    rows = [(f.name, f.value, f.baseline, f.goal, verdicts[f.met]) for f in figures]
    print(console.table(("figure", "measured", "baseline", "goal", ""), rows, left=5))


def main() -> int:
    args = _arguments()
    interrupt_on_termination()
    folder = ROOT / "build" / "bench" / f"{source_digest()}{'-quick' if args.quick else ''}"
    if args.fresh:
        shutil.rmtree(folder, ignore_errors=True)
    bench = Bench(QUICK if args.quick else FULL, folder, args.jobs)
    results = {part: list(_PARTS[part](bench)) for part in args.parts}
    figures = [figure for part in results.values() for figure in part]
    _print(figures)
    if args.json:
        document = {"version": _JSON_VERSION, "figures": list(map(asdict, figures))}
        files.write_atomically(args.json, json.dumps(document, indent=2).encode() + b"\n")
    if args.plot:
        _write_plot(args.plot, results, bench.scale.canary_seconds)
    return FOUND if any(figure.met is False for figure in figures) else NOTHING_FOUND


if __name__ == "__main__":
    try:
        sys.exit(main())
    except UserError as error:
        console.note(f"ci/bench: {error}")
        sys.exit(BAD_CALL)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
