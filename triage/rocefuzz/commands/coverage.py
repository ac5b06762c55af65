"""Measures which code, and which protocol transitions, a corpus reaches.

It replays the corpus that we ship, or each --corpus, on the targets of the coverage build, which in
a checkout it first brings up to date. It prints a table by file and the transitions not yet
reached, and writes llvm-cov's pages. A --corpus may be a campaign's folder. Crashing inputs are
left out, and make the exit status 1.
"""

from __future__ import annotations

import argparse
import collections
import json
import sys
import tempfile
from pathlib import Path
from typing import Iterator, Sequence

from rocefuzz import builder, console, files, inputs, layout, options, replay, source_coverage
from rocefuzz.errors import FOUND, NOTHING_FOUND, SetupError, UserError
from rocefuzz.inputs import Input
from rocefuzz.layout import TARGET_PREFIX, Build
from rocefuzz.processes import Deadline, in_groups, in_parallel
from rocefuzz.source_coverage import Counts
from rocefuzz.targets import Catalog, Target

_INPUTS_A_TASK = 256
_JSON_VERSION = 1


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("targets", nargs="*", metavar="TARGET", help="a name, or a target's path")
    parser.add_argument(
        "--corpus",
        type=options.path,
        action="append",
        default=[],
        metavar="DIR",
        help="measure these inputs, in place of those that we ship (may be repeated)",
    )
    parser.add_argument(
        "--html",
        type=options.path,
        default=options.DEFAULT_OUT / "coverage",
        metavar="DIR",
        help="where the pages go (default: %(default)s)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    options.add_jobs(parser)
    options.add_target_flags(parser)


def _coverage_build(args: argparse.Namespace) -> Build:
    """The build that the user named, or else our checkout's, made now."""
    own, checkout = Build.at(args.build), layout.source_root()
    words = [*args.targets, *filter(None, [args.target])]
    if args.build or (words and all("/" in word for word in words)):
        return own
    if checkout is None:
        raise SetupError("name a build of the `coverage` preset with --build")
    known = own.targets()
    names = [word.removeprefix(TARGET_PREFIX) for word in words if "/" not in word]
    for name in (name for name in names if known and name not in known):
        raise UserError(f"there is no target {name!r}; {own.bin} has {', '.join(known)}")
    console.note("Bringing the coverage build up to date")
    return builder.build(checkout, "coverage", names or list(known), args.jobs)


def _inputs(target: Target, catalog: Catalog, folders: Sequence[Path]) -> list[Input]:
    chosen = [inputs.corpus_folder(folder, target, catalog) for folder in folders]
    shipped = catalog.build.corpus(target.name, "seeds", "grown", "regressions")
    paths = [path for folder in filter(None, chosen or shipped) for path in files.walk(folder)]
    return [inputs.load(path, catalog) for path in paths]


def _replay(target: Target, items: Sequence[Input], folder: Path, deadline: Deadline) -> list[Path]:
    """Leaves the profile of the inputs that pass in `folder`, and returns the others."""
    variables = {
        "LLVM_PROFILE_FILE": str(folder / "%p.profraw"),
        "ROCEFUZZ_TRANSITIONS": str(folder / "transitions"),
    }
    runner = replay.Runner(target, deadline, variables=variables)
    failed: list[Path] = []
    while True:
        # A process that dies takes its profile along, so the survivors run again by themselves.
        for path in folder.iterdir():
            path.unlink()
        outcomes = list(zip(items, list(runner.run_each([item.data for item in items]))))
        items = [item for item, outcome in outcomes if not outcome.findings]
        if len(items) == len(outcomes):
            return failed
        failed += [item.path for item, outcome in outcomes if outcome.findings]


def _replay_all(
    corpora: Sequence[tuple[Target, list[Input]]], scratch: Path, jobs: int
) -> list[Path]:
    deadline = Deadline()
    tasks = [
        (target, group, Path(tempfile.mkdtemp(dir=scratch)), deadline)
        for target, items in corpora
        for group in in_groups(items, _INPUTS_A_TASK)
    ]
    done = in_parallel(lambda task: _replay(*task), tasks, jobs, deadline)
    return [path for paths in console.metered("Batches", done, len(tasks)) for path in paths]


def _transitions(scratch: Path) -> dict[str, int]:
    counts: collections.Counter[str] = collections.Counter()
    for path in scratch.glob("*/transitions"):
        for line in path.read_text(errors="replace").splitlines():
            count, _, name = line.partition("\t")
            counts[name] += int(count)
    return dict(counts)


def _rows(by_file: dict[str, Counts]) -> Iterator[tuple[str, ...]]:
    """Each file, then each folder's sum, then the whole."""
    for name, counts in {**by_file, **source_coverage.by_folder(by_file)}.items():
        yield (name, *counts.cells())


def _print(by_file: dict[str, Counts], transitions: dict[str, int], as_json: bool) -> None:
    missed = sorted(name for name, count in transitions.items() if not count)
    if as_json:
        document = {
            "version": _JSON_VERSION,
            "files": {name: counts.as_dict() for name, counts in by_file.items()},
            "folders": {n: c.as_dict() for n, c in source_coverage.by_folder(by_file).items()},
            "transitions": {"count": len(transitions), "not_reached": missed},
        }
        print(json.dumps(document, indent=2))
        return
    if missed:
        print(console.safe("Transitions not reached:\n  " + "\n  ".join(missed) + "\n"))
    sys.stdout.write(
        console.table(("file", "lines", "", "branches", "", "functions", ""), _rows(by_file))
    )
    if transitions:
        print(f"\nTransitions reached: {len(transitions) - len(missed):,} of {len(transitions):,}")


def run(args: argparse.Namespace) -> int:
    for folder in (folder for folder in args.corpus if not folder.exists()):
        raise UserError(f"--corpus {folder}: no such folder")
    catalog = options.catalog(args, _coverage_build(args))
    targets = catalog.select(args.targets)
    for target in targets:
        source_coverage.check_instrumented(target.path)
    corpora = [(target, _inputs(target, catalog, args.corpus)) for target in targets]
    count = sum(len(items) for _, items in corpora)
    if not count:
        raise UserError("there is no input to measure; name a folder of them with --corpus")
    with tempfile.TemporaryDirectory(prefix="rocefuzz-") as folder:
        scratch = Path(folder)
        failed = _replay_all(corpora, scratch, args.jobs)
        for path in failed:
            console.note(f"{path} gives a finding, and is left out")
        if len(failed) < count:
            binaries = [*(target.path for target in targets), *catalog.plugins]
            profile = source_coverage.Profile(scratch, binaries)
            profile.write_html(args.html)
            _print(profile.by_file(), _transitions(scratch), args.json)
            pages = files.shown(args.html / "index.html")
            console.note(f"Measured {console.counted(count - len(failed), 'input')}; see {pages}")
    return FOUND if failed else NOTHING_FOUND
