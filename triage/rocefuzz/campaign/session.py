"""What a campaign does around its supervisor, wherever it runs: signals, chores and the summary."""

from __future__ import annotations

import contextlib
import shutil
import signal
import sys
import tempfile
from dataclasses import dataclass
from typing import Callable, Iterator, Sequence

from rocefuzz.campaign import report
from rocefuzz.campaign.fuzzed_target import FuzzedTarget
from rocefuzz.campaign.history import History
from rocefuzz.campaign.progress import Progress, clock, stats_table
from rocefuzz.campaign.supervisor import Supervisor
from rocefuzz.findings.store import Store
from rocefuzz.reports import Triage
from rocefuzz.running.processes import Deadline
from rocefuzz.support import console
from rocefuzz.support.console import counted
from rocefuzz.support.errors import BAD_CALL, FOUND, NOTHING_FOUND, UserError

_DRAW_SECONDS = 0.25


@contextlib.contextmanager
def temporary_files_in(store: Store) -> Iterator[None]:
    """Keeps them where the next run clears them away, should this one be killed."""
    folder = store.work().absolute() / "tmp"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    tempfile.tempdir = str(folder)
    try:
        yield
    finally:
        tempfile.tempdir = None
        shutil.rmtree(folder, ignore_errors=True)


def every(seconds: float, chore: Callable[[], object]) -> Callable[[], None]:
    """A function to call often, which does `chore` only when it is due."""
    due = Deadline(seconds)

    def when_due() -> None:
        nonlocal due
        if due.passed():
            chore()
            due = Deadline(seconds)

    return when_due


def supervise(
    supervisor: Supervisor,
    limit: float | None,
    history: History | None,
    chores: Sequence[Callable[[], None]] = (),
) -> BaseException | None:
    """Runs the campaign until it ends, or a signal ends it. Returns the error, if it met one."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: supervisor.stop())
    try:
        with Progress(supervisor.fuzzed_targets, limit) as progress:
            supervisor.start()
            ended = False
            while not ended:
                progress.draw()
                ended = supervisor.wait(_DRAW_SECONDS)
                while supervisor.news:
                    progress.say(supervisor.news.popleft())
                if history:
                    history.note(supervisor.fuzzed_targets, last=ended)
                for chore in chores:
                    chore()
    finally:
        supervisor.stop()
        supervisor.join()
    return supervisor.error or (history.error if history else None)


@dataclass
class Result:
    """One run of a campaign, as far as it has come."""

    fuzzed_targets: Sequence[FuzzedTarget]
    store: Store
    seconds: float = 0
    #: A line for each stored bucket that could not be replayed, and for each lost Slurm task.
    doubts: Sequence[str] = ()
    error: BaseException | None = None

    def shortfalls(self) -> list[str]:
        """Why this run cannot vouch for its targets."""
        reasons = [(fuzzed.target, fuzzed.stats.shortfall()) for fuzzed in self.fuzzed_targets]
        return [*(f"{target} {why}" for target, why in reasons if why), *self.doubts]


def _print_json(result: Result, triage: Triage, shortfalls: Sequence[str]) -> None:
    from rocefuzz.render import render_json

    targets = [
        {
            "name": fuzzed.target.name,
            "runs": fuzzed.stats.runs,
            **fuzzed.stats.endings(),
            "edges": fuzzed.stats.edges,
            "all_edges": fuzzed.stats.all_edges,
            "corpus": fuzzed.size(),
        }
        for fuzzed in result.fuzzed_targets
    ]
    found = sorted(result.store.seen)
    sys.stdout.write(render_json(triage, targets=targets, found=found, shortfalls=shortfalls))


def _print_summary(result: Result, triage: Triage, failing: int, complete: bool) -> None:
    from rocefuzz.render import print_buckets

    print(stats_table(result.fuzzed_targets))
    if triage.buckets:
        print_buckets(triage)
        print()
    excused = len(result.store.seen) - failing
    kind = "muted or allowed" if result.store.allowed() & result.store.seen else "muted"
    verdict = "Nothing found" if complete else "No verdict"
    verdict = f"Found {counted(failing, 'bucket')}" if failing else verdict
    but = f", apart from {counted(excused, f'{kind} bucket')}," if excused else ""
    runs = counted(sum(fuzzed.stats.runs for fuzzed in result.fuzzed_targets), "run")
    where = console.safe(result.store.root)
    print(f"{verdict}{but} in {clock(result.seconds)} and {runs}. The campaign is in {where}.")


def conclude(result: Result, as_json: bool) -> int:
    """Writes the report and prints the summary. Returns the exit status, or raises the error."""
    store, error = result.store, result.error
    if error and not store.seen:
        raise error
    triage, shortfalls, page = Triage(store.buckets()), result.shortfalls(), None
    failing = sum(bucket.id in store.seen and not bucket.muted for bucket in triage.buckets)
    try:
        page = report.write(store, shortfalls)
    except (UserError, OSError) as failure:
        error = error or failure
    if as_json:
        _print_json(result, triage, shortfalls)
    else:
        _print_summary(result, triage, failing, complete=not shortfalls and not error)
        if page:
            print(console.safe(f"Its report is {page}."))
    sys.stdout.flush()
    for line in result.doubts if error else shortfalls:
        console.note(f"rocefuzz fuzz: {line}")
    if error:
        raise error
    return FOUND if failing else BAD_CALL if shortfalls else NOTHING_FOUND
