"""Sorting the files that `triage` is given into logs and crash inputs, and replaying the inputs."""

from __future__ import annotations

import functools
import multiprocessing
import re
import signal
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Iterator, Sequence

from rocefuzz.corpus import discovery, inputs, target_choice
from rocefuzz.corpus.discovery import Listing, Part, Source
from rocefuzz.corpus.inputs import Input
from rocefuzz.corpus.target_choice import Verdict
from rocefuzz.findings import store
from rocefuzz.reports import LogError, Member, Note, Report, Status, looks_like_text, read_reports
from rocefuzz.running import plain_run, replay
from rocefuzz.running.processes import Deadline, in_groups, in_parallel
from rocefuzz.running.targets import Catalog
from rocefuzz.support import console, programs
from rocefuzz.support.errors import SetupError, UserError

#: How often each input runs. It is flaky unless every run lands in the same bucket.
REPLAYS = 3

_HEAD_BYTES = 4096
_COMPRESSED_LOG = re.compile(r"\.(gz|xz|bz2|zst)$")
_FILES_FOR_A_POOL = 200
_FILES_A_TASK = 50
_MAX_INPUTS_A_TASK = 32


@dataclass(frozen=True)
class Finding:
    """A report, with the run that gave it if it came from an input."""

    member: Member
    verdict: Verdict | None = None


@dataclass
class TriagedFiles:
    findings: list[Finding] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    #: Files that could not be read, each with the cause.
    failures: list[str] = field(default_factory=list)

    def fail(self, path: Path, cause: str) -> None:
        cause = cause.removeprefix(f"{path}: ")
        self.notes.append(Note(str(path), cause))
        self.failures.append(cause if cause.startswith(f"{path}:") else f"{path}: {cause}")


@dataclass(frozen=True)
class _Content:
    """What a file holds: reports, bytes that may be an input, or both; or an error."""

    reports: Sequence[Report] = ()
    data: bytes | None = None
    error: str = ""


def _is_named_as_input(source: Source) -> bool:
    return source.part is Part.CRASH or bool(discovery.FUZZERS_NAME.fullmatch(source.path.name))


def _looks_like_input(path: Path, data: bytes) -> bool:
    # A short program can pass for text.
    if data.startswith(programs.NO_STEPS) or not looks_like_text(data[:_HEAD_BYTES]):
        return bool(data)
    return inputs.is_spelled_out(path, programs.decode_text(data) or "")


def _read_long(source: Source, head: bytes, stream: IO[bytes]) -> _Content:
    reports = read_reports(discovery.rewound(head, stream))
    if reports or (looks_like_text(head[:_HEAD_BYTES]) and not _is_named_as_input(source)):
        return _Content(reports)
    return _Content(error=f"it holds no report, and is {discovery.TOO_BIG}")


def _read(source: Source, has_target: bool) -> _Content:
    """With a target to run it on, all that is no log is an input."""
    named = _is_named_as_input(source)
    try:
        with source.open() as stream:
            data = discovery.read_start(stream)
            if len(data) > discovery.MAX_FILE_BYTES:
                return _read_long(source, data, stream)
    except OSError as error:
        return _Content(error=error.strerror or str(error))
    except LogError as error:
        return _Content(error=str(error))
    if source.is_archive:
        return _Content(data=data)  # The logs in it are read as its members.
    try:
        reports = read_reports(data)
    except LogError as error:
        runs = named or (has_target and not _COMPRESSED_LOG.search(source.path.name))
        return _Content(data=data) if runs else _Content(error=str(error))
    # A fuzzer may put the words of a report into an input.
    runs = named or (not reports and (has_target or _looks_like_input(source.path, data)))
    return _Content(reports, data if runs and source.part is not Part.REPORT else None)


def _read_all(found: Sequence[Source], has_target: bool, jobs: int) -> Iterator[_Content]:
    read = functools.partial(_read, has_target=has_target)
    if jobs == 1 or len(found) < _FILES_FOR_A_POOL or any(source.rest for source in found):
        yield from map(read, found)
        return
    context = multiprocessing.get_context("fork")
    with context.Pool(jobs, _leave_signals_to_parent) as pool:
        yield from pool.imap(read, found, _FILES_A_TASK)


def _leave_signals_to_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def find(paths: Sequence[Path], catalog: Catalog) -> Listing:
    """Every file that `paths` name or hold, once. Of a campaign's own, its findings count."""
    listing = discovery.find(paths, [Part.CRASH, Part.REPORT], runs_archives=catalog.is_foreign)
    listing.drop_repeats()
    return listing


def _findings(verdicts: Sequence[Verdict], catalog: Catalog, timeout: int) -> Iterator[Finding]:
    """One finding for each bucket that an input's runs gave."""
    first = {id: v for v in reversed(verdicts) for id in v.outcome.findings}
    for bucket, verdict in first.items():
        steady = all(bucket in other.outcome.findings for other in verdicts)
        path, stored = verdict.item.path, inputs.stored_target(verdict.item, catalog)
        report, origin = verdict.outcome.findings[bucket], store.Origin.of(verdict.target)
        passed = {id: one for id, one in verdict.outcome.passed_over.items() if id != bucket}
        behind = [catalog.excuses.word_for(id, one.report) for id, one in passed.items()]
        limit = store.timeout_for(report, timeout)
        command = store.repro_command(path, origin, stored, limit, list(dict.fromkeys(behind)))
        member = Member(
            report,
            str(path),
            Status.REPRODUCES if steady else Status.FLAKY,
            verdict.target.name,
            "" if path == discovery.STANDARD_INPUT else command,
        )
        yield Finding(member, verdict)


def _replay(
    items: Sequence[Input], catalog: Catalog, jobs: int, timeout: int
) -> list[list[Verdict]]:
    deadline = Deadline()

    def replay_some(some: Sequence[Input]) -> list[list[Verdict]]:
        runs = [[verdict] for verdict in target_choice.judge(some, catalog, deadline, timeout)]
        for _ in range(REPLAYS - 1):
            # An input that has failed runs alone from now on: its neighbours may have helped.
            for run in runs:
                if hit := next((verdict for verdict in run if verdict.outcome.findings), None):
                    outcome = replay.Runner(hit.target, deadline, timeout).run(hit.item.data)
                    run.append(Verdict(hit.item, hit.target, outcome))
            quiet = [run for run in runs if all(verdict.outcome.passed for verdict in run)]
            again = target_choice.judge([run[0].item for run in quiet], catalog, deadline, timeout)
            for run, verdict in zip(quiet, again):
                run.append(verdict)
        return runs

    size = max(1, min(_MAX_INPUTS_A_TASK, len(items) // (4 * jobs)))
    tasks = in_groups(items, size)
    results = (run for runs in in_parallel(replay_some, tasks, jobs, deadline) for run in runs)
    return list(console.metered("Replaying", results, len(items)))


def _sort_files(
    found: Sequence[Source], catalog: Catalog, jobs: int, result: TriagedFiles
) -> list[Input]:
    """Takes in the logs, and returns the inputs."""
    items = []
    reading = _read_all(found, catalog.chosen is not None, jobs)
    for source, content in zip(found, list(console.metered("Reading", reading, len(found)))):
        path = source.path
        result.findings += [Finding(Member(report, str(path))) for report in content.reports]
        if content.error:
            result.fail(path, content.error)
        elif content.data is not None:
            try:
                item = inputs.from_bytes(path, content.data, catalog)
                items.append(inputs.with_a_target(item, catalog))
            except SetupError:
                raise
            except UserError as error:
                result.fail(path, str(error))
        elif not content.reports:
            result.notes.append(Note(str(path), "no report"))
    return items


def _note_pass(verdict: Verdict, catalog: Catalog, timeout: int, result: TriagedFiles) -> None:
    """Says why an input is in no bucket."""
    path, outcome = verdict.item.path, verdict.outcome
    untested = target_choice.why_untested(verdict, catalog)
    if outcome.side_failed or outcome.cut_short:
        plain_run.check(verdict.target, timeout)
    if outcome.needs_other_setup or outcome.cut_short:
        result.fail(path, untested)
    else:
        reason = f"no report; {untested}" if untested else Status.NO_LONGER_REPRODUCES.value
        result.notes.append(Note(str(path), reason))


def triage(listing: Listing, catalog: Catalog, jobs: int, timeout: int) -> TriagedFiles:
    """Reads the logs among the files, and replays the inputs."""
    result = TriagedFiles()
    items = _sort_files(listing.sources, catalog, jobs, result)
    logs = {finding.member.path for finding in result.findings}
    for verdicts in _replay(items, catalog, jobs, timeout):
        found = list(_findings(verdicts, catalog, timeout))
        result.findings += found
        if not found and str(verdicts[0].item.path) not in logs:
            _note_pass(verdicts[0], catalog, timeout, result)
    for one in listing.left_out:
        if one.unreadable:
            result.fail(one.path, one.why)
        else:
            result.notes.append(Note(str(one.path), one.why))
    return result
