"""Runs fuzzers side by side until one ends, or they have used up a budget of CPU time."""

from __future__ import annotations

import contextlib
import os
import select
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterator, Mapping, Sequence

import psutil

from rocefuzz.running.processes import Deadline, Stopped, fix_addresses

_POLL_SECONDS = 0.5
_GRACE_SECONDS = 5


@dataclass(frozen=True)
class Runner:
    command: Sequence[str]
    env: Mapping[str, str]
    #: It runs there, and its output goes to the file `log` in it.
    folder: Path

    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")


@dataclass(frozen=True)
class Finish:
    #: Of all runners together.
    cpu_seconds: float
    #: The runner that ended by itself, if one did.
    first: Runner | None


def _cpu_seconds(root: psutil.Process) -> float:
    total = 0.0
    for process in [root, *root.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total


@contextlib.contextmanager
def _started(runner: Runner) -> Iterator[tuple[int, psutil.Process]]:
    """Yields a descriptor that is readable once it has ended. It is not reaped before the block
    is left, so its times can still be read."""
    fix_addresses()
    runner.folder.mkdir(parents=True, exist_ok=True)
    with open(runner.folder / "log", "wb") as log:
        child = subprocess.Popen(
            runner.command,
            env=runner.env,
            cwd=runner.folder,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    ended = os.pidfd_open(child.pid)
    try:
        yield ended, psutil.Process(child.pid)
    finally:
        os.close(ended)
        child.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(_GRACE_SECONDS)
        child.kill()
        child.wait()


def race(
    runners: Sequence[Runner],
    budget: float,
    deadline: Deadline,
    watch: Callable[[float, int], None] = lambda seconds, resident: None,
) -> Finish:
    """`watch` gets the CPU seconds so far and the resident bytes, a few times a second."""
    with contextlib.ExitStack() as stack:
        processes = dict(stack.enter_context(_started(runner)) for runner in runners)
        while not deadline.passed():
            ended, _, _ = select.select(list(processes), [], [], _POLL_SECONDS)
            seconds = sum(map(_cpu_seconds, processes.values()))
            if ended:
                return Finish(seconds, runners[list(processes).index(ended[0])])
            if seconds >= budget:
                return Finish(seconds, None)
            watch(seconds, sum(process.memory_info().rss for process in processes.values()))
    raise Stopped
