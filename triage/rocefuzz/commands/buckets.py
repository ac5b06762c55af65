"""Lists a campaign's buckets, or mutes one.

Listing first replays each bucket's inputs under its original sanitizer. A bucket is new (first
seen in the last run), known, fixed (all its inputs pass) or back again. A muted bucket is counted,
but does not fail a run; the list of mutes is a text file fit to commit.
"""

from __future__ import annotations

import argparse
import sys
from typing import Iterable

from rocefuzz import console, files, options, replay, upkeep
from rocefuzz.errors import NOTHING_FOUND, UserError
from rocefuzz.mutes import BUCKET_ID
from rocefuzz.processes import Deadline, in_parallel, usable_cores
from rocefuzz.reports import Triage, title
from rocefuzz.store import Record, Store
from rocefuzz.targets import Catalog


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_store_flags(parser, "the campaign (default: %(default)s)", options.DEFAULT_OUT)
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--mute", metavar="ID", help="a bucket's id, or its unique start")
    action.add_argument("--unmute", metavar="ID")
    action.add_argument("--json", action="store_true", help="list them as `triage --json` does")
    options.add_timeout(parser, replay.TIMEOUT_SECONDS)
    options.add_target_flags(parser)


def _resolve(word: str, known: Iterable[str], where: object) -> str:
    matches = sorted(bucket for bucket in known if word and bucket.startswith(word.lower()))
    if len(matches) > 1:
        raise UserError(f"{word!r} starts several ids: {', '.join(matches)}")
    if not matches:
        raise UserError(f"{where} has no bucket {word!r}")
    return matches[0]


def _change_mutes(store: Store, args: argparse.Namespace) -> None:
    mutes = store.mutes()
    if args.unmute is not None:
        bucket = _resolve(args.unmute, mutes.ids(), mutes.path)
        mutes.unmute(bucket)
        print(f"{bucket} is no longer muted in {mutes.path}")
        return
    # A list that is kept apart from any campaign may name buckets that this one never saw.
    foreign = [args.mute] if args.mutes and BUCKET_ID.fullmatch(args.mute) else []
    bucket = _resolve(args.mute, {*store.records, *foreign}, store.root)
    mutes.mute(bucket, title(store.records[bucket].report) if bucket in store.records else "")
    print(f"{bucket} is muted in {mutes.path}")


def _recheck_all(store: Store, catalog: Catalog, timeout: int) -> None:
    deadline = Deadline()

    def recheck(record: Record) -> None:
        origins = record.origins.items()
        targets = {name: upkeep.like_original(name, origin, catalog) for name, origin in origins}
        for name in (name for name, target in targets.items() if target is None):
            console.note(
                f"{record.id} is not replayed on fuzz_{name}: there is no build of it with the "
                f"sanitizer {record.origins[name].sanitizer} and its plugins"
            )
        upkeep.recheck(store, record, targets, deadline, timeout)

    rechecks = in_parallel(recheck, store.records.values(), usable_cores(), deadline)
    list(console.metered("Replaying buckets", rechecks, len(store.records)))


def run(args: argparse.Namespace) -> int:
    store = Store(args.out, args.mutes)
    changing = args.mute is not None or args.unmute is not None
    if not store.exists() and not (changing and args.mutes):
        raise UserError(f"{args.out} holds no campaign; name one with --out")
    if changing:
        if store.exists():
            store.load()
        _change_mutes(store, args)
        return NOTHING_FOUND
    catalog = options.catalog(args)
    try:
        with store.writing():
            _recheck_all(store, catalog, args.timeout)
    except (files.Busy, PermissionError):
        console.note(f"{args.out} is in use or read-only, so its buckets are listed as stored")
        store.load()
    if args.json:
        from rocefuzz.render import render_json

        sys.stdout.write(render_json(Triage(store.buckets())))
    else:
        console.print_buckets(Triage(store.buckets()))
    return NOTHING_FOUND
