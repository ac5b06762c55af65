"""Running inputs through a target, as many to a process as survive."""

from __future__ import annotations

import re
import signal
import tempfile
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Iterator, Mapping, Sequence

from rocefuzz import inputs, sanitizers, symbolizer
from rocefuzz.inputs import Input
from rocefuzz.processes import Child, Deadline, in_groups
from rocefuzz.reports import Report, bucket_id, read_text
from rocefuzz.targets import Catalog, Target

#: OSS-Fuzz allows 25 s, but no program within our limits comes near this.
TIMEOUT_SECONDS = 10
RSS_LIMIT_MB = 2560

_RECORDINGS = ("ROCEFUZZ_TRACE", "ROCEFUZZ_PCAP")
_BATCH = 256
_REPORT_SECONDS = 15
_KILL_SECONDS = 0.3
_RUNNING = re.compile(r"^Running: .*/(\d+)$\n", re.MULTILINE)
_EXECUTED = re.compile(r"^Executed .*/\d+ in (\d+) ms$\n", re.MULTILINE)
_REFUSED = re.compile(r"^rocefuzz: refused: (.*)", re.MULTILINE)
_CUT_SHORT = re.compile(r"^rocefuzz: cut short: (.*)", re.MULTILINE)
_CLOSING_NOTE = re.compile(r"^\*\*\*.*\n", re.MULTILINE)


@dataclass(frozen=True)
class Outcome:
    """What one input did to one target."""

    log: str = ""
    #: The faults, by bucket id; one run can leak in several places.
    findings: Mapping[str, Report] = field(default_factory=dict)
    refused: str = ""
    cut_short: str = ""
    seconds: float = 0
    trace: str = ""
    pcap: bytes = b""

    @property
    def passed(self) -> bool:
        return not self.findings and not self.refused


def failure(target: Target, log: str, status: int | None) -> Outcome:
    """The outcome of a run that failed. Raises SetupError if the input is not to blame."""
    sanitizers.check_setup(target.path, log)
    log = symbolizer.shared().symbolize(log)
    log = log.encode(errors="surrogateescape").decode(errors="replace")
    reports = read_text(log) or [_silent_death(log, status)]
    findings: dict[str, Report] = {}
    for report in reports:
        findings.setdefault(bucket_id(report), report)
    return Outcome(log, findings)


def _silent_death(log: str, status: int | None) -> Report:
    if status == -signal.SIGKILL:
        time.sleep(_KILL_SECONDS)  # If the whole job is being killed, this is no finding.
    ending = f"the target {sanitizers.ending(status)}"
    text = "\n".join([*log.splitlines()[-20:], f"rocefuzz: {ending}, with no report"])
    return Report(tool="rocefuzz", kind="death without a report", detail=ending, text=text)


def _survival(log: str) -> Outcome:
    refused, cut_short, executed = (p.search(log) for p in (_REFUSED, _CUT_SHORT, _EXECUTED))
    return Outcome(
        log=_CLOSING_NOTE.sub("", _EXECUTED.sub("", log)),
        refused=refused[1] if refused else "",
        cut_short=cut_short[1] if cut_short else "",
        seconds=int(executed[1]) / 1000 if executed else 0,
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

    def __post_init__(self) -> None:
        symbolizer.shared()

    def execute(self, arguments: Sequence[str], started: str) -> tuple[str, int | None]:
        """The log and status of one process, which prints `started` once it is under way."""
        variables = {"ROCEFUZZ_EXPLAIN": "1", **self.target.variables(), **self.variables}
        options = "symbolize=0" if self.leaks else "symbolize=0:detect_leaks=0"
        env = sanitizers.environment(variables, options)
        limits = [f"-timeout={self.timeout}", f"-rss_limit_mb={RSS_LIMIT_MB}"]
        # libFuzzer runs an input again if it suspects a leak, and that would be recorded too. The
        # search at exit is enough for a single input.
        after_each = self.leaks and variables.keys().isdisjoint(_RECORDINGS)
        command = [str(self.target.path), *limits, f"-detect_leaks={after_each:d}", *arguments]
        for _ in range(sanitizers.START_ATTEMPTS):
            with Child(command, env) as child:
                log, status = child.read_all(self.deadline, 2 * self.timeout + _REPORT_SECONDS)
            if started in log and not sanitizers.was_interrupted(log, status):
                return log, status
            sanitizers.check_setup(self.target.path, log)
        raise sanitizers.start_failure(self.target.path, log, status)

    def _run_until_failure(self, paths: Sequence[str]) -> list[Outcome]:
        log, status = self.execute(paths, "Running: ")
        parts = _RUNNING.split(log)
        logs = dict(zip(parts[1::2], parts[2::2]))
        names = [Path(path).name for path in paths]
        last = names.index(parts[-2]) if logs else 0
        outcomes = [_survival(logs.get(name, "")) for name in names[: last + 1]]
        if status == 0:
            return outcomes
        if last and _EXECUTED.search(parts[-1]):
            # It failed on its way out, so any of the inputs may be to blame.
            half = len(outcomes) // 2
            return self._run_until_failure(paths[:half])
        return outcomes[:-1] + [failure(self.target, outcomes[-1].log or log, status)]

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
            outcome = replace(self, variables={**self.variables, **wanted}).run(data)
            lines, packets = (p.read_bytes() if p.exists() else b"" for p in paths.values())
        return replace(outcome, trace=lines.decode(errors="replace"), pcap=packets)


@dataclass(frozen=True)
class Verdict:
    """An input's outcome on the target that suits it best."""

    item: Input
    target: Target
    outcome: Outcome


def _merit(verdict: Verdict, catalog: Catalog, alone: bool) -> int:
    """Orders the tries of one input: a finding, then a real run, then a refusal.

    A target for raw bytes takes anything, which says nothing of a file that was not meant for it.
    """
    if verdict.outcome.findings:
        return 3
    meant = alone or verdict.item.is_hex or verdict.target.takes_programs
    if not meant and inputs.hinted_target(verdict.item.path, catalog) != verdict.target.name:
        return 0
    return 1 if verdict.outcome.refused else 2


def judge(
    items: Sequence[Input], catalog: Catalog, deadline: Deadline, timeout: int = TIMEOUT_SECONDS
) -> list[Verdict]:
    """Runs each input on its candidate targets in turn, until one of them has a finding."""
    untried = [inputs.candidates(item, catalog) for item in items]
    alone = [len(targets) == 1 for targets in untried]
    best: dict[int, tuple[int, Verdict]] = {}
    while target := next((targets[0] for targets in untried if targets), None):
        due = [index for index, targets in enumerate(untried) if targets and targets[0] is target]
        outcomes = Runner(target, deadline, timeout).run_each([items[index].data for index in due])
        for index, outcome in zip(due, list(outcomes)):
            verdict = Verdict(items[index], target, outcome)
            merit = _merit(verdict, catalog, alone[index])
            if index not in best or merit > best[index][0]:
                best[index] = merit, verdict
            untried[index] = [] if outcome.findings else untried[index][1:]
    return [best[index][1] for index in range(len(items))]


def refusal(verdict: Verdict, catalog: Catalog) -> str:
    """Why the input was refused, in the best words that we or the target have."""
    if verdict.target.takes_programs and inputs.program_of(verdict.item, catalog) is None:
        if len(verdict.item.data) <= verdict.target.max_len:
            return inputs.why_no_program(verdict.item, catalog)
    return f"{verdict.target} refuses it: {verdict.outcome.refused}"
