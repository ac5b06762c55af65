"""Replays inputs: binary or text programs, or folders or archives of them.

Each input gets one line on standard output; a sanitizer's report goes to standard error. The exit
status is 1 if any input gave a finding, or else 2 if any was unreadable or refused, or if nearly
all runs were cut short.
"""

from __future__ import annotations

import argparse
import sys
from dataclasses import replace
from typing import Iterator, Sequence

from rocefuzz.commands import options
from rocefuzz.corpus import inputs, target_choice
from rocefuzz.corpus.discovery import Source
from rocefuzz.corpus.inputs import Input
from rocefuzz.corpus.target_choice import Verdict
from rocefuzz.reports import title
from rocefuzz.running import debugger, plain_run, replay
from rocefuzz.running.processes import Deadline, in_groups
from rocefuzz.running.replay import Runner
from rocefuzz.running.targets import Catalog
from rocefuzz.support import console, files, programs
from rocefuzz.support.errors import BAD_CALL, FOUND, NOTHING_FOUND, SetupError, UserError

_INPUTS_AT_ONCE = 256


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", type=options.path, metavar="INPUT")
    parser.add_argument("--trace", action="store_true", help="print every event of the run")
    parser.add_argument("--pcap", type=options.path, metavar="FILE", help="write its packets")
    parser.add_argument("--gdb", action="store_true", help="run it in gdb, stopped at the fault")
    options.add_timeout(parser, replay.TIMEOUT_SECONDS)
    options.add_target_flags(parser)


def _load(found: Sequence[Source], catalog: Catalog, statuses: set[int]) -> Iterator[Input]:
    for source in found:
        try:
            item = inputs.load(source, catalog)
            inputs.candidates(item, catalog)
            yield item
        except SetupError:
            raise
        except UserError as error:
            console.note(f"rocefuzz repro: {error}")
            statuses.add(BAD_CALL)


def _recorded(verdict: Verdict, args: argparse.Namespace, statuses: set[int]) -> Verdict:
    runner = Runner(verdict.target, timeout=args.timeout)
    outcome = runner.record(verdict.item.data, args.trace, bool(args.pcap))
    sys.stdout.write(console.safe(outcome.trace))
    if args.pcap and not outcome.pcap:
        console.note(f"{verdict.target} records no packets, so {args.pcap} is not written")
        statuses.add(BAD_CALL)
    elif args.pcap:
        files.write_atomically(args.pcap, outcome.pcap)
    if verdict.outcome.findings and not outcome.findings:
        console.note(f"{verdict.item.path}: note: the run that was recorded gave no finding")
        return verdict
    return replace(verdict, outcome=outcome)


def _tell(verdict: Verdict, catalog: Catalog, alone: bool) -> int:
    outcome, path = verdict.outcome, verdict.item.path
    sys.stdout.flush()
    if outcome.refused and not outcome.findings:
        console.note(f"rocefuzz repro: {path}: {target_choice.refusal(verdict, catalog)}")
        return BAD_CALL
    program = inputs.program_of(verdict.item, catalog) if verdict.target.takes_programs else None
    if alone and program is not None:
        for part in programs.hidden_parts(program):
            console.note(f"{path}: note: {part}")
    if outcome.findings:
        console.note(outcome.log.rstrip())
    results = [f"{title(report)}, bucket {id}" for id, report in outcome.findings.items()]
    untested = target_choice.why_untested(verdict, catalog)
    failed = f"; {outcome.side_failed}" if outcome.side_failed else ""
    for result in results or [f"no verdict: {untested}" if untested else f"nothing found{failed}"]:
        print(console.safe(f"{path}: {result} ({verdict.target.identity()})"))
    return FOUND if results else NOTHING_FOUND


def run(args: argparse.Namespace) -> int:
    catalog = options.catalog(args)
    listing = inputs.find(args.inputs)
    found = listing.sources
    if len(found) > 1 and (args.pcap or args.gdb):
        raise UserError(f"{'--gdb' if args.gdb else '--pcap'} takes one input, not {len(found)}")
    if args.pcap:
        files.protect_inputs(args.pcap, [*listing.on_disk, *catalog.files()])
    statuses = {BAD_CALL if listing.unreadable() else NOTHING_FOUND}
    untested, suspects = 0, {}
    for group in in_groups(found, _INPUTS_AT_ONCE):
        items = list(_load(group, catalog, statuses))
        for verdict in target_choice.judge(items, catalog, Deadline(), args.timeout):
            if (args.trace or args.pcap) and not verdict.outcome.refused:
                verdict = _recorded(verdict, args, statuses)
            statuses.add(_tell(verdict, catalog, len(found) == 1))
            untested += bool(target_choice.why_untested(verdict, catalog))
            if verdict.outcome.side_failed or verdict.outcome.cut_short:
                suspects[verdict.target.path] = verdict.target
            if args.gdb and not verdict.outcome.refused:
                debugger.debug(verdict.target, verdict.item.data, verdict.outcome)
    if FOUND in statuses:
        return FOUND
    for target in suspects.values():
        plain_run.check(target, args.timeout)
    return BAD_CALL if untested >= replay.NEARLY_ALL * len(found) else max(statuses)
