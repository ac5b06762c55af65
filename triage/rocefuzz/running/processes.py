"""Starting target processes so that they start reliably and never outlive us."""

from __future__ import annotations

import ctypes
import functools
import math
import os
import select
import shutil
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable, Iterable, Iterator, Mapping, Pattern, Sequence, TypeVar

from rocefuzz.running.run_time import RunTime
from rocefuzz.support.errors import SetupError

POLL_SECONDS = 0.05
_ADDR_NO_RANDOMIZE = 0x0040000
_QUERY_PERSONALITY = 0xFFFFFFFF
_READ_BYTES = 1 << 16
_KEPT_OUTPUT_BYTES = 4 << 20
_MAX_DEADLY_SIGNALS = 20

T = TypeVar("T")
R = TypeVar("R")


class Stopped(Exception):
    """Work was given up because its Deadline passed."""


class Deadline:
    """A moment after which work stops. Any thread can bring it forward to now."""

    def __init__(self, seconds: float | None = None, parent: Deadline | None = None) -> None:
        self._end = float("inf") if seconds is None else time.monotonic() + seconds
        self._parent = parent

    def left(self) -> float:
        own = self._end - time.monotonic()
        return max(0.0, min(own, self._parent.left()) if self._parent else own)

    def passed(self) -> bool:
        return self.left() == 0

    def expire(self) -> None:
        self._end = float("-inf")


def usable_cores() -> int:
    """The cores that we may run on, within a container's quota."""
    cores = len(os.sched_getaffinity(0))
    try:
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
    except (OSError, ValueError):
        return cores
    return max(1, min(cores, -(-quota // period)))


@functools.lru_cache(maxsize=None)
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def fix_addresses() -> None:
    """Does for this thread's children what `setarch -R` does, where the kernel lets us.

    Under wide address randomization, older sanitizers find their shadow range taken and crash.
    """
    personality = _libc().personality
    personality(personality(ctypes.c_ulong(_QUERY_PERSONALITY)) | _ADDR_NO_RANDOMIZE)


@functools.lru_cache(maxsize=None)
def _die_with_parent() -> tuple[str, ...]:
    setpriv = shutil.which("setpriv")
    return (setpriv, "--pdeathsig", "KILL") if setpriv else ()


class Child:
    """A running target whose output we read. Leaving the `with` block kills it."""

    def __init__(
        self, command: Sequence[str], env: Mapping[str, str], stdout: int | None = None
    ) -> None:
        """Standard output joins standard error, unless `stdout` is a descriptor for it."""
        fix_addresses()
        self._deadly_signals = 0
        self._output, write_end = os.pipe()
        try:
            # A session of its own keeps Ctrl-C from it: we decide how it ends.
            self._process = subprocess.Popen(
                [*_die_with_parent(), *command],
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=write_end if stdout is None else stdout,
                stderr=write_end,
                start_new_session=True,
            )
        except OSError as error:
            os.close(self._output)
            raise SetupError(f"cannot start {command[0]}: {error.strerror}") from error
        finally:
            os.close(write_end)
        self.pid = self._process.pid
        self.run_time = RunTime(self.pid)
        self._poll = select.poll()
        self._poll.register(self._output, select.POLLIN)

    def __enter__(self) -> Child:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        os.close(self._output)

    def read(self) -> bytes | None:
        """The next output, b"" if there is none for a moment, or None at its end."""
        if not self._poll.poll(POLL_SECONDS * 1000):
            self.run_time.look()
            # What it wrote before its end may have come since, if we were paused.
            return b"" if self._process.poll() is None or self._poll.poll(0) else None
        chunk = os.read(self._output, _READ_BYTES)
        self.run_time.look(now=not chunk)
        # A sanitizer that faults inside its own fault handler says so for ever.
        self._deadly_signals += chunk.count(b"DEADLYSIGNAL")
        if self._deadly_signals > _MAX_DEADLY_SIGNALS:
            self.kill()
        return chunk or None

    def read_all(
        self, deadline: Deadline, patience: float = math.inf, keep: Pattern[bytes] | None = None
    ) -> tuple[str, int | None]:
        """The output's last few megabytes, after what `keep` matches of the rest; and the status.

        The status is None after `patience` seconds of run time in silence. Raises Stopped at the
        deadline.
        """
        kept, output, last_heard = bytearray(), bytearray(), 0.0
        while (chunk := self.read()) is not None:
            if deadline.passed():
                raise Stopped
            if chunk:
                output += chunk
                last_heard = self.run_time.total
            elif self.run_time.total - last_heard > patience:
                break
            if len(output) > 2 * _KEPT_OUTPUT_BYTES:
                cut = output.rfind(b"\n", 0, _KEPT_OUTPUT_BYTES) + 1 or _KEPT_OUTPUT_BYTES
                kept += b"".join(keep.findall(output, 0, cut)) if keep else b""
                del output[:cut]
        return os.fsdecode(bytes(kept + output)), self.wait() if chunk is None else None

    def kill(self) -> None:
        """Ends the process and any that it started."""
        if self._process.returncode is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def wait(self) -> int:
        """The exit status, or minus the signal that ended it."""
        return self._process.wait()


def in_groups(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def in_parallel(
    work: Callable[[T], R], items: Iterable[T], jobs: int, deadline: Deadline
) -> Iterator[R]:
    """Maps `work` over `items` in order. On any exception, `deadline` ends the work under way."""
    pool = ThreadPoolExecutor(jobs)
    try:
        yield from pool.map(work, items)
    except BaseException:
        deadline.expire()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def interrupt_on_termination() -> None:
    """Makes SIGTERM and SIGHUP act as Ctrl-C does, so that the same clean-up runs."""
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, signal.default_int_handler)
