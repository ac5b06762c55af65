"""One libFuzzer process, from its command line to its last words."""

from __future__ import annotations

import base64
import collections
import contextlib
import operator
import os
import re
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Sequence

from rocefuzz.campaign import bad_peer, stats
from rocefuzz.campaign.fuzzed_target import FuzzedTarget, whole_files
from rocefuzz.running import replay, sanitizers
from rocefuzz.running.processes import Child, Deadline
from rocefuzz.support import files
from rocefuzz.support.errors import UserError

TUNING = (
    "-print_funcs=0",
    # At the default of 255, searching the list of rare features takes a third of the time.
    "-entropic_feature_frequency_threshold=8",
    # One program may cost a hundred times as much as another.
    "-entropic_scale_per_exec_time=1",
    # Both keep the corpus few and short, so that each mutation is likelier to matter.
    "-shrink=1",
    "-use_counters=0",
    # The mutator stacks edits itself; many more would undo what the input was kept for.
    "-mutate_depth=2",
)
# Every other such span of a target's time, how often an edge is taken counts too.
_COUNTING_SECONDS = 600

_OUR_FLAGS = {
    "artifact_prefix": "findings go to --out",
    "exact_artifact_path": "findings go to --out",
    "features_dir": "rocefuzz sets it",
    "stop_file": "rocefuzz sets it",
    "fork": "use --jobs",
    "jobs": "use --jobs",
    "workers": "use --jobs",
    "merge": "use `rocefuzz corpus minimize`",
    "set_cover_merge": "use `rocefuzz corpus minimize`",
    "minimize_crash": "use `rocefuzz minimize`",
    "cleanse_crash": "use `rocefuzz minimize`",
    "max_total_time": "use --time",
    "seed": "use --seed",
    "verbosity": "rocefuzz reads libFuzzer's progress",
    "help": "run the target itself with it",
}
# The target's own output may have left a line open before any of these.
_STATUS = re.compile(r"#(\d+)\t([A-Za-z]+) +(?:cov: (\d+) )?(?:ft|corp): ")
_FINAL_RUNS = re.compile(r"stat::number_of_executed_units: (\d+)")
_STARTED = re.compile(r"INFO: (seed corpus:|A corpus is not provided)")
_COUNTERS = re.compile(r"INFO: Loaded \d+ modules +\((\d+) inline")
_PARENT = re.compile(r"base unit: ([0-9a-f]{40})")
_UNKNOWN_FLAG = re.compile(r"WARNING: unrecognized flag '(.*?)'")
_NO_PART_OF_A_REPORT = ("INFO: ", "stat::")
_INPUT_IN_LOG = "Base64: "
_KEPT_LINES = 5000
_MAX_LINE_BYTES = 1 << 16
# The run time that a process gets for its last input after Ctrl-C; for a report; and for its exit.
_STOP_SECONDS = 3
_REPORT_SECONDS = 15
_LEAK_SEARCH_SECONDS = 300
# A process with a sample gives way soon, so that the rest of the corpus gets its turn.
_RUNS_FOR_EACH_SAMPLED_INPUT = 200


def run_count(log: str) -> int:
    """The number of runs in libFuzzer's final statistics, or 0 if the log has none."""
    found = _FINAL_RUNS.search(log)
    return int(found[1]) if found else 0


@dataclass(frozen=True)
class Settings:
    """The user's libFuzzer flags, and those of their values that we must know."""

    flags: tuple[str, ...]
    timeout: int
    #: A limit on each target's runs, across its processes.
    runs: int | None
    #: The side that may misbehave.
    bad_peer: str | None = None

    @staticmethod
    def parse(words: Sequence[str], liar: str | None = None) -> Settings:
        values = {}
        for word in words:
            match = re.fullmatch(r"-(\w+)=(.*)", word, re.DOTALL)
            if not match:
                raise UserError(f"{word!r} is not a libFuzzer flag; they look like -max_len=4096")
            if match[1] in _OUR_FLAGS:
                raise UserError(f"-{match[1]} cannot be passed on: {_OUR_FLAGS[match[1]]}")
            values[match[1]] = match[2]
        try:
            timeout = int(values.get("timeout", replay.TIMEOUT_SECONDS))
            runs = int(values.get("runs", -1))
        except ValueError:
            raise UserError("-timeout and -runs take a whole number") from None
        flags = tuple(word for word in words if not word.startswith("-runs="))
        return Settings(flags, timeout if timeout > 0 else 3600, runs if runs >= 0 else None, liar)


@dataclass(frozen=True)
class Crash:
    outcome: replay.Outcome
    #: None if libFuzzer could not tell which input was to blame.
    data: bytes | None
    #: For a timeout: how long the input had really run, without pauses and waits for a core.
    ran: float | None = None
    #: Whether it came on the process's way out, as a leak does that no single run showed.
    at_exit: bool = False


class Scratch:
    """A process's own folders. After a kill, what is in them is still to be handed over."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.sample, self.found = root / "sample", root / "found"
        self.features, self.crashes = root / "features", root / "crashes"
        self.counts, self.stop = root / "counts", root / "stop"

    def create(self) -> None:
        for folder in (self.sample, self.found, self.features, self.crashes):
            folder.mkdir(parents=True, exist_ok=True)
        stats.create_counts(self.counts)

    def remove(self) -> None:
        shutil.rmtree(self.root, ignore_errors=True)

    def crash_inputs(self) -> list[bytes]:
        kept = whole_files(self.crashes)
        return [data for name, data in kept.items() if not name.startswith("slow-unit-")]


class Fuzzer:
    """Runs once. The caller removes the scratch folder when it has stored the crash."""

    def __init__(self, fuzzed: FuzzedTarget, scratch: Scratch, settings: Settings) -> None:
        self._fuzzed, self._scratch, self._settings = fuzzed, scratch, settings
        self._lines: collections.deque[str] = collections.deque(maxlen=_KEPT_LINES)
        self._started = False
        self._finished = False
        self._runs = 0
        self._counts: Sequence[int] = [0] * len(stats.ENDINGS)
        self._loaded: int | None = None
        self._parent = ""
        self._in_dump = False
        self._only_slow = False
        self._logged_input: bytes | None = None
        self._counted_until = time.monotonic()
        #: The error, if it ended before its first input.
        self.start_failure: UserError | None = None

    def _command(self, sample: dict[str, Path] | None, whole: bool) -> list[str]:
        fuzzed, scratch, settings = self._fuzzed, self._scratch, self._settings
        limits = [] if settings.runs is None else [max(0, settings.runs - fuzzed.stats.runs)]
        counting = 0
        if sample is None:
            counting = int(fuzzed.stats.seconds / _COUNTING_SECONDS) % 2
            folders = [str(fuzzed.corpus), str(fuzzed.seeds)]
        else:
            for name, path in sample.items():
                (scratch.sample / name).symlink_to(path)
            folders = [f"-features_dir={scratch.features}", str(scratch.found), str(scratch.sample)]
            limits += [] if whole else [_RUNS_FOR_EACH_SAMPLED_INPUT * len(sample)]
        return [
            str(fuzzed.target.path),
            f"-seed={fuzzed.next_seed()}",
            f"-timeout={settings.timeout}",
            f"-rss_limit_mb={replay.RSS_LIMIT_MB}",
            f"-max_len={fuzzed.target.max_len}",
            f"-artifact_prefix={scratch.crashes}/",
            f"-stop_file={scratch.stop}",
            f"-runs={min(limits, default=-1)}",
            "-print_final_stats=1",
            *TUNING,
            f"-use_counters={counting}",
            *settings.flags,
            *folders,
        ]

    def _count(self, runs: int = 0, edges: int = 0) -> None:
        now, counts = time.monotonic(), stats.read_counts(self._scratch.counts)
        _, failed, refused, cut_short = map(operator.sub, counts, self._counts)
        runs = max(runs, self._runs, sum(counts))
        with self._fuzzed.lock:
            total = self._fuzzed.stats
            total.processes += runs > 0 and not self._runs
            total.runs += runs - self._runs
            total.side_failures += failed
            total.refused += refused
            total.cut_short += cut_short
            total.seconds += now - self._counted_until
            total.edges = max(total.edges, edges)
        self._runs, self._counts, self._counted_until = runs, counts, now

    def _read_line(self, line: str) -> None:
        if status := _STATUS.search(line):
            self._count(int(status[1]), int(status[3] or 0))
            self._finished = status[2] == "DONE"
            if status[2] == "INITED":
                self._loaded = int(status[1])
                with self._fuzzed.lock:
                    self._fuzzed.stats.loads += 1
        elif runs := run_count(line):
            self._count(runs)
        elif (counters := _COUNTERS.search(line)) and not self._fuzzed.target.programs:
            self._fuzzed.stats.all_edges = int(counters[1])
        elif parent := _PARENT.search(line):
            self._parent = parent[1]
            self._in_dump = True
        elif line.startswith("artifact_prefix="):
            self._in_dump = False
            self._only_slow = "/slow-unit-" in line
        elif line.startswith(_INPUT_IN_LOG):
            with contextlib.suppress(ValueError):
                data = base64.b64decode(line.removeprefix(_INPUT_IN_LOG), validate=True)
                self._logged_input = None if self._only_slow else data
        elif unknown := _UNKNOWN_FLAG.match(line):
            raise UserError(f"libFuzzer has no flag {unknown[1]}; `TARGET -help=1` lists them")
        elif _STARTED.search(line):
            self._started = True
        elif line and not self._in_dump and not line.startswith(_NO_PART_OF_A_REPORT):
            self._lines.append(line)

    def _patience(self, interrupt: Deadline) -> float:
        """How much run time it gets once it is asked to stop, which it does between two runs."""
        if self._finished:
            return _LEAK_SEARCH_SECONDS
        if self._loaded is None and self._fuzzed.stats.loads:
            return 0  # These inputs have all been run before.
        # A run that hangs must get to its timeout, at which libFuzzer looks only now and then.
        hang = 2 * self._settings.timeout + (1 if self._loaded is None else _REPORT_SECONDS)
        return _STOP_SECONDS if interrupt.passed() else hang

    def _watch(self, child: Child, turn: Deadline, interrupt: Deadline) -> bool:
        """Reads the process's output to its end. Returns whether we had to kill it."""
        rest = b""
        asked_at: float | None = None
        while (chunk := child.read()) is not None:
            *lines, rest = (rest[-_MAX_LINE_BYTES:] + chunk).split(b"\n")
            for line in lines:
                self._read_line(os.fsdecode(line))
            if asked_at is None and turn.passed():
                # After a signal libFuzzer would skip its exit, and with that the search for leaks.
                self._scratch.stop.symlink_to(self._scratch.counts)
                asked_at = child.run_time.total
            elif asked_at is not None:
                if child.run_time.total - asked_at >= self._patience(interrupt):
                    child.kill()
                    return True
        self._read_line(os.fsdecode(rest))
        return False

    def _crash_input(self, status: int) -> bytes | None:
        """On a full disk libFuzzer cannot write the input, but a short one is in its log too."""
        if status > 0 and self._logged_input is not None and not self._scratch.crash_inputs():
            name = f"crash-{files.digest(self._logged_input)}"
            files.write_atomically(self._scratch.crashes / name, self._logged_input)
        return next(iter(self._scratch.crash_inputs()), None)

    def run(
        self, turn: Deadline, interrupt: Deadline, make_room: Callable[[], None]
    ) -> Crash | None:
        """Fuzzes until the turn ends or the target crashes, and adds new inputs to the corpus."""
        fuzzed, scratch = self._fuzzed, self._scratch
        scratch.create()
        sample, whole = fuzzed.sample()
        known = set(fuzzed.target.passes_over)
        variables = {**fuzzed.target.variables(), "ROCEFUZZ_COUNTS": str(scratch.counts)}
        variables[bad_peer.VARIABLE] = self._settings.bad_peer or ""
        with Child(self._command(sample, whole), sanitizers.environment(variables)) as child:
            killed = self._watch(child, turn, interrupt)
            status = child.wait()
        make_room()
        self._count()
        log = "".join(f"{line}\n" for line in self._lines)
        terminated = sanitizers.was_interrupted(log, status)
        data = None if terminated else self._crash_input(status)
        if sample is None:
            fuzzed.rescan()
        else:
            fuzzed.adopt(whole_files(scratch.found), scratch.features)
        mutations = None if self._loaded is None else self._runs - self._loaded
        if data is None:
            stuck = killed and mutations is not None
            if stuck and interrupt.passed():
                fuzzed.stats.interrupted_runs += 1
            if not self._started and not killed:
                sanitizers.check_setup(fuzzed.target.path, log)
                self.start_failure = sanitizers.start_failure(fuzzed.target.path, log, status)
                return None
            if (
                terminated
                or (status == 0 and self._finished)
                or (killed and (not stuck or interrupt.passed()))
            ):
                fuzzed.survived(mutations or 0)
                return None
        outcome = replay.failure(fuzzed.target, log, None if killed else status)
        if self._finished:
            return Crash(outcome, data, at_exit=True)
        if outcome.excused_keys - known:  # The next process gets past this.
            return Crash(outcome, data)
        fuzzed.crashed(mutations, "" if data is None else files.digest(data), self._parent)
        if not outcome.findings:
            with fuzzed.lock:
                fuzzed.stats.side_failures += 1
            return None
        return Crash(outcome, data, child.run_time.before_timeout(log))
