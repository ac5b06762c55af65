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
import os
import sys
import tempfile
from pathlib import Path
from typing import Iterator, Sequence

from rocefuzz.commands import options
from rocefuzz.corpus import corpora, source_coverage
from rocefuzz.corpus.corpora import Corpora
from rocefuzz.corpus.discovery import Listing
from rocefuzz.corpus.inputs import Input
from rocefuzz.corpus.source_coverage import Counts
from rocefuzz.corpus.target_choice import Verdict
from rocefuzz.running import builder, replay
from rocefuzz.running.processes import Deadline, in_groups, in_parallel
from rocefuzz.running.targets import Catalog, Target
from rocefuzz.support import console, files, layout
from rocefuzz.support.errors import FOUND, NOTHING_FOUND, SetupError, UserError
from rocefuzz.support.layout import TARGET_PREFIX, Build

_INPUTS_A_TASK = 256
_JSON_VERSION = 1


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("targets", nargs="*", metavar="TARGET", help="a name, or a target's path")
    parser.add_argument(
        "--corpus",
        type=options.corpus,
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
    options.add_allowances(parser)
    options.add_target_flags(parser)


def _is_a_path(word: str) -> bool:
    return "/" in word or layout.is_executable(Path(word))


def _coverage_build(args: argparse.Namespace) -> Build:
    """The build that the user named, or else our checkout's, made now."""
    own, checkout = Build.at(args.build), layout.source_root()
    words = [*args.targets, *filter(None, [args.target])]
    if args.build or (words and all(_is_a_path(word) for word in words)):
        return own
    if checkout is None:
        raise SetupError("name a build of the `coverage` preset with --build")
    known = own.targets()
    names = [word.removeprefix(TARGET_PREFIX) for word in words if not _is_a_path(word)]
    for name in (name for name in names if known and name not in known):
        raise UserError(f"there is no target {name!r}; {own.bin} has {', '.join(known)}")
    console.note("Bringing the coverage build up to date")
    return builder.build(checkout, "coverage", names or list(known), args.jobs)


def _inputs(targets: Sequence[Target], catalog: Catalog, args: argparse.Namespace) -> Corpora:
    if not args.corpus:
        return Corpora(Listing(), {one.name: corpora.shipped(one, catalog) for one in targets})
    given = corpora.read(args.corpus, targets, catalog)
    given.require_well_formed()
    given.listing.tell()
    pages = args.html.resolve()
    if any(source.file.resolve().is_relative_to(pages) for source in given.listing.sources):
        raise UserError(f"--html {args.html} holds inputs; name a new or empty folder")
    return given


def _replay(
    target: Target, items: Sequence[Input], folder: Path, deadline: Deadline
) -> list[Verdict]:
    """Leaves the profile of the inputs that give no finding in `folder`."""
    variables = {
        "LLVM_PROFILE_FILE": str(folder / "%p.profraw"),
        "ROCEFUZZ_TRANSITIONS": str(folder / "transitions"),
    }
    if target.programs:
        variables = {"ROCEFUZZ_PROFILES": str(folder)}
    runner = replay.Runner(target, deadline, variables=variables)
    failed: list[Verdict] = []
    while True:
        # A process that dies takes its profile along, so the survivors run again by themselves.
        for path in folder.iterdir():
            path.unlink()
        outcomes = list(runner.run_each([item.data for item in items]))
        verdicts = [Verdict(item, target, outcome) for item, outcome in zip(items, outcomes)]
        items = [verdict.item for verdict in verdicts if not verdict.outcome.died]
        if len(items) == len(verdicts):
            return failed + verdicts
        failed += [verdict for verdict in verdicts if verdict.outcome.died]


def _replay_all(
    targets: Sequence[Target], given: Corpora, scratch: Path, jobs: int
) -> list[Verdict]:
    deadline = Deadline()
    tasks = [
        (target, group, Path(tempfile.mkdtemp(dir=scratch)), deadline)
        for target in targets
        for group in in_groups(given.inputs[target.name], _INPUTS_A_TASK)
    ]
    done = in_parallel(lambda task: _replay(*task), tasks, jobs, deadline)
    return [one for verdicts in console.metered("Batches", done, len(tasks)) for one in verdicts]


def _binaries(targets: Sequence[Target], catalog: Catalog, scratch: Path) -> list[Path]:
    """Of whole programs, these are the executables and libraries that have written a profile."""
    names = {name for path in scratch.glob("*/modules") for name in path.read_bytes().split(b"\0")}
    binaries = [Path(os.fsdecode(name)) for name in sorted(filter(None, names))]
    if ours := [target.path for target in targets if not target.programs]:
        return [*ours, *catalog.plugins, *binaries]
    if not binaries:
        raise SetupError("the programs have no lines to count; build them with CC=rocefuzz-cc")
    return binaries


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
    catalog = options.catalog(args, _coverage_build(args))
    targets = catalog.select(args.targets)
    for target in targets:
        if not target.programs:
            source_coverage.check_instrumented(target.path)
    given = _inputs(targets, catalog, args)
    if not any(given.inputs.values()):
        raise UserError("there is no input to measure; name a folder of them with --corpus")
    with tempfile.TemporaryDirectory(prefix="rocefuzz-") as folder:
        scratch = Path(folder)
        verdicts = _replay_all(targets, given, scratch, args.jobs)
        failed = [verdict.item.path for verdict in verdicts if verdict.outcome.died]
        for path in failed:
            console.note(f"{path} gives a finding, and is left out")
        corpora.tell_refused(verdicts, catalog)
        if count := sum(not (one.outcome.died or one.outcome.refused) for one in verdicts):
            profile = source_coverage.Profile(scratch, _binaries(targets, catalog, scratch))
            profile.write_html(args.html)
            _print(profile.by_file(), _transitions(scratch), args.json)
            pages = files.shown(args.html / "index.html")
            console.note(f"Measured {console.counted(count, 'input')}; see {pages}")
    return FOUND if failed else NOTHING_FOUND
