"""Runs processes side by side until one ends, or they have used up a budget of CPU time."""

from __future__ import annotations

import contextlib
import os
import select
import signal
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterator, Mapping, NamedTuple, Sequence

import psutil

from rocefuzz.running import sanitizers
from rocefuzz.running.processes import Child, Deadline, Stopped

_POLL_SECONDS = 0.25
_GRACE_SECONDS = 5


@dataclass(frozen=True)
class Job:
    command: Sequence[object]
    #: It runs there, and its output goes to the file `log` in it.
    folder: Path
    env: Mapping[str, str] = field(default_factory=lambda: sanitizers.environment({}))

    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")


class Usage(NamedTuple):
    """What all jobs together have used."""

    cpu_seconds: float
    #: The job that ended by itself, if one did.
    ended: Job | None
    #: The resident size and the open descriptors, sampled a few times a second.
    megabytes: list[float]
    descriptors: list[int]


def _cpu_seconds(root: psutil.Process) -> float:
    total = 0.0
    for process in [root, *root.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total


@contextlib.contextmanager
def _started(job: Job) -> Iterator[tuple[int, psutil.Process]]:
    """Yields a descriptor that is readable once the process has ended. The process is not reaped
    before the block is left, so its times can still be read."""
    job.folder.mkdir(parents=True, exist_ok=True)
    command = ["sh", "-c", 'cd "$0" && exec "$@" >log 2>&1', job.folder, *job.command]
    with Child(list(map(str, command)), job.env) as child, open(os.pidfd_open(child.pid)) as ended:
        try:
            yield ended.fileno(), psutil.Process(child.pid)
        finally:
            os.kill(child.pid, signal.SIGTERM)  # At this libFuzzer prints its final statistics.
            select.select([ended], [], [], _GRACE_SECONDS)


def run_within(budget: float, jobs: Sequence[Job], deadline: Deadline) -> Usage:
    megabytes: list[float] = []
    descriptors: list[int] = []
    with contextlib.ExitStack() as stack:
        processes = dict(stack.enter_context(_started(job)) for job in jobs)
        while not deadline.passed():
            ended, _, _ = select.select(list(processes), [], [], _POLL_SECONDS)
            seconds = sum(map(_cpu_seconds, processes.values()))
            if ended:
                return Usage(seconds, jobs[list(processes).index(ended[0])], megabytes, descriptors)
            with contextlib.suppress(psutil.Error):  # One has just ended.
                descriptors.append(sum(each.num_fds() for each in processes.values()))
                megabytes.append(sum(each.memory_info().rss for each in processes.values()) / 1e6)
            if seconds >= budget:
                return Usage(seconds, None, megabytes, descriptors)
    raise Stopped
