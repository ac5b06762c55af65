"""Shares the cores among the targets, and stores what they find."""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import threading
import time
from typing import Callable, Sequence

from rocefuzz import sanitizers, upkeep
from rocefuzz.campaign.fuzzer import Fuzzer, Scratch, Settings
from rocefuzz.campaign.lane import Lane, whole_files
from rocefuzz.campaign.reserve import Reserve
from rocefuzz.errors import UserError
from rocefuzz.processes import Deadline, Stopped
from rocefuzz.replay import Outcome, Runner
from rocefuzz.reports import title
from rocefuzz.store import Record, State, Store
from rocefuzz.targets import Catalog

# Turns start short, so that every target is heard from soon, and grow, so that loading the corpus
# takes little of them.
_FIRST_TURN_SECONDS = 20
_LONGEST_TURN_SECONDS = 600
_SHORTEST_TURN_SECONDS = 0.2
_MINIMIZE_SECONDS = 30


class Supervisor:
    """One thread for each core takes a chore if there is one, or else the neediest target."""

    def __init__(
        self,
        lanes: Sequence[Lane],
        store: Store,
        catalog: Catalog,
        settings: Settings,
        jobs: int,
        end: Deadline,
    ) -> None:
        self.lanes = lanes
        #: Lines for the user, which the main thread takes.
        self.news: collections.deque[str] = collections.deque()
        self.error: BaseException | None = None
        self._store, self._catalog, self._settings = store, catalog, settings
        self._end = end
        self._span = end.left()
        # The last moments are for stopping, and for minimizing what was found just before.
        self._search_span = self._span - min(1.0, self._span / 20)
        self._search = Deadline(self._search_span, end)
        self._began = time.monotonic()
        self._chores: collections.deque[Callable[[], None]] = collections.deque()
        self._lock = threading.Lock()
        self._reserve = Reserve(store.work())
        self._numbers = itertools.count()
        self._threads = [threading.Thread(target=self._work) for _ in range(jobs)]

    def start(self) -> None:
        self._reserve.take()
        for lane in self.lanes:
            for folder in sorted(lane.work.glob("process-*")):
                self._chores.append(functools.partial(self._recover, lane, Scratch(folder)))
        for record in self._store.records.values():
            self._chores.append(functools.partial(self._recheck, record))
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._end.expire()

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
            lanes = [lane for lane in self.lanes if not lane.retired]
            if not lanes or self._search.passed():
                return None
            lane = min(lanes, key=lambda lane: lane.served)
            seconds = self._turn_seconds(lane, len(lanes))
            lane.served += seconds
            lane.running += 1
            return functools.partial(self._take_turn, lane, seconds)

    def _turn_seconds(self, lane: Lane, lanes: int) -> float:
        if len(self._threads) % lanes == 0:
            return _LONGEST_TURN_SECONDS
        grown = min(max(lane.served, _FIRST_TURN_SECONDS), _LONGEST_TURN_SECONDS)
        owed = self._search_span * len(self._threads) / lanes - lane.served
        return min(max(_SHORTEST_TURN_SECONDS, min(grown, owed)), self._search.left())

    def _take_turn(self, lane: Lane, seconds: float) -> None:
        began = time.monotonic()
        turn = Deadline(seconds, self._search)
        failed_starts = 0
        try:
            while not turn.passed() and not lane.retired and not self._chores:
                failure = self._fuzz_once(lane, turn)
                failed_starts = failed_starts + 1 if failure else 0
                if failure and failed_starts == sanitizers.START_ATTEMPTS:
                    raise failure
        finally:
            with self._lock:
                lane.served += time.monotonic() - began - seconds
                lane.running -= 1

    def _fuzz_once(self, lane: Lane, turn: Deadline) -> UserError | None:
        """Runs one process. Returns the error, if it did not start."""
        scratch = Scratch(lane.work / f"process-{time.time_ns()}-{next(self._numbers)}")
        fuzzer = Fuzzer(lane, scratch, self._settings)
        if crash := fuzzer.run(turn, self._end, self._check_disk):
            self._keep(lane, crash.outcome, crash.data)
        scratch.remove()
        if self._settings.runs is not None and lane.figures.runs >= self._settings.runs:
            lane.retired = lane.retired or "its -runs are done"
        if lane.retired:
            self.news.append(f"{lane.target} is left out from here on: {lane.retired}")
        return fuzzer.start_failure

    def _keep(self, lane: Lane, outcome: Outcome, data: bytes | None) -> None:
        for report in outcome.findings.values():
            record, news = self._store.add(report, outcome.log, lane.target, data)
            lane.buckets.add(record.id)
            if news:
                self._announce(record, lane)
                if data is not None:
                    self._chores.append(functools.partial(self._minimize, record, lane))

    def _announce(self, record: Record, lane: Lane) -> None:
        seconds = time.monotonic() - self._began
        what = "new bucket" if record.state is State.NEW else f"{record.state.value}: bucket"
        self.news.append(
            f"{what} {record.id} from {lane.target} after {seconds:.1f} s: {title(record.report)}"
        )

    def _runner(self, lane: Lane, seconds: float | None = None) -> Runner:
        return Runner(lane.target, Deadline(seconds, self._end), self._settings.timeout)

    def _minimize(self, record: Record, lane: Lane) -> None:
        runner = self._runner(lane, min(_MINIMIZE_SECONDS, self._span / 2))
        result = upkeep.minimize_bucket(self._store, record, runner, self._catalog)
        self.news.append(f"bucket {record.id}: {result}")

    def _recover(self, lane: Lane, scratch: Scratch) -> None:
        """Takes over what a process had found when its campaign was killed."""
        lane.adopt(whole_files(scratch.found))
        for data in scratch.crash_inputs():
            self._keep(lane, self._runner(lane).run(data), data)
        scratch.remove()

    def _recheck(self, record: Record) -> None:
        lanes = {
            lane.target.name: lane
            for lane in self.lanes
            if (origin := record.origins.get(lane.target.name))
            and origin.sanitizer == lane.target.sanitizer
            and len(origin.plugins) <= len(lane.target.plugins)
        }
        if not lanes:
            return
        before = record.state
        targets = {
            name: lanes[name].target
            if name in lanes
            else upkeep.like_original(name, origin, self._catalog)
            for name, origin in list(record.origins.items())
        }
        upkeep.recheck(self._store, record, targets, self._end, self._settings.timeout)
        if record.state is not before:
            self.news.append(f"{record.state.value}: bucket {record.id}: {title(record.report)}")
        lane = next((lanes[name] for name in lanes if self._store.inputs(record, name)), None)
        if lane and record.id in self._store.seen:
            lane.buckets.add(record.id)
            if not record.minimized_fully:
                self._minimize(record, lane)
