"""Shares the cores among the targets, and stores what they find."""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import threading
import time
from dataclasses import replace
from typing import Callable, Sequence

from rocefuzz.campaign.fuzzed_target import FuzzedTarget
from rocefuzz.campaign.fuzzer import Crash, Fuzzer, Scratch, Settings
from rocefuzz.campaign.reserve import Reserve
from rocefuzz.findings import bucket_replay
from rocefuzz.findings.store import Record, State, Store
from rocefuzz.reports import title
from rocefuzz.running import sanitizers
from rocefuzz.running.processes import Deadline, Stopped
from rocefuzz.running.replay import Outcome, Runner
from rocefuzz.running.targets import Catalog
from rocefuzz.support.errors import UserError

# Turns start short, so that every target is heard from soon, and grow, so that loading the corpus
# takes little of them.
_FIRST_TURN_SECONDS = 20
_LONGEST_TURN_SECONDS = 600
_SHORTEST_TURN_SECONDS = 0.2
_MINIMIZE_SECONDS = 30
# Buckets from before the search share this part of its time, for their minimization.
_SHARE_OF_OLD_BUCKETS = 0.2
_LEAK_HUNT_SECONDS = 30
_NOISE_SECONDS = 0.5


class Supervisor:
    """One thread for each core takes a chore if there is one, or else the neediest target."""

    def __init__(
        self,
        fuzzed_targets: Sequence[FuzzedTarget],
        store: Store,
        catalog: Catalog,
        settings: Settings,
        jobs: int,
        seconds: float | None,
    ) -> None:
        """The clock starts now, and runs for `seconds` or without end."""
        self.fuzzed_targets = fuzzed_targets
        #: Lines for the user, which the main thread takes.
        self.news: collections.deque[str] = collections.deque()
        self.error: BaseException | None = None
        self._store, self._catalog, self._settings = store, catalog, settings
        self._interrupt = Deadline()
        self._end = Deadline(seconds, self._interrupt)
        self._span = self._end.left()
        # The last moments are for stopping, and for minimizing what was found just before.
        self._search_span = self._span - min(1.0, self._span / 20)
        self._search = Deadline(self._search_span, self._end)
        self._began = time.monotonic()
        self._chores: collections.deque[Callable[[], None]] = collections.deque()
        self._lock = threading.Lock()
        self._reserve = Reserve(store.work())
        self._numbers = itertools.count()
        self._threads = [threading.Thread(target=self._work) for _ in range(jobs)]

    def start(self) -> None:
        self._reserve.take()
        share = Deadline(self._span * _SHARE_OF_OLD_BUCKETS, self._end)
        for record in map(self._store.records.__getitem__, sorted(self._store.seen)):
            finders = [one for one in self.fuzzed_targets if one.target.name in record.origins]
            for fuzzed in finders:
                fuzzed.buckets.add(record.id)
            finders = [one for one in finders if self._store.inputs(record, one.target.name)]
            if finders and not record.minimized_fully:
                self._chores.append(functools.partial(self._minimize, record, finders[0], share))
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._interrupt.expire()

    def wait(self, seconds: float) -> bool:
        """Waits a while for the campaign's end, saving counts. Returns whether it has ended."""
        self._check_disk()
        self._store.flush()
        patience = Deadline(seconds)
        for thread in self._threads:
            thread.join(patience.left())
        return not any(thread.is_alive() for thread in self._threads)

    def join(self) -> None:
        for thread in self._threads:
            if thread.is_alive():
                thread.join()
        self._reserve.release()

    def _check_disk(self) -> None:
        """Ends the campaign when the disk is nearly full, with room to save what is under way."""
        if self._reserve.is_needed():
            full = UserError(f"the disk of {self._store.root} is full; free some space to resume")
            self.error = self.error or full
            self.stop()
            self._reserve.release()

    def _work(self) -> None:
        try:
            while not self._end.passed() and (task := self._next_task()):
                with contextlib.suppress(Stopped):
                    task()
        except BaseException as error:  # The main thread raises it, after the summary.
            self.error = self.error or error
            self.stop()

    def _next_task(self) -> Callable[[], None] | None:
        with self._lock:
            if self._chores:
                return self._chores.popleft()
            fuzzed_targets = [fuzzed for fuzzed in self.fuzzed_targets if not fuzzed.retired]
            if not fuzzed_targets or self._search.passed():
                return None
            fuzzed = min(fuzzed_targets, key=lambda fuzzed: fuzzed.served)
            seconds = self._turn_seconds(fuzzed, len(fuzzed_targets))
            fuzzed.served += seconds
            fuzzed.running += 1
            return functools.partial(self._take_turn, fuzzed, seconds)

    def _turn_seconds(self, fuzzed: FuzzedTarget, active: int) -> float:
        if len(self._threads) % active == 0:
            return _LONGEST_TURN_SECONDS
        grown = min(max(fuzzed.served, _FIRST_TURN_SECONDS), _LONGEST_TURN_SECONDS)
        owed = self._search_span * len(self._threads) / active - fuzzed.served
        return min(max(_SHORTEST_TURN_SECONDS, min(grown, owed)), self._search.left())

    def _take_turn(self, fuzzed: FuzzedTarget, seconds: float) -> None:
        began = time.monotonic()
        turn = Deadline(seconds, self._search)
        failed_starts = 0
        try:
            while not turn.passed() and not fuzzed.retired and not self._chores:
                failure = self._fuzz_once(fuzzed, turn)
                failed_starts = failed_starts + 1 if failure else 0
                if failure and failed_starts == sanitizers.START_ATTEMPTS:
                    raise failure
        finally:
            with self._lock:
                fuzzed.served += time.monotonic() - began - seconds
                fuzzed.running -= 1

    def _fuzz_once(self, fuzzed: FuzzedTarget, turn: Deadline) -> UserError | None:
        """Runs one process. Returns the error, if it did not start."""
        scratch = Scratch(fuzzed.work / f"process-{time.time_ns()}-{next(self._numbers)}")
        fuzzer = Fuzzer(fuzzed, scratch, self._settings)
        if crash := fuzzer.run(turn, self._interrupt, self._check_disk):
            self._judge(fuzzed, crash)
        scratch.remove()
        if self._settings.runs is not None and fuzzed.stats.runs >= self._settings.runs:
            fuzzed.retired = fuzzed.retired or "its -runs are done"
        if fuzzed.retired:
            self.news.append(f"{fuzzed.target} is left out from here on: {fuzzed.retired}")
        return fuzzer.start_failure

    def _judge(self, fuzzed: FuzzedTarget, crash: Crash) -> None:
        """Stores a crash, unless it is a timeout that a replay shows to be false."""
        outcome, data = crash.outcome, crash.data
        if crash.at_exit:
            data = self._find_leaker(fuzzed, outcome)
        elif data is not None and crash.ran is not None:
            try:
                again = self._runner(fuzzed, self._interrupt).run(data)
            except Stopped:
                fuzzed.stats.interrupted_runs += 1
                raise  # The next run of the campaign takes the input over.
            # One that hangs only after earlier inputs has run far longer than it does alone.
            if not again.died and crash.ran < 2 * again.seconds + _NOISE_SECONDS:
                fuzzed.forgive(data)
                self.news.append(f"{fuzzed.target}: a pause or a busy machine held up one run")
                return
            outcome = again if again.died else outcome
        with fuzzed.lock:
            fuzzed.stats.crashes += 1
        self._keep(fuzzed, outcome, data)

    def _keep(self, fuzzed: FuzzedTarget, outcome: Outcome, data: bytes | None) -> None:
        for record in bucket_replay.keep(
            self._store, self._runner(fuzzed, self._end), outcome, data
        ):
            self._announce(record, fuzzed)
            if data is not None:
                self._chores.append(functools.partial(self._minimize, record, fuzzed, self._end))
        fuzzed.buckets.update(outcome.findings)

    def _find_leaker(self, fuzzed: FuzzedTarget, outcome: Outcome) -> bytes | None:
        """An input of the corpus that leaks as a process did, where a bucket still lacks one."""
        records = map(self._store.records.get, outcome.findings)
        if all(record and self._store.inputs(record, fuzzed.target.name) for record in records):
            return None
        runner = self._runner(fuzzed, Deadline(_LEAK_HUNT_SECONDS, self._interrupt))
        batch = []
        for path in fuzzed.newest_first():
            with contextlib.suppress(FileNotFoundError):  # Another process has a smaller one.
                batch.append(path.read_bytes())
        with contextlib.suppress(Stopped):
            for data, found in zip(batch, replace(runner, leaks_after_each=False).run_each(batch)):
                if found.findings.keys() & outcome.findings.keys():
                    return data
        return None

    def _announce(self, record: Record, fuzzed: FuzzedTarget) -> None:
        seconds = time.monotonic() - self._began
        what = "new bucket" if record.state is State.NEW else f"{record.state.value}: bucket"
        self.news.append(
            f"{what} {record.id} from {fuzzed.target} after {seconds:.1f} s: {title(record.report)}"
        )

    def _runner(self, fuzzed: FuzzedTarget, deadline: Deadline) -> Runner:
        return Runner(fuzzed.target, deadline, self._settings.timeout)

    def _minimize(self, record: Record, fuzzed: FuzzedTarget, end: Deadline) -> None:
        runner = self._runner(fuzzed, Deadline(min(_MINIMIZE_SECONDS, self._span / 2), end))
        result = bucket_replay.minimize_bucket(self._store, record, runner, self._catalog)
        self.news.append(f"bucket {record.id}: {result}")
        # The search will go past what these replays have met, and so would never tell of it.
        for one in list(fuzzed.target.passes_over.values()):
            if one.bucket not in self._store.seen and one.data is not None:
                self._keep(fuzzed, Outcome(one.log, {one.bucket: one.report}), one.data)
