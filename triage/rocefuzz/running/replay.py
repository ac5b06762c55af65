"""Running inputs through a target, as many to a process as survive."""

from __future__ import annotations

import re
import signal
import tempfile
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Callable, Iterator, Mapping, Sequence

from rocefuzz.reports import Report, bucket_id, read_text
from rocefuzz.running import excuses, hang_sampler, sanitizers, symbolizer
from rocefuzz.running.excuses import Excused
from rocefuzz.running.processes import Child, Deadline, in_groups
from rocefuzz.running.targets import Target
from rocefuzz.support.errors import SetupError

#: OSS-Fuzz allows 25 s, but no program within our limits comes near this.
TIMEOUT_SECONDS = 10
RSS_LIMIT_MB = 2560

_RECORDINGS = ("ROCEFUZZ_TRACE", "ROCEFUZZ_PCAP")
_BATCH = 256
_REPORT_SECONDS = 15
_KILL_SECONDS = 0.3
# The target's own output may have left a line open before any of these.
_RUNNING = re.compile(r"Running: .*/rocefuzz-\w+/(\d+)\n")
_EXECUTED = re.compile(r"Executed .*/rocefuzz-\w+/\d+ in (\d+) ms\n")
_EXPLAINED = re.compile(r"rocefuzz: (refused|cut short|side failed): (.*)\n")
_PASSED_OVER = re.compile(r"rocefuzz: passed over: (\w+)\n")
_NEEDED_LINES = re.compile(rb"(?:Running: |Executed |rocefuzz: |MERGE-INNER: ).*\n")
_CLOSING_NOTE = re.compile(r"^\*\*\*.*\n", re.MULTILINE)
_FOR_ANOTHER_SETUP = re.compile(r"which this target lacks|has no operation|has format version")
#: A linked side that is not judged has ended the whole target.
_NO_FINDING = re.compile(r"rocefuzz: no finding: (.*)")
_LOST_PROFILE = re.compile(r"LLVM Profile Error: (.*)")
#: Where this share of a target's runs tests nothing, they give no verdict.
NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Outcome:
    """What one input did to one target."""

    log: str = ""
    #: The faults, by bucket id; one run can leak in several places.
    findings: Mapping[str, Report] = field(default_factory=dict)
    refused: str = ""
    cut_short: str = ""
    #: Which side of a workload has ended with a status other than 0, where that is no finding.
    side_failed: str = ""
    #: Its wall time, but no more than the run time of its process.
    seconds: float = 0
    trace: str = ""
    pcap: bytes = b""
    #: Those of the findings that the run has gone past, by bucket id.
    passed_over: Mapping[str, Excused] = field(default_factory=dict)
    #: The keys of those that have ended it, though they are excused.
    excused_keys: frozenset[str] = frozenset()

    def log_of(self, bucket: str) -> str:
        return self.passed_over[bucket].log if bucket in self.passed_over else self.log

    @property
    def died(self) -> bool:
        """Whether a finding has ended its process."""
        return len(self.findings) > len(self.passed_over)

    @property
    def passed(self) -> bool:
        """Whether it has run to its end with no finding."""
        return not (self.findings or self.refused or self.cut_short)

    @property
    def needs_other_setup(self) -> bool:
        """Whether it is a sound program, refused for want of a plugin or a newer target."""
        return bool(_FOR_ANOTHER_SETUP.search(self.refused))


@dataclass(frozen=True)
class Ending:
    """How one process went."""

    log: str
    #: None if it stopped answering.
    status: int | None
    run_time: float

    def logs(self) -> list[str]:
        """The part of the log for each input that was begun."""
        return _RUNNING.split(self.log)[2::2] or [self.log]

    def is_uneventful(self) -> bool:
        """Whether no input has failed, been refused, or gone past a finding."""
        explained = {verdict for verdict, _ in _EXPLAINED.findall(self.log)}
        return self.status == 0 and "refused" not in explained and not _PASSED_OVER.search(self.log)

    def got_through(self) -> bool:
        """Whether the last input that was begun has returned."""
        return bool(_EXECUTED.search(self.logs()[-1]))


def failure(target: Target, log: str, status: int | None, data: bytes | None = None) -> Outcome:
    """The outcome of a run that failed. Raises SetupError if the input is not to blame."""
    sanitizers.check_setup(target.path, log)
    raw_log, log = log, symbolizer.shared().symbolize(log)
    log = log.encode(errors="surrogateescape").decode(errors="replace")
    if excused := _NO_FINDING.search(log):
        return Outcome(log, side_failed=excused[1])
    reports = read_text(log) or [_silent_death(log, status)]
    findings: dict[str, Report] = {}
    for report in reports:
        findings.setdefault(bucket_id(report), report)
    outcome = Outcome(log, findings)
    return replace(outcome, excused_keys=_teach(target, outcome, raw_log, data))


def _teach(target: Target, outcome: Outcome, raw_log: str, data: bytes | None) -> frozenset[str]:
    """Has the target pass over the excused findings from now on, and returns their keys."""
    excused = {id for id, one in outcome.findings.items() if target.excuses.word_for(id, one)}
    excused.discard(target.stops_at)
    found = excuses.keys_in(raw_log) if excused and target.sides else ()
    taught = {
        key: Excused(bucket, outcome.findings[bucket], outcome.log, data)
        for key, bucket in found
        if bucket in excused
    }
    target.passes_over.update(taught)
    return frozenset(taught)


def _with_passed_over(outcome: Outcome, target: Target) -> Outcome:
    """Adds the findings that the target says it has gone past."""
    known = (target.passes_over.get(key) for key in _PASSED_OVER.findall(outcome.log))
    passed = {one.bucket: one for one in known if one and one.bucket not in outcome.findings}
    findings = {**outcome.findings, **{bucket: one.report for bucket, one in passed.items()}}
    log = _PASSED_OVER.sub("", outcome.log)
    # A hang ends its run. A campaign counts that as cut short, but a replay has its verdict.
    cut_short = "" if outcome.cut_short.endswith("allowed or muted") else outcome.cut_short
    return replace(outcome, log=log, findings=findings, passed_over=passed, cut_short=cut_short)


def _silent_death(log: str, status: int | None) -> Report:
    if status == -signal.SIGKILL:
        time.sleep(_KILL_SECONDS)  # If the whole job is being killed, this is no finding.
    ending = f"the target {sanitizers.ending(status)}"
    text = "\n".join([*log.splitlines()[-20:], f"rocefuzz: {ending}, with no report"])
    return Report(tool="rocefuzz", kind="death without a report", detail=ending, text=text)


def _survival(log: str, run_time: float) -> Outcome:
    explained, executed = dict(_EXPLAINED.findall(log)), _EXECUTED.search(log)
    return Outcome(
        log=_CLOSING_NOTE.sub("", _EXECUTED.sub("", log)),
        refused=explained.get("refused", ""),
        cut_short=explained.get("cut short", ""),
        side_failed=explained.get("side failed", ""),
        seconds=min(int(executed[1]) / 1000, run_time) if executed else 0,
    )


def write_numbered(folder: Path, batch: Sequence[bytes]) -> list[str]:
    """Writes inputs to the files 0, 1, 2... of `folder`, and returns their paths."""
    paths = [folder / str(index) for index in range(len(batch))]
    for path, data in zip(paths, batch):
        path.write_bytes(data)
    return list(map(str, paths))


@dataclass(frozen=True)
class Runner:
    """Replays inputs on a target. Every method raises Stopped when the deadline passes."""

    target: Target
    deadline: Deadline = field(default_factory=Deadline)
    timeout: int = TIMEOUT_SECONDS
    variables: Mapping[str, str] = field(default_factory=dict)
    #: False saves the search for leaks at each exit, where a leak is of no interest.
    leaks: bool = True
    #: False leaves that search to the exit, which is faster where most inputs keep some memory.
    leaks_after_each: bool = True

    def __post_init__(self) -> None:
        symbolizer.shared()

    def _start(self, limit: int, arguments: Sequence[str]) -> Child:
        variables = {
            "ROCEFUZZ_EXPLAIN": "1",
            "ROCEFUZZ_TIMEOUT": str(self.timeout),
            **self.target.variables(),
            **self.variables,
        }
        options = "symbolize=0" if self.leaks else "symbolize=0:detect_leaks=0"
        # libFuzzer runs an input again if it suspects a leak, and that would be recorded too. The
        # search at exit is enough for a single input.
        each = self.leaks and self.leaks_after_each and variables.keys().isdisjoint(_RECORDINGS)
        flags = [f"-timeout={limit}", f"-rss_limit_mb={RSS_LIMIT_MB}", f"-detect_leaks={each:d}"]
        env = sanitizers.environment(variables, options)
        return Child([str(self.target.path), *flags, *arguments], env)

    def execute(
        self, arguments: Sequence[str], started: str, prepare: Callable[[], object] = tuple
    ) -> Ending:
        """Runs one process, which prints `started` once it is under way.

        It is run again, each time after `prepare`, if it does not start, and if it meets a timeout
        that a pause or a busy machine may have caused.
        """
        limit, tried_before, failed_starts = self.timeout, False, 0
        while True:
            prepare()
            with self._start(limit, arguments) as child:
                patience = 2 * limit + _REPORT_SECONDS
                log, status = child.read_all(self.deadline, patience, _NEEDED_LINES)
            if started not in log or sanitizers.was_interrupted(log, status):
                sanitizers.check_setup(self.target.path, log)
                failed_starts += 1
                if failed_starts == sanitizers.START_ATTEMPTS:
                    raise sanitizers.start_failure(self.target.path, log, status)
                continue
            if lost := _LOST_PROFILE.search(log) if "LLVM_PROFILE_FILE" in self.variables else None:
                raise SetupError(f"{self.target}: {lost[1]}; TMPDIR names another folder")
            fairer = child.run_time.fairer_limit(log, limit, self.timeout, tried_before)
            if not fairer and (status is not None or tried_before):
                return Ending(log, status, child.run_time.total)
            limit, tried_before = fairer or limit, True

    def _fewest_that_fail(self, paths: Sequence[str], ending: Ending) -> Ending:
        """For a process that failed on its way out, when any of its inputs may be to blame."""
        passing = 0
        while ending.got_through() and (failing := len(ending.logs())) > passing + 1:
            middle = (passing + failing) // 2
            trial = self.execute(paths[:middle], "Running: ")
            passing, ending = (middle, ending) if trial.status == 0 else (passing, trial)
        return ending

    def _run_until_failure(self, paths: Sequence[str]) -> list[Outcome]:
        """Leaves out a last input that can now be run past its finding."""
        known = set(self.target.passes_over)
        ending = self.execute(paths, "Running: ")
        if ending.status != 0:
            ending = self._fewest_that_fail(paths, ending)
        outcomes = [_survival(log, ending.run_time) for log in ending.logs()]
        if ending.status != 0 or not ending.got_through():
            log, data = outcomes[-1].log or ending.log, Path(paths[len(outcomes) - 1]).read_bytes()
            outcomes[-1] = failure(self.target, log, ending.status, data)
            if any(report.kind == "timeout" for report in outcomes[-1].findings.values()):
                outcomes[-1] = self._with_its_loop(outcomes[-1], paths[len(outcomes) - 1])
            if outcomes[-1].excused_keys - known:
                outcomes.pop()
        return [_with_passed_over(outcome, self.target) for outcome in outcomes]

    def _with_its_loop(self, hang: Outcome, path: str) -> Outcome:
        """A timeout, named by the calls that never return and not by where the alarm came."""
        with hang_sampler.variables(self.timeout) as variables:
            kept = {
                name: value for name, value in self.variables.items() if name not in _RECORDINGS
            }
            limit = 2 * self.timeout + _REPORT_SECONDS  # The sampler ends it long before.
            with replace(self, variables={**kept, **variables})._start(limit, [path]) as child:
                log, _ = child.read_all(self.deadline, limit)
        calls = hang_sampler.never_returned(log)
        return failure(self.target, hang.log + calls, None) if calls else hang

    def run_each(self, batch: Sequence[bytes]) -> Iterator[Outcome]:
        """The outcome of each input in turn. What follows a failure runs only on demand."""
        for group in in_groups(batch, _BATCH):
            with tempfile.TemporaryDirectory(prefix="rocefuzz-") as folder:
                paths = write_numbered(Path(folder), group)
                while paths:
                    outcomes = self._run_until_failure(paths)
                    del paths[: len(outcomes)]
                    yield from outcomes

    def run(self, data: bytes) -> Outcome:
        """The outcome of an input that has a process to itself."""
        return list(self.run_each([data]))[0]

    def record(self, data: bytes, trace: bool = True, pcap: bool = False) -> Outcome:
        """As `run`, with the run's trace or packets."""
        with tempfile.TemporaryDirectory(prefix="rocefuzz-") as folder:
            paths = {name: Path(folder, name) for name in _RECORDINGS}
            wanted = {name: str(paths[name]) for name, on in zip(paths, (trace, pcap)) if on}
            wanted["ROCEFUZZ_TRACE_CALLS"] = "1"
            outcome = replace(self, variables={**self.variables, **wanted}).run(data)
            lines, packets = (p.read_bytes() if p.exists() else b"" for p in paths.values())
        return replace(outcome, trace=lines.decode(errors="replace"), pcap=packets)
