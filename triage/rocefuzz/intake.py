"""Sorting the files that `triage` is given into logs and crash inputs, and replaying the inputs."""

from __future__ import annotations

import io
import multiprocessing
import os
import re
import signal
import stat
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Iterator, Sequence

from rocefuzz import console, files, inputs, programs, replay, store
from rocefuzz.errors import SetupError, UserError
from rocefuzz.inputs import Input
from rocefuzz.processes import Deadline, in_groups, in_parallel
from rocefuzz.replay import Verdict
from rocefuzz.reports import LogError, Member, Note, Report, Status, looks_like_text, read_reports
from rocefuzz.targets import Catalog

#: How often each input runs. It is flaky unless every run lands in the same bucket.
REPLAYS = 3

_HEAD_BYTES = 4096
# Most programs begin with their version, and a short one can otherwise pass for text.
_PROGRAM_START = bytes([1 << 3, programs.FORMAT_VERSION])
_FILES_FOR_A_POOL = 200
_FILES_A_TASK = 50
_MAX_INPUTS_A_TASK = 32
_ARTIFACT_NAME = re.compile(
    r"(crash|leak|timeout|oom|slow-unit|fuzz_\w+)-[0-9a-f]{40}|clusterfuzz-"
)


@dataclass(frozen=True)
class Finding:
    """A report, with the run that gave it if it came from an input."""

    member: Member
    verdict: Verdict | None = None


@dataclass
class Intake:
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
    """What a file holds: reports, or else bytes that may be an input, or an error."""

    reports: Sequence[Report] = ()
    data: bytes | None = None
    error: str = ""


class _Rewound(io.RawIOBase):
    """A stream whose start has been read already. A pipe cannot seek back."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _read_stream(path: Path, stream: IO[bytes]) -> _Content:
    head = inputs.read_start(stream)
    if len(head) > inputs.MAX_FILE_BYTES:
        return _Content(read_reports(io.BufferedReader(_Rewound(head, stream))))
    reports = read_reports(head)
    return _Content(reports, head if not reports and _may_be_input(path, head) else None)


def _may_be_input(path: Path, data: bytes) -> bool:
    if _ARTIFACT_NAME.match(path.name) or data.startswith(_PROGRAM_START):
        return True
    if not looks_like_text(data[:_HEAD_BYTES]):
        return bool(data)
    return inputs.is_spelled_out(path, programs.decode_text(data) or "")


def _read(path: Path) -> _Content:
    try:
        if path == inputs.STANDARD_INPUT:
            return _read_stream(path, sys.stdin.buffer)
        with open(path, "rb") as stream:
            return _read_stream(path, stream)
    except OSError as error:
        return _Content(error=error.strerror or str(error))
    except LogError as error:
        return _Content(error=str(error))


def _read_all(paths: Sequence[Path], jobs: int) -> Iterator[_Content]:
    if jobs == 1 or len(paths) < _FILES_FOR_A_POOL or inputs.STANDARD_INPUT in paths:
        yield from map(_read, paths)
        return
    context = multiprocessing.get_context("fork")
    with context.Pool(jobs, _leave_signals_to_parent) as pool:
        yield from pool.imap(_read, paths, _FILES_A_TASK)


def _leave_signals_to_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _files_of(path: Path) -> list[Path]:
    """Of a campaign's folder, only what its buckets hold counts, and each finding once."""
    if (path / store.MARKER).is_file():
        return _files_of(path / "buckets") if (path / "buckets").is_dir() else []
    records = sorted([*path.glob(store.RECORD), *path.glob(f"*/{store.RECORD}")])
    if not records:
        return list(files.walk(path))
    found: list[Path] = []
    for folder in (record.parent for record in records):
        kept = [*folder.glob("minimized"), *sorted(folder.glob("inputs/fuzz_*"))]
        found += kept or [folder / "report.txt"]
    return found


def expand(paths: Sequence[Path]) -> list[Path]:
    """Every file that `paths` name or hold, once."""
    found: dict[str, Path] = {}
    for path in paths:
        is_folder = path != inputs.STANDARD_INPUT and stat.S_ISDIR(path.stat().st_mode)
        for file in _files_of(path) if is_folder else [path]:
            found.setdefault(os.path.abspath(file), file)
    return list(found.values())


def _findings(verdicts: Sequence[Verdict], catalog: Catalog) -> Iterator[Finding]:
    """One finding for each bucket that an input's runs gave."""
    first = {id: v for v in reversed(verdicts) for id in v.outcome.findings}
    for bucket, verdict in first.items():
        steady = all(bucket in other.outcome.findings for other in verdicts)
        path, stored = verdict.item.path, inputs.stored_target(verdict.item, catalog)
        command = store.repro_command(path, store.Origin.of(verdict.target), stored)
        member = Member(
            verdict.outcome.findings[bucket],
            str(path),
            Status.REPRODUCES if steady else Status.FLAKY,
            verdict.target.name,
            "" if path == inputs.STANDARD_INPUT else command,
        )
        yield Finding(member, verdict)


def _replay(
    items: Sequence[Input], catalog: Catalog, jobs: int, timeout: int
) -> list[list[Verdict]]:
    deadline = Deadline()

    def replay_some(some: Sequence[Input]) -> list[list[Verdict]]:
        runs = [[verdict] for verdict in replay.judge(some, catalog, deadline, timeout)]
        for _ in range(REPLAYS - 1):
            # An input that has failed runs alone from now on: its neighbours may have helped.
            for run in runs:
                if hit := next((verdict for verdict in run if verdict.outcome.findings), None):
                    outcome = replay.Runner(hit.target, deadline, timeout).run(hit.item.data)
                    run.append(Verdict(hit.item, hit.target, outcome))
            quiet = [run for run in runs if all(verdict.outcome.passed for verdict in run)]
            again = replay.judge([run[0].item for run in quiet], catalog, deadline, timeout)
            for run, verdict in zip(quiet, again):
                run.append(verdict)
        return runs

    size = max(1, min(_MAX_INPUTS_A_TASK, len(items) // (4 * jobs)))
    tasks = in_groups(items, size)
    results = (run for runs in in_parallel(replay_some, tasks, jobs, deadline) for run in runs)
    return list(console.metered("Replaying", results, len(items)))


def _sort_files(paths: Sequence[Path], catalog: Catalog, jobs: int, intake: Intake) -> list[Input]:
    """Takes in the logs, and returns the inputs."""
    items = []
    contents = list(console.metered("Reading", _read_all(paths, jobs), len(paths)))
    for path, content in zip(paths, contents):
        intake.findings += [Finding(Member(report, str(path))) for report in content.reports]
        if content.error:
            intake.fail(path, content.error)
        elif content.data is not None:
            try:
                item = inputs.from_bytes(path, content.data, catalog)
                inputs.candidates(item, catalog)
                items.append(item)
            except SetupError:
                raise
            except UserError as error:
                intake.fail(path, str(error))
        elif not content.reports:
            intake.notes.append(Note(str(path), "no report"))
    return items


def take_in(paths: Sequence[Path], catalog: Catalog, jobs: int, timeout: int) -> Intake:
    """Reads the logs among `paths`, and replays the inputs."""
    intake = Intake()
    items = _sort_files(paths, catalog, jobs, intake)
    for verdicts in _replay(items, catalog, jobs, timeout):
        found = list(_findings(verdicts, catalog))
        intake.findings += found
        if not found:
            refused = verdicts[0].outcome.refused
            reason = Status.NO_LONGER_REPRODUCES.value
            reason = f"no report; {replay.refusal(verdicts[0], catalog)}" if refused else reason
            intake.notes.append(Note(str(verdicts[0].item.path), reason))
    return intake
