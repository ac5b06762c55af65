"""Replays inputs: binary or text programs, or folders or archives of them.

Each input gets one line on standard output; a sanitizer's report goes to standard error. The exit
status is 1 if any input gave a finding that is not allowed, or else 2 if any was unreadable or
refused, or if nearly all runs were cut short.
"""

from __future__ import annotations

import argparse
import itertools
import sys
from dataclasses import replace
from typing import Sequence

from rocefuzz.commands import options
from rocefuzz.corpus import inputs, target_choice
from rocefuzz.corpus.target_choice import Verdict
from rocefuzz.findings import story
from rocefuzz.reports import title
from rocefuzz.running import call_trace, debugger, plain_run, replay
from rocefuzz.running.processes import Deadline
from rocefuzz.running.replay import Runner
from rocefuzz.running.targets import Catalog
from rocefuzz.support import console, files, programs
from rocefuzz.support.errors import BAD_CALL, FOUND, NOTHING_FOUND

_INPUTS_AT_ONCE = 256


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", type=options.path, metavar="INPUT")
    parser.add_argument(
        "--trace",
        action="store_true",
        help="print the run: your own code's calls, or else every event of the engine",
    )
    parser.add_argument(
        "--trace-engine", action="store_true", help="print the engine's events too, for any target"
    )
    parser.add_argument("--pcap", type=options.path, metavar="FILE", help="write its packets")
    parser.add_argument("--gdb", action="store_true", help="run it in gdb, stopped at the fault")
    options.add_timeout(parser, replay.TIMEOUT_SECONDS)
    options.add_allowances(parser)
    options.add_target_flags(parser)


def _recorded(verdict: Verdict, args: argparse.Namespace, statuses: set[int]) -> Verdict:
    runner = Runner(verdict.target, timeout=args.timeout)
    outcome = runner.record(verdict.item.data, args.trace or args.trace_engine, bool(args.pcap))
    trace = outcome.trace
    if verdict.target.sides:
        events = call_trace.parse(trace, verdict.target.sides)
        trace = call_trace.lines(
            e for e in events if args.trace_engine or call_trace.is_the_users(e)
        )
    sys.stdout.write(console.safe(trace))
    if args.pcap and not outcome.pcap:
        console.note(f"{verdict.target} records no packets, so {args.pcap} is not written")
        statuses.add(BAD_CALL)
    elif args.pcap:
        files.write_atomically(args.pcap, outcome.pcap)
    if verdict.outcome.findings and not outcome.findings:
        console.note(f"{verdict.item.path}: note: the run that was recorded gave no finding")
        return verdict
    return replace(verdict, outcome=outcome)


def _print_reports(verdict: Verdict, buckets: Sequence[str], timeout: int) -> None:
    outcome, runner = verdict.outcome, Runner(verdict.target, timeout=timeout)
    if buckets and not verdict.target.sides:
        console.note(outcome.log.rstrip())
    for bucket in buckets if verdict.target.sides else ():
        told = story.tell(runner, verdict.item.data, bucket)
        console.note((told or story.from_log(outcome.log, outcome.findings[bucket])).text)


def _tell(verdict: Verdict, catalog: Catalog, alone: bool, timeout: int) -> int:
    outcome, path = verdict.outcome, verdict.item.path
    sys.stdout.flush()
    if outcome.refused and not outcome.findings:
        console.note(f"rocefuzz repro: {path}: {target_choice.refusal(verdict, catalog)}")
        return BAD_CALL
    program = inputs.program_of(verdict.item, catalog) if verdict.target.takes_programs else None
    if alone and program is not None:
        for part in programs.hidden_parts(program):
            console.note(f"{path}: note: {part}")
    failing = [id for id, one in outcome.findings.items() if not catalog.excuses.word_for(id, one)]
    _print_reports(verdict, failing, timeout)
    results = [
        f"{'allowed: ' * (id not in failing)}{title(report)}, bucket {id}"
        for id, report in outcome.findings.items()
    ]
    untested = target_choice.why_untested(verdict, catalog)
    failed = f"; {outcome.side_failed}" if outcome.side_failed else ""
    for result in results or [f"no verdict: {untested}" if untested else f"nothing found{failed}"]:
        print(console.safe(f"{path}: {result} ({verdict.target.identity()})"))
    return FOUND if failing else NOTHING_FOUND


def run(args: argparse.Namespace) -> int:
    catalog = options.catalog(args)
    if args.pcap or args.gdb:
        listing = inputs.find_one(args.inputs, catalog, args.pcap)
    else:
        listing = inputs.find(args.inputs, catalog)
    found, statuses = listing.sources, {NOTHING_FOUND}
    untested, suspects = 0, {}
    loaded = inputs.load_each(listing, catalog, lambda item: inputs.with_a_target(item, catalog))
    while items := list(itertools.islice(loaded, _INPUTS_AT_ONCE)):
        for verdict in target_choice.judge(items, catalog, Deadline(), args.timeout):
            if (args.trace or args.trace_engine or args.pcap) and not verdict.outcome.refused:
                verdict = _recorded(verdict, args, statuses)
            statuses.add(_tell(verdict, catalog, len(found) == 1, args.timeout))
            untested += bool(target_choice.why_untested(verdict, catalog))
            if verdict.outcome.side_failed or verdict.outcome.cut_short:
                suspects[verdict.target.path] = verdict.target
            if args.gdb and not verdict.outcome.refused:
                debugger.debug(verdict.target, verdict.item.data, verdict.outcome)
    if FOUND in statuses:
        return FOUND
    for target in suspects.values():
        plain_run.check(target, args.timeout)
    if listing.unreadable() or untested >= replay.NEARLY_ALL * len(found):
        return BAD_CALL
    return max(statuses)
