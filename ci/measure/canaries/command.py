"""Applies each fuzzers/canaries/NAME.patch to a copy, and fuzzes that from an empty corpus.

It prints whether, how soon and by which check each was caught, and exits 1 if one was missed.
"""

from __future__ import annotations

import argparse

from measure.canaries import bucketing, patches, reproducers
from measure.canaries.campaign import Campaign
from measure.canaries.patches import Canary
from measure.project import ASAN, repro_status
from rocefuzz.commands import options
from rocefuzz.findings.store import Store
from rocefuzz.reports import title
from rocefuzz.support import console
from rocefuzz.support.errors import FOUND, NOTHING_FOUND

_CAUGHT = "caught"
_SECONDS = 60
_TRIAGE_SECONDS = 600


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument(
        "--time",
        type=options.seconds,
        metavar="SECONDS",
        help=f"wall time for each (default: {_SECONDS}, or {_TRIAGE_SECONDS} with --triage)",
    )
    parser.add_argument("--seed", type=int, default=1, metavar="N")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--build-only", action="store_true", help="stop at build/canaries/NAME")
    mode.add_argument("--save", action="store_true", help="keep each catch as its reproducer")
    mode.add_argument("--replay", action="store_true", help="only check the reproducers")
    mode.add_argument(
        "--triage",
        action="store_true",
        help=f"measure bucketing and minimizing, on {bucketing.INPUTS} crash inputs of each",
    )


def _catch(campaign: Campaign, save: bool) -> tuple[str, str, str, str]:
    """The result, the seconds, the target and the check."""
    seconds = campaign.fuzz_until(campaign.has_bucket)
    if seconds is None:
        return "MISSED", "-", "-", "-"
    store = Store(campaign.out)
    store.load()
    record = min(store.records.values(), key=lambda record: record.first_seen)
    target, path = store.best_input(record) or ("-", None)
    own = path is not None and repro_status(path, target) == NOTHING_FOUND
    if path and own and save:
        reproducers.save(campaign, path, target)
    return _CAUGHT if own else "ANOTHER BUG", f"{seconds:.1f} s", target, title(record.report)


def run(args: argparse.Namespace) -> int:
    canaries = [Canary.named(name) for name in args.names or patches.names()]
    seconds = args.time or (_TRIAGE_SECONDS if args.triage else _SECONDS)
    campaigns = [Campaign(canary, seconds, args.jobs, args.seed) for canary in canaries]
    for campaign in campaigns:
        console.note(f"Building {campaign.canary.name}")
        campaign.canary.build(ASAN.root, campaign.build.root)
    if args.build_only:
        return NOTHING_FOUND
    if args.replay:
        return reproducers.replay(campaigns)
    if args.triage:
        return bucketing.measure(campaigns)
    rows = []
    for campaign in campaigns:
        rows.append((campaign.canary.name, *_catch(campaign, args.save)))
        console.note(" ".join(rows[-1][:3]))
    print(console.table(("canary", "result", "after", "target", "check"), rows, left=5))
    caught = sum(row[1] == _CAUGHT for row in rows)
    print(f"{caught} of {len(rows)} caught")
    return NOTHING_FOUND if caught == len(rows) else FOUND
