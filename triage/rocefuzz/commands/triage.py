"""Sorts crash inputs and logs into one bucket for each bug.

A PATH is a file, a folder, a .zip or tar archive, or `-`. Inputs are replayed three times, and
marked if they are flaky or no longer reproduce. With --target, every file that is no log is an
input. Logs may hold reports of the sanitizers, libFuzzer, assertions, gdb or the kernel, in any
number and in most states of repair. The exit status is 0 if all could be read and run.
"""

from __future__ import annotations

import argparse
import contextlib
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Sequence

from rocefuzz import render
from rocefuzz.commands import options
from rocefuzz.corpus import inputs
from rocefuzz.corpus.discovery import Listing
from rocefuzz.findings import migration, story, triage_files
from rocefuzz.findings.mutes import Mutes
from rocefuzz.findings.store import Store
from rocefuzz.findings.story import Story
from rocefuzz.findings.triage_files import Finding
from rocefuzz.render import print_buckets
from rocefuzz.reports import Bucket, Status, Triage, bucket_id, group
from rocefuzz.running import replay
from rocefuzz.running.targets import Catalog
from rocefuzz.support import console, files
from rocefuzz.support.errors import BAD_CALL, NOTHING_FOUND, UserError

_OUR_OUTPUT = re.compile(rb'<title>rocefuzz \w+: |"driver": \{\s*"name": "rocefuzz"')
_HEAD_BYTES = 4096


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=options.path, metavar="PATH")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    parser.add_argument("--html", type=options.path, metavar="FILE", help="write one web page")
    parser.add_argument("--sarif", type=options.path, metavar="FILE", help="write SARIF 2.1.0")
    options.add_store_flags(parser, "add the findings to this campaign", None)
    options.add_jobs(parser)
    options.add_timeout(parser, replay.TIMEOUT_SECONDS)
    options.add_allowances(parser)
    options.add_target_flags(parser)


def _illustrate(
    findings: Sequence[Finding], catalog: Catalog, args: argparse.Namespace
) -> Story | None:
    """Gives a bucket's smallest input its text and, for the page, its trace."""
    replayed = [(finding.member, finding.verdict) for finding in findings if finding.verdict]
    if not replayed:
        return None
    member, verdict = min(
        replayed, key=lambda pair: (pair[0].status is Status.FLAKY, len(pair[1].item.data))
    )
    member.program = inputs.as_text(verdict.item, verdict.target, catalog)
    if not verdict.target.sides and not args.html:
        return None
    runner = replay.Runner(verdict.target, timeout=args.timeout)
    told = story.tell(runner, verdict.item.data, bucket_id(member.report))
    member.trace = told.trace if told else ""
    return told


def _remember(store: Store, bucket: Bucket, findings: Sequence[Finding], timeout: int) -> None:
    for finding in sorted(findings, key=lambda finding: finding.verdict is None):
        # A report that was cut short has an id of its own, but belongs here.
        report = replace(bucket.report, copies=finding.member.report.copies)
        if verdict := finding.verdict:
            log, data = verdict.outcome.log_of(bucket.id), verdict.item.data
            record, _ = store.add(report, log, verdict.target, data, timeout)
        else:
            record, _ = store.add(report, report.text)
    statuses = {finding.member.status for finding in findings}
    if Status.FLAKY in statuses and Status.REPRODUCES not in statuses:
        store.update(record, flaky=True)
    bucket.id, bucket.state = record.id, record.state.value


def _is_earlier_output(path: Path) -> bool:
    if not path.is_file():
        return False
    with open(path, "rb") as file:
        return bool(_OUR_OUTPUT.search(file.read(_HEAD_BYTES)))


def _find(args: argparse.Namespace, catalog: Catalog, store: Store | None) -> Listing:
    """The files to read, of which no output may replace one."""
    listing = triage_files.find(args.paths, catalog)
    others = [*args.paths, *catalog.files(), *filter(None, [args.mutes])]
    others += store.files() if store else []
    for output in (path for path in (args.html, args.sarif) if path):
        files.protect_inputs(output, others)
        if not _is_earlier_output(output):
            files.protect_inputs(output, listing.on_disk)
            continue
        # Read as a log, it would count every report twice.
        for source in [source for source in listing.sources if output.samefile(source.file)]:
            listing.sources.remove(source)
            listing.leave_out([(source.path, "an earlier run's output, which this one replaces")])
    return listing


def _triage(args: argparse.Namespace, store: Store | None) -> tuple[Triage, list[str]]:
    catalog = options.catalog(args)
    mutes = Mutes(args.mutes) if args.mutes and not store else None
    if store:
        store.share_excuses(catalog.excuses)
    elif mutes:
        catalog.excuses.muted = mutes.ids
    taken = triage_files.triage(_find(args, catalog, store), catalog, args.jobs, args.timeout)
    by_member = {id(finding.member): finding for finding in taken.findings}
    buckets = group(finding.member for finding in taken.findings)
    if store:
        targets = (finding.verdict.target for finding in taken.findings if finding.verdict)
        runners = {target.name: replay.Runner(target, timeout=args.timeout) for target in targets}
        migration.migrate(store, lambda _, name: runners.get(name))
        store.begin_run()
    for bucket in buckets:
        findings = [by_member[id(member)] for member in bucket.members]
        told = _illustrate(findings, catalog, args)
        if store:
            _remember(store, bucket, findings, args.timeout)
        if told and store and not store.records[bucket.id].minimized_for:
            store.keep_story(store.records[bucket.id], told)
        if told and told.text:
            bucket.report = replace(bucket.report, text=told.text)
    reports = {bucket.id: bucket.report for bucket in buckets}
    muted = store.muted() if store else mutes.among(reports, {}) if mutes else set()
    for bucket in buckets:
        bucket.allowed = bool(catalog.excuses.allowance_for(bucket.id, bucket.report))
        bucket.muted = bucket.allowed or bucket.id in muted
    return Triage(buckets, taken.notes), taken.failures


def run(args: argparse.Namespace) -> int:
    if args.html and args.sarif and args.html.resolve() == args.sarif.resolve():
        raise UserError("--html and --sarif name the same file")
    store = Store(args.out, args.mutes) if args.out else None
    with store.writing() if store else contextlib.nullcontext():
        triage, failures = _triage(args, store)
    if args.html:
        files.write_atomically(args.html, render.render_html(triage).encode(errors="replace"))
    if args.sarif:
        files.write_atomically(args.sarif, render.render_sarif(triage).encode(errors="replace"))
    if args.json:
        sys.stdout.write(render.render_json(triage))
    else:
        print_buckets(triage)
    for failure in failures:
        console.note(f"rocefuzz triage: {failure}")
    return BAD_CALL if failures else NOTHING_FOUND
