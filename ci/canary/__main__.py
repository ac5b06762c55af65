"""Applies each fuzzers/canaries/NAME.patch to a copy, and fuzzes that from an empty corpus.

It prints whether, how soon and by which check each was caught, and exits 1 if one was missed.
"""

from __future__ import annotations

import argparse
import sys
from typing import Sequence

from canary import patches, reproducers, sorting
from canary.hunt import CLEAN_BUILD, Hunt, passes_without_canary
from canary.patches import Canary
from rocefuzz.commands import options
from rocefuzz.reports import title
from rocefuzz.running.processes import interrupt_on_termination
from rocefuzz.support import console
from rocefuzz.support.errors import BAD_CALL, FOUND, INTERRUPTED, NOTHING_FOUND, UserError

_CAUGHT = "caught"
_SECONDS = 60
_TRIAGE_SECONDS = 600


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="ci/canaries", description=__doc__, allow_abbrev=False)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument(
        "--time",
        type=options.seconds,
        metavar="SECONDS",
        help=f"wall time for each (default: {_SECONDS}, or {_TRIAGE_SECONDS} with --triage)",
    )
    parser.add_argument("--seed", type=int, default=1, metavar="N")
    options.add_jobs(parser)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--build-only", action="store_true", help="stop at build/canaries/NAME")
    mode.add_argument("--save", action="store_true", help="keep each catch as its reproducer")
    mode.add_argument("--replay", action="store_true", help="only check the reproducers")
    mode.add_argument(
        "--triage",
        action="store_true",
        help=f"collect {sorting.INPUTS} crash inputs of each, and measure bucketing and minimizing",
    )
    return parser.parse_args()


def _catch(hunt: Hunt, save: bool) -> tuple[str, str, str, str]:
    """The result, the seconds, the target and the check."""
    seconds = hunt.fuzz_until(hunt.has_bucket)
    if seconds is None:
        return "MISSED", "-", "-", "-"
    store = hunt.store()
    record = min(store.records.values(), key=lambda record: record.first_seen)
    target, path = store.best_input(record) or ("-", None)
    own = path is not None and passes_without_canary(path, target)
    if path and own and save:
        reproducers.save(hunt, path, target)
    return _CAUGHT if own else "ANOTHER BUG", f"{seconds:.1f} s", target, title(record.report)


def _catch_all(hunts: Sequence[Hunt], save: bool) -> int:
    rows = []
    for hunt in hunts:
        rows.append((hunt.canary.name, *_catch(hunt, save)))
        console.note(" ".join(rows[-1][:3]))
    print(console.table(("canary", "result", "after", "target", "check"), rows, left=5))
    caught = sum(row[1] == _CAUGHT for row in rows)
    print(f"{caught} of {len(rows)} caught")
    return NOTHING_FOUND if caught == len(rows) else FOUND


def main() -> int:
    args = _arguments()
    interrupt_on_termination()
    canaries = [Canary.named(name) for name in args.names or patches.names()]
    seconds = args.time or (_TRIAGE_SECONDS if args.triage else _SECONDS)
    hunts = [Hunt(canary, seconds, args.jobs, args.seed) for canary in canaries]
    for hunt in hunts:
        console.note(f"Building {hunt.canary.name}")
        hunt.canary.build(CLEAN_BUILD, hunt.build)
    if args.build_only:
        return NOTHING_FOUND
    if args.replay:
        return reproducers.replay(hunts)
    if not args.triage:
        return _catch_all(hunts, args.save)
    results = []
    for hunt in hunts:
        console.note(f"Collecting and minimizing the inputs of {hunt.canary.name}")
        results += sorting.sort(hunt)
    return sorting.report([canary.name for canary in canaries], results)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except UserError as error:
        console.note(f"ci/canaries: {error}")
        sys.exit(BAD_CALL)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
