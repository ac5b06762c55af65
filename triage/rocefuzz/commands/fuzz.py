"""Fuzzes targets (default: all) until the time is up or you press Ctrl-C.

It goes on after a crash, minimizes each new bucket's input, and ends with a table of the buckets
and the commands that reproduce them. Using the same --out again resumes. Words after `--` go to
libFuzzer. The exit status is 1 if a bucket that is not muted was hit or still reproduces.
"""

from __future__ import annotations

import argparse
import random
import shutil
import time
from typing import Iterator

from rocefuzz import console, files, inputs, options, symbolizer
from rocefuzz.campaign import report, session
from rocefuzz.campaign.fuzzer import Settings
from rocefuzz.campaign.history import History
from rocefuzz.campaign.lane import Lane
from rocefuzz.campaign.supervisor import Supervisor
from rocefuzz.console import counted
from rocefuzz.errors import UserError
from rocefuzz.processes import Deadline
from rocefuzz.slurm import fuzzing, scheduler
from rocefuzz.store import Store
from rocefuzz.targets import Catalog, Target

TAKES_REST = True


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
    options.add_slurm(parser)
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
    lane = Lane(target, store.corpus(target), store.lane_work(target.name), args.seed)
    lane.tidy()
    for data in _seeds(target, catalog, args):
        if end.passed():
            break
        lane.add_seed(data)
    lane.rescan()
    return lane


def run(args: argparse.Namespace) -> int:
    began, end = time.monotonic(), Deadline(args.time)
    settings = Settings.parse(args.rest)
    sbatch_options = scheduler.sbatch_options(args)
    catalog = options.catalog(args)
    targets = catalog.select(args.targets)
    symbolizer.shared()
    for folder in args.corpus:
        if not folder.exists():
            raise UserError(f"--corpus {folder}: no such folder")
    args.seed = random.randrange(1 << 31) if args.seed is None else args.seed
    store = Store(args.out, args.mutes)
    with store.writing(), session.temporary_files_in(store):
        if sbatch_options is not None:
            campaign = fuzzing.Campaign(store, catalog, targets, args)
            return campaign.run(lambda target: _seeds(target, catalog, args), sbatch_options)
        lanes = [_lane(target, store, catalog, args, end) for target in targets]
        store.begin_run()
        console.note(
            f"Fuzzing {', '.join(target.name for target in targets)} on "
            f"{counted(args.jobs, 'core')} (sanitizer {targets[0].sanitizer}, "
            f"commit {targets[0].commit}, --seed {args.seed})"
        )
        supervisor = Supervisor(lanes, store, catalog, settings, args.jobs, end)
        refresh = session.every(report.REFRESH_SECONDS, lambda: report.write(store))
        session.supervise(supervisor, args.time, History(store.root), [refresh])
        status = session.conclude(lanes, store, time.monotonic() - began, supervisor.error)
        for lane in lanes:
            shutil.rmtree(lane.seeds)
    return status
