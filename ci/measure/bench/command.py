"""Measures the figures of docs/performance.md, each beside its baseline, and prints a table.

Every measurement is kept in build/bench until the sources change, so running it again resumes. It
exits 1 if a goal is not met.
"""

from __future__ import annotations

import argparse
import json
import shutil
from dataclasses import asdict, replace

from measure.bench import corpus, coverage, guest, host, mutants, plot, programs, soak, speed
from measure.bench import time_to_bug, triage
from measure.bench.session import FULL, QUICK, Bench, folder_for
from measure.figures import report
from rocefuzz.commands import options
from rocefuzz.support import files
from rocefuzz.support.errors import UserError

#: A part is a function that takes the Bench and yields figures.
PARTS = {
    "engine": speed.of_engine,
    "rates": speed.of_targets,
    "programs": programs.figures,
    "coverage": coverage.figures,
    "canaries": time_to_bug.from_empty_corpus,
    "mutants": mutants.figures,
    "rivals": time_to_bug.against_rivals,
    "host": host.figures,
    "guest": guest.figures,
    "soak": soak.figures,
    "corpus": corpus.figures,
    "triage": triage.figures,
}
_QUICK_PARTS = ("engine", "rates", "canaries")
_JSON_VERSION = 1


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    add("--quick", action="store_true", help=f"short runs; by default of {', '.join(_QUICK_PARTS)}")
    add("--fresh", action="store_true", help="forget earlier measurements")
    add("--json", type=options.path, metavar="FILE", help="write all measurements")
    add("--plot", type=options.path, metavar="FILE", help="draw the canaries over time, as SVG")
    add("--target", help="soak and corpus: only this target, by its name or its path")
    add(
        "--seconds",
        type=options.seconds,
        help="the CPU time of fuzzing for each target of soak, or each mutant",
    )
    add("--count", type=options.positive, metavar="N", help="mutants: how many are drawn")
    add(
        "--patches",
        type=options.path,
        nargs="+",
        default=(),
        metavar="FILE",
        help="mutants: these, in place of random ones",
    )
    add("--inputs", type=options.positive, metavar="N", help="corpus: the smaller number of inputs")
    add("--seed", type=int, metavar="N", help="give the fuzzer and the mutants this seed alone")


def run(args: argparse.Namespace) -> int:
    parts = args.parts or (_QUICK_PARTS if args.quick else list(PARTS))
    for part in set(parts) - set(PARTS):
        raise UserError(f"there is no part {part!r}; the parts are {', '.join(PARTS)}")
    if args.plot and not set(plot.TITLES) & set(parts):
        raise UserError(f"--plot needs the part {' or '.join(plot.TITLES)}")
    scale = QUICK if args.quick else FULL
    scale = replace(
        scale,
        seeds=scale.seeds if args.seed is None else (args.seed,),
        soak_seconds=args.seconds or scale.soak_seconds,
        mutant_seconds=args.seconds or scale.mutant_seconds,
        mutants=args.count or scale.mutants,
        corpus_inputs=args.inputs or scale.corpus_inputs,
    )
    bench = Bench(scale, folder_for(scale), args.jobs, args.target, args.patches)
    if args.fresh:
        shutil.rmtree(bench.folder, ignore_errors=True)
    results = {part: list(PARTS[part](bench)) for part in parts}
    figures = [figure for part in results.values() for figure in part]
    status = report(figures)
    if args.json:
        document = {"version": _JSON_VERSION, "figures": list(map(asdict, figures))}
        files.write_atomically(args.json, json.dumps(document, indent=2).encode() + b"\n")
    if args.plot:
        files.write_atomically(args.plot, plot.svg(plot.panels(results), scale.canary_seconds))
    return status
