"""Fuzzes targets (default: all), or your own programs, until the time is up or you press Ctrl-C.

It goes on after a crash, minimizes each new bucket's input, and ends with a table of the buckets
and the commands that reproduce them. Using the same --out again resumes. Words after `--` go to
libFuzzer. The exit status is 1 if a bucket that is not muted was hit or still reproduces. It is 2
if a workload fails without any fault, or if a target was not really tested.
"""

from __future__ import annotations

import argparse
import os
import random
import shutil
import time
from typing import Sequence

from rocefuzz.campaign import bad_peer, report, session
from rocefuzz.campaign.fuzzed_target import FuzzedTarget
from rocefuzz.campaign.fuzzer import Settings
from rocefuzz.campaign.history import History
from rocefuzz.campaign.preflight import Preflight
from rocefuzz.campaign.supervisor import Supervisor
from rocefuzz.commands import options
from rocefuzz.corpus import corpora, discovery
from rocefuzz.corpus.corpora import Corpora
from rocefuzz.findings.store import Store
from rocefuzz.running import symbolizer
from rocefuzz.running.targets import Catalog, Target
from rocefuzz.slurm import fuzzing, scheduler
from rocefuzz.support import console, files
from rocefuzz.support.console import counted
from rocefuzz.support.errors import UserError

TAKES_REST = True


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("targets", nargs="*", metavar="TARGET", help="a name, or a target's path")
    parser.add_argument(
        "--time", type=options.seconds, metavar="SECONDS", help="wall time for the search"
    )
    options.add_jobs(parser)
    options.add_store_flags(
        parser, "where the corpus and buckets go (default: %(default)s)", options.DEFAULT_OUT
    )
    parser.add_argument("--seed", type=int, metavar="N", help="the seed of all random choices")
    parser.add_argument(
        "--corpus",
        type=options.corpus,
        action="append",
        default=[],
        metavar="DIR",
        help="start from this folder or archive too, which is only read (may be repeated)",
    )
    parser.add_argument(
        "--empty-corpus", action="store_true", help="leave out the seeds and corpus that we ship"
    )
    parser.add_argument("--json", action="store_true", help="print JSON in place of the summary")
    bad_peer.add_flag(parser)
    options.add_commands(parser)
    options.add_slurm(parser)
    options.add_allowances(parser)
    options.add_target_flags(parser)


def _kept_commands(store: Store, args: argparse.Namespace) -> list[str]:
    """The target for --server and --client, which the campaign keeps for its buckets."""
    commands = options.commands(args)
    if commands is None:
        return []
    path = store.root.absolute() / discovery.KEPT_TARGETS / commands.name()
    with store.writing():
        commands.write(path)
    return [str(path)]


def _given(
    targets: Sequence[Target],
    store: Store,
    is_new: bool,
    catalog: Catalog,
    args: argparse.Namespace,
) -> Corpora:
    """The inputs of --corpus, of which the campaign may replace none."""
    given = corpora.read(args.corpus, targets, catalog)
    given.require_well_formed()
    if is_new:
        grown = [store.corpus(target).resolve() for target in targets]
        for path in given.listing.on_disk:
            if any(map(path.resolve().is_relative_to, grown)):
                raise UserError(f"{path} is only to be read, so --out cannot be {store.root}")
        for name in ("report.html", "history.jsonl"):
            files.protect_inputs(store.root / name, given.listing.on_disk)
    given.listing.tell()
    return given


def _search(result: session.Result, preflight: Preflight, args: argparse.Namespace) -> None:
    store, fuzzed_targets, began = result.store, result.fuzzed_targets, time.monotonic()
    before = [set(os.listdir(fuzzed.corpus)) for fuzzed in fuzzed_targets]
    settings = Settings.parse(args.rest, args.bad_peer)
    supervisor = Supervisor(
        fuzzed_targets, store, preflight.catalog, settings, args.jobs, args.time
    )
    refresh = session.every(report.REFRESH_SECONDS, lambda: report.refresh(store))
    result.error = session.supervise(supervisor, args.time, History(store.root), [refresh])
    result.seconds = time.monotonic() - began
    if torn := sum(map(FuzzedTarget.remove_torn, fuzzed_targets, before)):
        lost = f"{counted(torn, 'new input')} could not be written to {store.root / 'corpus'}"
        result.error = result.error or UserError(f"{lost}; its disk or your quota may be full")


def run(args: argparse.Namespace) -> int:
    settings = Settings.parse(args.rest)
    sbatch_options = scheduler.sbatch_options(args)
    catalog = options.catalog(args)
    bad_peer.settle(args, catalog)
    store = Store(args.out, args.mutes)
    store.share_excuses(catalog.excuses)
    is_new = not store.exists()
    targets = catalog.select([*args.targets, *_kept_commands(store, args)])
    bad_peer.check(args.bad_peer, targets)
    symbolizer.shared()
    args.seed = random.randrange(1 << 31) if args.seed is None else args.seed
    given = _given(targets, store, is_new, catalog, args)
    with store.writing(), session.temporary_files_in(store):
        if sbatch_options is not None:
            return fuzzing.Campaign(store, catalog, targets, args).run(given, sbatch_options)
        fuzzed_targets = [
            FuzzedTarget(t, store.corpus(t), store.target_work(t.name), args.seed) for t in targets
        ]
        store.begin_run()
        console.note(
            f"Fuzzing {', '.join(target.name for target in targets)} on "
            f"{counted(args.jobs, 'core')} (sanitizer {targets[0].sanitizer}, "
            f"commit {targets[0].commit}, --seed {args.seed})"
        )
        result = session.Result(fuzzed_targets, store)
        preflight = Preflight(fuzzed_targets, store, catalog, settings.timeout, args.jobs)
        try:
            preflight.prepare(given, shipped=not args.empty_corpus)
            preflight.recover()
            result.doubts = preflight.recheck()
            _search(result, preflight, args)
        except KeyboardInterrupt:
            pass  # The summary says that nothing was tested.
        except UserError as error:
            result.error = error
        status = session.conclude(result, args.json)
        for fuzzed in fuzzed_targets:
            shutil.rmtree(fuzzed.seeds)
    return status
