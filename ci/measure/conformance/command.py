"""Compares the engine with Linux's rxe. The exit status is 1 for a new difference or a gap."""

from __future__ import annotations

import argparse
import functools
import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterator, Sequence

from measure.conformance import coverage, guest, paring, scenarios
from measure.project import ASAN, ROOT
from rocefuzz.commands import options
from rocefuzz.comparison import known, output, running, verdict
from rocefuzz.corpus import discovery, inputs
from rocefuzz.export import source, toolchain
from rocefuzz.running.processes import Deadline, in_parallel
from rocefuzz.running.targets import Catalog
from rocefuzz.support import console, files, layout
from rocefuzz.support.errors import FOUND, NOTHING_FOUND, UserError

PROGRAMS = 500
_GOOD_STATUS = "status 0"


@dataclass
class Case:
    path: Path
    export: source.Export
    #: Named by the digest of its source, so that a result is never taken for another program's.
    binary: Path
    ours: list[output.Output] = field(default_factory=list)
    theirs: list[output.Output] = field(default_factory=list)

    def judge(self) -> verdict.Verdict:
        return verdict.judge(self.export, self.ours, self.theirs)


def _generated(folder: Path, seed: int) -> Iterator[Path]:
    for name, text in scenarios.programs(seed):
        path = folder / "programs" / f"{seed}-{name}.txtpb"
        files.write_atomically(path, text.encode())
        yield path


def _pared(paths: Sequence[Path], folder: Path, catalog: Catalog, jobs: int) -> Iterator[Path]:
    texts = in_parallel(lambda path: paring.pared(path, catalog), paths, jobs, Deadline())
    for text in filter(None, console.metered("Paring", texts, len(paths))):
        path = folder / "programs" / f"pared-{files.digest(text.encode())[:12]}.txtpb"
        files.write_atomically(path, text.encode())
        yield path


def _choose(paths: Iterator[Path], count: int | None, folder: Path, catalog: Catalog) -> list[Case]:
    """The programs that can be exported in full and give a completion, without duplicates."""
    cases: dict[str, Case] = {}
    passed_over = 0
    for path in paths:
        export = source.export(inputs.load_one(path, catalog), catalog)
        calls = export.source[export.source.index("\nint main(") :]
        calls = "".join(x for x in calls.splitlines() if not x.lstrip().startswith(("/*", "*")))
        completes = any(request.status for request in export.requests.values())
        if export.left_out or not completes or calls in cases:
            passed_over += 1
            continue
        cases[calls] = Case(path, export, folder / "runs" / files.digest(export.source.encode()))
        if len(cases) == count:
            break
    console.note(f"{len(cases):,} programs, and {passed_over:,} more that are not worth comparing")
    return list(cases.values())


@functools.lru_cache(maxsize=None)
def _engine_digest() -> str:
    libraries = discovery.files_below(layout.own_prefix() / "lib" / "rocefuzz")
    return files.digest(b"".join(path.read_bytes() for path in libraries))


def _stored(path: Path) -> output.Output:
    """What a program printed, and then a line for how it ended."""
    text = path.read_text(errors="replace")
    last = text.splitlines()[-1]
    return output.parse(text, "" if last == _GOOD_STATUS else last)


def _run_on_engine(case: Case, deadline: Deadline) -> None:
    if not case.binary.exists():
        toolchain.build(case.export.source, case.binary)
    path = case.binary.with_suffix(f".engine-{_engine_digest()[:12]}-{len(case.ours)}")
    if not path.exists():
        result = running.on_engine(case.binary, case.export.ipv6, deadline)
        last = _GOOD_STATUS if result.end in ("whole", "early") else result.end
        files.write_atomically(path, os.fsencode(f"{result.text}{last}\n"))
    case.ours.append(_stored(path))


def _run_once_more(cases: Sequence[Case], folder: Path, jobs: int) -> None:
    deadline = Deadline()
    runs = in_parallel(lambda case: _run_on_engine(case, deadline), cases, jobs, deadline)
    list(console.metered("the engine", runs, len(cases)))
    results = [case.binary.with_suffix(f".rxe-{len(case.theirs)}") for case in cases]
    guest.run(folder / "runs", results)
    for case, path in zip(cases, results):
        case.theirs.append(_stored(path))


def _report(cases: Sequence[Case], generated: bool) -> int:
    verdicts = [case.judge() for case in cases]
    for case, result in zip(cases, verdicts):
        if result.new or result.runs > 1:
            lines = [f"{files.shown(case.path)}: {result.summary()}", *result.details()]
            print(console.safe("\n  ".join(lines)))
    table, gaps = coverage.measure([(c.export, v.ours, v.theirs) for c, v in zip(cases, verdicts)])
    seen = Counter(name for result in verdicts for name in result.known)
    print(f"\n{table}")
    print(console.table(("Known difference", "Programs"), ((n, seen[n]) for n in known.NAMES)))
    new = sum(bool(result.new) for result in verdicts)
    same = sum(not result.new and not result.known for result in verdicts)
    print(
        f"{len(cases)} programs: {same} the same, {len(cases) - same - new} with known differences"
        f" only, {new} with new ones"
    )
    if any(result.ours.end == result.theirs.end == "early" for result in verdicts):
        gaps.append("the rest of a program that both sides ended early")
    if generated and gaps:
        print(f"Not covered: {', '.join(gaps)}")
    return FOUND if new or (generated and gaps) else NOTHING_FOUND


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="*", type=options.path, metavar="INPUT", help="in place of generated ones"
    )
    parser.add_argument("--count", type=options.positive, default=PROGRAMS, metavar="N")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="for other programs")
    parser.add_argument(
        "--pare", action="store_true", help="first cuts from each INPUT what would be left out"
    )


def run(args: argparse.Namespace) -> int:
    layout.set_prefix(str((ROOT / (os.environ.get("ROCEFUZZ_BUILD") or ASAN.root)).resolve()))
    catalog = Catalog(layout.Build.at(None), chosen="post_send")
    folder = layout.own_prefix() / "conformance"
    (folder / "runs").mkdir(parents=True, exist_ok=True)
    with files.locked(folder):
        if args.inputs:
            paths = [found.path for found in inputs.find(args.inputs, catalog).sources]
            whole = _pared(paths, folder, catalog, args.jobs) if args.pare else iter(paths)
            cases = _choose(whole, None, folder, catalog)
        else:
            cases = _choose(_generated(folder, args.seed), args.count, folder, catalog)
        if not cases:
            raise UserError("no program can be exported in full and gives a completion")
        due = cases
        for _ in range(verdict.RUNS):
            _run_once_more(due, folder, args.jobs)
            due = [case for case in due if case.judge().new]
    return _report(cases, not args.inputs)
