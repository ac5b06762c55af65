"""Merges corpora into the smallest set that keeps all the coverage that libFuzzer counts.

    rocefuzz corpus minimize TARGET DIR... -o DIR

It then shrinks the kept programs where coverage allows. The folders and archives are only read, and
the output appears whole or not at all; after a kill, the same command resumes. Crashing, slow and
unreadable files are copied to DIR.set-aside and listed. The exit status is 1 if one crashed. If
inputs cannot run for a reason of set-up, it is 2, and nothing is written.
"""

from __future__ import annotations

import argparse
import os
import shutil
from pathlib import Path
from typing import Iterable, Mapping, Sequence

from rocefuzz.commands import options
from rocefuzz.corpus import corpora, features, merging
from rocefuzz.corpus.discovery import MAX_FILE_BYTES
from rocefuzz.corpus.merging import Journal, Merger
from rocefuzz.findings import triage_files
from rocefuzz.render import print_buckets
from rocefuzz.reports import Triage, group
from rocefuzz.running import plain_run, replay
from rocefuzz.running.processes import usable_cores
from rocefuzz.running.replay import Outcome
from rocefuzz.running.targets import Catalog, Target
from rocefuzz.slurm import minimizing, scheduler
from rocefuzz.support import console, files
from rocefuzz.support.console import counted
from rocefuzz.support.errors import BAD_CALL, FOUND, NOTHING_FOUND, SetupError, UserError

_UNREADABLE = "unreadable"
_LISTED = 20
_PUBLISHED = "published"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["minimize"])
    parser.add_argument("name", metavar="TARGET", help="a name, or a target's path")
    parser.add_argument("folders", nargs="+", type=options.corpus, metavar="DIR")
    options.add_output(parser, "DIR", "a new or empty folder for the result")
    parser.add_argument("--no-shrink", action="store_true", help="keep whole inputs; much faster")
    parser.add_argument(
        "--edges-only",
        action="store_true",
        help="do not keep how often an edge is taken; the result is several times smaller",
    )
    options.add_jobs(parser)
    options.add_timeout(parser, replay.TIMEOUT_SECONDS)
    options.add_slurm(parser)
    options.add_allowances(parser)
    options.add_target_flags(parser)


class _SetAside:
    """Copies of the files that cannot be in the result, with a list of the reasons."""

    def __init__(self, output: Path) -> None:
        self.folder = output.with_name(f"{output.name}.set-aside")
        self.listing = self.folder / "list.txt"
        self.rows: list[tuple[str, str, str]] = []
        self.crashers: list[Path] = []

    def add(self, kind: str, source: Path | None, data: bytes | None, reason: str) -> None:
        copy = self.folder / kind / files.digest(data or b"")
        if data is not None and not (copy.is_file() and copy.read_bytes() == data):
            files.write_atomically(copy, data)
        if kind == merging.CRASH:
            self.crashers.append(copy)
        self.rows.append((kind, str(source or files.shown(copy)), reason))

    def tell(self) -> None:
        listing = self.listing
        heads = ("set aside as", "file", "cause")
        files.write_atomically(listing, console.table(heads, self.rows, left=3).encode())
        print("\n" + console.table(heads, self.rows[:_LISTED], left=3), end="")
        print(f"{counted(len(self.rows), 'file')} set aside; see {files.shown(listing)}")


def _listing(names: Iterable[str]) -> bytes:
    return os.fsencode("\n".join(sorted(names)))


def _is_ours(output: Path, work: Path) -> bool:
    """Whether a run that was killed just before its end had put `output` in place."""
    mark = work / _PUBLISHED
    return mark.is_file() and mark.read_bytes() == _listing(os.listdir(output))


def _check_output(output: Path, work: Path, folders: Sequence[Path]) -> None:
    if any(output.is_relative_to(folder.resolve()) for folder in folders):
        raise UserError(f"{output} is in a folder that is to be read; choose one outside")
    if any(folder.resolve().is_relative_to(work) for folder in folders):
        raise UserError(f"{work} is to be read, but would be overwritten; choose another output")
    if output.is_dir() and _is_ours(output, work):
        return
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise UserError(f"{output} is not empty; choose a new folder, or remove that one")


def _load(
    folders: Sequence[Path], target: Target, catalog: Catalog, aside: _SetAside
) -> dict[bytes, list[Path]]:
    """The distinct inputs, each with the files that hold it."""
    given = corpora.read(folders, [target], catalog)
    files.protect_inputs(aside.listing, given.listing.on_disk)
    given.listing.tell()
    for source, message in given.malformed.items():
        raw = source.read() if source.file.stat().st_size <= MAX_FILE_BYTES else None
        aside.add(_UNREADABLE, source.path, raw, message.removeprefix(f"{source.path}:").strip())
    sources: dict[bytes, list[Path]] = {}
    for item in given.inputs[target.name]:
        sources.setdefault(item.data, []).append(item.path)
    if not sources:
        given.require_well_formed()
        raise UserError(f"the folders hold no input for {target}")
    return sources


def _require_setup(rejects: Mapping[bytes, str], sources: Mapping[bytes, Sequence[Path]]) -> None:
    """Raises SetupError if sound inputs were refused: the result would lack them."""
    stuck = [data for data, flaw in rejects.items() if Outcome(refused=flaw).needs_other_setup]
    if stuck:
        raise SetupError(
            f"{counted(len(stuck), 'input')} cannot run here, so no corpus is written. "
            f"{sources[stuck[0]][0]}: {rejects[stuck[0]]}"
        )


def _set_aside(
    rejects: Mapping[bytes, str], sources: Mapping[bytes, Sequence[Path]], aside: _SetAside
) -> None:
    reasons = {
        merging.CRASH: "it gives a finding",
        merging.SLOW: f"it runs for {merging.SLOW_SECONDS} s or more",
    }
    for data, flaw in rejects.items():
        # Of the forms that shrinking made, only a crash is worth telling.
        if data in sources or flaw == merging.CRASH:
            kind = flaw if flaw in reasons else _UNREADABLE
            holders: Sequence[Path | None] = sources.get(data, ())
            for source in holders or [None]:
                aside.add(kind, source, data, reasons.get(flaw, flaw))


def _publish(kept: Sequence[bytes], work: Path, output: Path) -> None:
    listing = _listing(map(files.digest, kept))
    if output.is_dir() and _listing(os.listdir(output)) == listing:
        return
    result = work / "result"
    shutil.rmtree(result, ignore_errors=True)
    result.mkdir()
    for data in kept:
        (result / files.digest(data)).write_bytes(data)
    files.write_atomically(work / _PUBLISHED, listing)
    result.replace(output)


def _amount(batch: Sequence[bytes]) -> str:
    return f"{counted(len(batch), 'input')} ({counted(sum(map(len, batch)), 'byte')})"


def _merge(
    merger: Merger,
    sources: Mapping[bytes, Sequence[Path]],
    shrink: bool,
    delegate: merging.Delegate | None,
) -> tuple[list[bytes], int]:
    """The inputs to keep, and how many features they have."""
    merger.survey(sorted(sources, key=lambda data: (len(data), data)), delegate)
    _require_setup(merger.rejects, sources)
    kept = features.cover(merger.masks)
    covered = features.size(features.union(merger.masks.values()))
    if merger.masks and not covered:
        raise SetupError(f"{merger.runner.target} gives no coverage; build it for fuzzing")
    if shrink and kept:
        console.note(f"{_amount(kept)} have all the coverage; shrinking them")
        kept = merger.shrink(kept, delegate)
    return kept, covered


def run(args: argparse.Namespace) -> int:
    args.target = args.name
    sbatch_options = scheduler.sbatch_options(args)
    catalog = options.catalog(args)
    target = catalog.select()[0]
    output = args.output.resolve()
    work = output.with_name(f".{output.name}.work")
    _check_output(output, work, args.folders)
    aside = _SetAside(output)
    sources = _load(args.folders, target, catalog, aside)
    plain_run.check(target, args.timeout)
    work.mkdir(parents=True, exist_ok=True)
    with files.locked(work):
        runner = replay.Runner(target, timeout=args.timeout)
        journal, jobs, cluster = Journal(work, runner, not args.edges_only), args.jobs, None
        if sbatch_options is not None:
            cluster = minimizing.Cluster(journal, runner, catalog, args.jobs, sbatch_options)
            jobs = min(jobs, usable_cores())
        merger = Merger(runner, journal, catalog.schema if target.takes_programs else None, jobs)
        kept, covered = _merge(merger, sources, not args.no_shrink, cluster)
        _set_aside(merger.rejects, sources, aside)
        if kept:
            _publish(kept, work, output)
            whole, count = _amount(list(sources)), sum(map(len, sources.values()))
            whole += f" in {count:,} files" * (count > len(sources))
            print(
                console.safe(
                    f"{args.output}: {_amount(kept)} keep all {covered:,} features of {whole}"
                )
            )
        if aside.rows:
            aside.tell()
        if aside.crashers:
            taken = triage_files.triage(
                triage_files.find(aside.crashers, catalog), catalog, jobs, args.timeout
            )
            print()
            print_buckets(Triage(group(one.member for one in taken.findings), taken.notes))
        shutil.rmtree(work, ignore_errors=True)
    if not kept:
        console.note(f"rocefuzz corpus: no input is usable, so {args.output} is not written")
    return FOUND if aside.crashers else NOTHING_FOUND if kept else BAD_CALL
