"""What a campaign does around its supervisor, wherever it runs: signals, chores and the summary."""

from __future__ import annotations

import contextlib
import shutil
import signal
import tempfile
from typing import Callable, Iterator, Sequence

from rocefuzz import console
from rocefuzz.campaign import report
from rocefuzz.campaign.history import History
from rocefuzz.campaign.lane import Lane
from rocefuzz.campaign.progress import Progress, clock, lane_table
from rocefuzz.campaign.supervisor import Supervisor
from rocefuzz.console import counted
from rocefuzz.errors import FOUND, NOTHING_FOUND
from rocefuzz.processes import Deadline
from rocefuzz.reports import Triage
from rocefuzz.store import Store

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
) -> None:
    """Runs the campaign until it ends, or a signal ends it."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: supervisor.stop())
    try:
        with Progress(supervisor.lanes, limit) as progress:
            supervisor.start()
            ended = False
            while not ended:
                progress.draw()
                ended = supervisor.wait(_DRAW_SECONDS)
                while supervisor.news:
                    progress.say(supervisor.news.popleft())
                if history:
                    history.note(supervisor.lanes, last=ended)
                for chore in chores:
                    chore()
    finally:
        supervisor.stop()
        supervisor.join()


def conclude(
    lanes: Sequence[Lane], store: Store, seconds: float, error: BaseException | None
) -> int:
    """Writes the report and prints the summary. Returns the exit status, or raises `error`."""
    if error and not store.seen:
        raise error
    buckets = store.buckets()
    failing = [bucket for bucket in buckets if bucket.id in store.seen and not bucket.muted]
    print(lane_table(lanes))
    if buckets:
        console.print_buckets(Triage(buckets))
        print()
    muted = len(store.seen) - len(failing)
    found = f"Found {counted(len(failing), 'bucket')}" if failing else "Nothing found"
    but = f", apart from {counted(muted, 'muted bucket')}," if muted else ""
    runs = counted(sum(lane.figures.runs for lane in lanes), "run")
    print(f"{found}{but} in {clock(seconds)} and {runs}. The campaign is in {store.root}.")
    if page := report.write(store):
        print(f"Its report is {page}.")
    if error:
        raise error
    return FOUND if failing else NOTHING_FOUND
