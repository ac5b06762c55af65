"""Merges corpora into the smallest set that keeps every edge and protocol transition.

    rocefuzz corpus minimize TARGET DIR... -o DIR

It then shrinks the kept programs where coverage allows. The folders are only read, and the output
appears whole or not at all; after a kill, the same command resumes. Crashing, slow and unreadable
files are copied to DIR.set-aside and listed. The exit status is 1 if one crashed.
"""

from __future__ import annotations

import argparse
import shutil
from pathlib import Path
from typing import Mapping, Sequence

from rocefuzz import console, distiller, features, files, inputs, intake, options, replay
from rocefuzz.console import counted
from rocefuzz.distiller import Distiller, Journal
from rocefuzz.errors import FOUND, NOTHING_FOUND, SetupError, UserError
from rocefuzz.reports import Triage, group
from rocefuzz.targets import Catalog, Target

_UNREADABLE = "unreadable"
_LISTED = 20


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["minimize"])
    parser.add_argument("name", metavar="TARGET", help="a name, or a target's path")
    parser.add_argument("folders", nargs="+", type=options.path, metavar="DIR")
    options.add_output(parser, "DIR", "a new or empty folder for the result")
    parser.add_argument("--no-shrink", action="store_true", help="keep whole inputs; much faster")
    options.add_jobs(parser)
    options.add_timeout(parser, replay.TIMEOUT_SECONDS)
    options.add_target_flags(parser)


class _SetAside:
    """Copies of the files that cannot be in the result, with a list of the reasons."""

    def __init__(self, output: Path) -> None:
        self.folder = output.with_name(f"{output.name}.set-aside")
        self.rows: list[tuple[str, str, str]] = []
        self.crashers: list[Path] = []

    def add(self, kind: str, source: Path | None, data: bytes | None, reason: str) -> None:
        copy = self.folder / kind / files.digest(data or b"")
        if data is not None:
            files.write_atomically(copy, data)
        if kind == distiller.CRASH:
            self.crashers.append(copy)
        self.rows.append((kind, str(source or files.shown(copy)), reason))

    def tell(self) -> None:
        listing = self.folder / "list.txt"
        heads = ("set aside as", "file", "cause")
        files.write_atomically(listing, console.table(heads, self.rows, left=3).encode())
        print("\n" + console.table(heads, self.rows[:_LISTED], left=3), end="")
        print(f"{counted(len(self.rows), 'file')} set aside; see {files.shown(listing)}")


def _check_output(output: Path, folders: Sequence[Path]) -> None:
    if any(output.is_relative_to(folder.resolve()) for folder in folders):
        raise UserError(f"{output} is in a folder that is to be read; choose one outside")
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise UserError(f"{output} is not empty; choose a new folder, or remove that one")


def _load(
    folders: Sequence[Path], target: Target, catalog: Catalog, aside: _SetAside
) -> dict[bytes, Path]:
    """The distinct inputs, each with the first file that held it."""
    sources: dict[bytes, Path] = {}
    own = filter(None, (inputs.corpus_folder(folder, target, catalog) for folder in folders))
    for path in (path for folder in own for path in files.walk(folder)):
        raw = None
        try:
            raw = inputs.read_bytes(path)
            sources.setdefault(inputs.from_bytes(path, raw, catalog).data, path)
        except SetupError:
            raise
        except UserError as error:
            aside.add(_UNREADABLE, path, raw, str(error).removeprefix(f"{path}:").strip())
    if not sources and not aside.rows:
        raise UserError(f"the folders hold no input for {target}")
    return sources


def _set_aside(
    rejects: Mapping[bytes, str], sources: Mapping[bytes, Path], aside: _SetAside
) -> None:
    reasons = {
        distiller.CRASH: "it gives a finding",
        distiller.SLOW: f"it runs for {distiller.SLOW_SECONDS} s or more",
    }
    for data, flaw in rejects.items():
        # Of the forms that shrinking made, only a crash is worth telling.
        if data in sources or flaw == distiller.CRASH:
            kind = flaw if flaw in reasons else _UNREADABLE
            aside.add(kind, sources.get(data), data, reasons.get(flaw, flaw))


def _publish(kept: Sequence[bytes], work: Path, output: Path) -> None:
    result = work / "result"
    shutil.rmtree(result, ignore_errors=True)
    result.mkdir()
    for data in kept:
        (result / files.digest(data)).write_bytes(data)
    result.replace(output)


def _amount(batch: Sequence[bytes]) -> str:
    return f"{counted(len(batch), 'input')} ({counted(sum(map(len, batch)), 'byte')})"


def run(args: argparse.Namespace) -> int:
    args.target = args.name
    catalog = options.catalog(args)
    target = catalog.select()[0]
    output = args.output.resolve()
    _check_output(output, args.folders)
    aside = _SetAside(output)
    sources = _load(args.folders, target, catalog, aside)
    work = output.with_name(f".{output.name}.work")
    work.mkdir(parents=True, exist_ok=True)
    with files.locked(work):
        runner = replay.Runner(target, timeout=args.timeout)
        schema = catalog.schema if target.takes_programs else None
        still = Distiller(runner, Journal(work, runner), schema, args.jobs)
        still.survey(sorted(sources, key=lambda data: (len(data), data)))
        kept = features.cover(still.masks)
        covered = features.size(features.union(still.masks.values()))
        if not args.no_shrink:
            console.note(f"{_amount(kept)} have all the coverage; shrinking them")
            kept = still.shrink(kept)
        _set_aside(still.rejects, sources, aside)
        _publish(kept, work, output)
        shutil.rmtree(work)
    print(
        f"{args.output}: {_amount(kept)} keep all {covered:,} features of {_amount(list(sources))}"
    )
    if aside.rows:
        aside.tell()
    if aside.crashers:
        taken = intake.take_in(aside.crashers, catalog, args.jobs, args.timeout)
        print()
        console.print_buckets(Triage(group(item.member for item in taken.findings), taken.notes))
    return FOUND if aside.crashers else NOTHING_FOUND
