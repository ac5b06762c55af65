"""Fuzzes targets (default: all) until the time is up or you press Ctrl-C.

It goes on after a crash, minimizes each new bucket's input, and ends with a table of the buckets
and the commands that reproduce them. Using the same --out again resumes. Words after `--` go to
libFuzzer. The exit status is 1 if a bucket that is not muted was hit or still reproduces.
"""

from __future__ import annotations

import argparse
import contextlib
import random
import shutil
import signal
import tempfile
import time
from typing import Iterator, Sequence

from rocefuzz import console, files, inputs, options, symbolizer
from rocefuzz.campaign.fuzzer import Settings
from rocefuzz.campaign.lane import Lane
from rocefuzz.campaign.progress import Progress, clock, lane_table
from rocefuzz.campaign.supervisor import Supervisor
from rocefuzz.console import counted
from rocefuzz.errors import FOUND, NOTHING_FOUND, UserError
from rocefuzz.processes import Deadline
from rocefuzz.reports import Triage
from rocefuzz.store import Store
from rocefuzz.targets import Catalog, Target

TAKES_REST = True
_DRAW_SECONDS = 0.25


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("targets", nargs="*", metavar="TARGET", help="a name, or a target's path")
    parser.add_argument(
        "--time", type=options.seconds, metavar="SECONDS", help="wall time for the whole command"
    )
    options.add_jobs(parser)
    options.add_store_flags(
        parser, "where the corpus and buckets go (default: %(default)s)", options.DEFAULT_OUT
    )
    parser.add_argument("--seed", type=int, metavar="N", help="the seed of all random choices")
    parser.add_argument(
        "--corpus",
        type=options.path,
        action="append",
        default=[],
        metavar="DIR",
        help="start from these inputs too; the folder is only read (may be repeated)",
    )
    parser.add_argument(
        "--empty-corpus", action="store_true", help="leave out the seeds and corpus that we ship"
    )
    options.add_target_flags(parser)


def _seeds(target: Target, catalog: Catalog, args: argparse.Namespace) -> Iterator[bytes]:
    shipped = catalog.build.corpus(target.name, "seeds", "grown", "regressions")
    own = [inputs.corpus_folder(folder, target, catalog) for folder in args.corpus]
    for folder in [*([] if args.empty_corpus else shipped), *filter(None, own)]:
        for path in files.walk(folder):
            data = inputs.load(path, catalog).data
            if 0 < target.max_len < len(data):
                console.note(f"{path} is left out: {target} takes {target.max_len:,} bytes at most")
            elif data:
                yield data


def _lane(
    target: Target, store: Store, catalog: Catalog, args: argparse.Namespace, end: Deadline
) -> Lane:
    lane = Lane(target, store.corpus(target), store.work() / "targets" / target.name, args.seed)
    for data in _seeds(target, catalog, args):
        if end.passed():
            break
        lane.add_seed(data)
    lane.rescan()
    return lane


@contextlib.contextmanager
def _temporary_files_in(store: Store) -> Iterator[None]:
    """Keeps them where the next run clears them away, should this one be killed."""
    folder = store.work().absolute() / "tmp"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    tempfile.tempdir = str(folder)
    try:
        yield
    finally:
        tempfile.tempdir = None
        shutil.rmtree(folder, ignore_errors=True)


def _supervise(supervisor: Supervisor, limit: float | None) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: supervisor.stop())
    try:
        with Progress(supervisor.lanes, limit) as progress:
            supervisor.start()
            ended = False
            while not ended:
                progress.draw()
                ended = supervisor.wait(_DRAW_SECONDS)
                while supervisor.news:
                    progress.say(supervisor.news.popleft())
    finally:
        supervisor.stop()
        supervisor.join()


def _summarize(lanes: Sequence[Lane], store: Store, seconds: float) -> int:
    buckets = store.buckets()
    failing = [bucket for bucket in buckets if bucket.id in store.seen and not bucket.muted]
    print(lane_table(lanes))
    if buckets:
        console.print_buckets(Triage(buckets))
        print()
    muted = len(store.seen) - len(failing)
    found = f"Found {counted(len(failing), 'bucket')}" if failing else "Nothing found"
    but = f", apart from {counted(muted, 'muted bucket')}," if muted else ""
    runs = counted(sum(lane.figures.runs for lane in lanes), "run")
    print(f"{found}{but} in {clock(seconds)} and {runs}. The campaign is in {store.root}.")
    return FOUND if failing else NOTHING_FOUND


def run(args: argparse.Namespace) -> int:
    began, end = time.monotonic(), Deadline(args.time)
    settings = Settings.parse(args.rest)
    catalog = options.catalog(args)
    targets = catalog.select(args.targets)
    symbolizer.shared()
    for folder in args.corpus:
        if not folder.exists():
            raise UserError(f"--corpus {folder}: no such folder")
    args.seed = random.randrange(1 << 31) if args.seed is None else args.seed
    store = Store(args.out, args.mutes)
    with store.writing(), _temporary_files_in(store):
        lanes = [_lane(target, store, catalog, args, end) for target in targets]
        store.begin_run()
        console.note(
            f"Fuzzing {', '.join(target.name for target in targets)} on "
            f"{counted(args.jobs, 'core')} (sanitizer {targets[0].sanitizer}, "
            f"commit {targets[0].commit}, --seed {args.seed})"
        )
        supervisor = Supervisor(lanes, store, catalog, settings, args.jobs, end)
        _supervise(supervisor, args.time)
        if supervisor.error and not store.seen:
            raise supervisor.error
        status = _summarize(lanes, store, time.monotonic() - began)
        for lane in lanes:
            shutil.rmtree(lane.seeds)
    if supervisor.error:
        raise supervisor.error
    return status
