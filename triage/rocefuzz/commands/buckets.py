"""Lists a campaign's buckets, or mutes one.

Listing first replays each bucket's inputs under its original sanitizer. A bucket is new (first
seen in the last run), known, fixed (all its inputs pass) or back again. A muted bucket is counted,
but does not fail a run; the list of mutes is a text file fit to commit.
"""

from __future__ import annotations

import argparse
import sys
from typing import Iterable

from rocefuzz import render
from rocefuzz.campaign.history import History
from rocefuzz.commands import options
from rocefuzz.findings import bucket_replay, migration
from rocefuzz.findings.mutes import BUCKET_ID
from rocefuzz.findings.store import Record, Store
from rocefuzz.render import print_buckets
from rocefuzz.reports import Triage
from rocefuzz.running.processes import Deadline, in_parallel, usable_cores
from rocefuzz.running.replay import Runner
from rocefuzz.running.targets import Catalog
from rocefuzz.support import console, files
from rocefuzz.support.errors import NOTHING_FOUND, UserError


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_store_flags(parser, "the campaign (default: %(default)s)", options.DEFAULT_OUT)
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--mute", metavar="ID", help="a bucket's id, or its unique start")
    action.add_argument("--unmute", metavar="ID")
    action.add_argument("--json", action="store_true", help="list them as `triage --json` does")
    parser.add_argument("--sarif", type=options.path, metavar="FILE", help="write SARIF 2.1.0")
    parser.add_argument(
        "--timeout",
        type=options.positive,
        metavar="SECONDS",
        help="an input that runs longer is a finding (default: as when it was found)",
    )
    options.add_allowances(parser)
    options.add_target_flags(parser)


def _resolve(word: str, known: Iterable[str], where: object) -> str:
    matches = sorted(bucket for bucket in known if word and bucket.startswith(word.lower()))
    if len(matches) > 1:
        raise UserError(f"{word!r} starts several ids: {', '.join(matches)}")
    if not matches:
        raise UserError(f"{where} has no bucket {word!r}")
    return matches[0]


def _change_mutes(store: Store, args: argparse.Namespace) -> None:
    mutes, moved = store.mutes(), store.moved()
    if args.unmute is not None:
        word = args.unmute if args.unmute in mutes.ids() else moved.get(args.unmute, args.unmute)
        bucket = _resolve(word, mutes.ids(), mutes.path)
        mutes.unmute(bucket)
        print(f"{bucket} is no longer muted in {mutes.path}")
        return
    # A list that is kept apart from any campaign may name buckets that this one never saw.
    foreign = [args.mute] if args.mutes and BUCKET_ID.fullmatch(args.mute) else []
    bucket = _resolve(moved.get(args.mute, args.mute), {*store.records, *foreign}, store.root)
    mutes.mute(bucket, store.records[bucket].report if bucket in store.records else None)
    print(f"{bucket} is muted in {mutes.path}")


def _recheck_all(store: Store, catalog: Catalog, timeout: int | None) -> None:
    deadline = Deadline()

    def runner_for(record: Record, name: str) -> Runner | None:
        target = bucket_replay.like_original(name, record.origins[name], catalog)
        return Runner(target, deadline, timeout or record.timeout) if target else None

    def recheck(record: Record) -> None:
        runners: dict[str, Runner | None] = {}
        for name, origin in list(record.origins.items()):
            runners[name] = runner_for(record, name)
            if runners[name] is None:
                console.note(
                    f"{record.id} is not replayed on fuzz_{name}: there is no build of it with the "
                    f"sanitizer {origin.sanitizer} and its plugins"
                )
        if doubt := bucket_replay.recheck(store, record, runners):
            console.note(doubt)

    migration.migrate(store, runner_for)
    records = list(store.records.values())
    rechecks = in_parallel(recheck, records, usable_cores(), deadline)
    list(console.metered("Replaying buckets", rechecks, len(records)))


def run(args: argparse.Namespace) -> int:
    store = Store(args.out, args.mutes)
    changing = args.mute is not None or args.unmute is not None
    if changing and args.sarif:
        raise UserError("--sarif goes with a listing, not with --mute or --unmute")
    if not store.exists() and not (changing and args.mutes):
        raise UserError(f"{args.out} holds no campaign; name one with --out")
    if changing:
        if store.exists():
            store.load()
        _change_mutes(store, args)
        return NOTHING_FOUND
    catalog = options.catalog(args)
    store.share_excuses(catalog.excuses)
    try:
        with store.writing():
            _recheck_all(store, catalog, args.timeout)
    except (UserError, OSError) as error:
        if not (isinstance(error, files.Busy) or files.is_read_only(error)):
            raise
        console.note(f"{args.out} is in use or read-only, so its buckets are listed as stored")
        store.load()
    triage = Triage(store.buckets())
    if args.sarif:
        files.protect_inputs(args.sarif, [*store.files(), *catalog.files()])
        files.write_atomically(args.sarif, render.render_sarif(triage).encode(errors="replace"))
    if args.json:
        sys.stdout.write(render.render_json(triage, targets=History(store.root).totals()))
    else:
        print_buckets(triage)
    return NOTHING_FOUND
