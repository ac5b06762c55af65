"""One job array's folder, which lets any later command pick the job up.

    job.json                what was asked for, and what the tasks need to know
    receipt                 the job's id
    task.sh, bin/, ...      see bundle.py
    ended/N                 made by task N as it ends; it holds the error, if there was one
"""

from __future__ import annotations

import collections
import json
import shutil
import signal
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Callable, Sequence

from rocefuzz.running.processes import Deadline
from rocefuzz.running.targets import Catalog, Target
from rocefuzz.slurm import bundle
from rocefuzz.slurm.scheduler import Array, NoAnswer
from rocefuzz.support import console, files
from rocefuzz.support.console import counted
from rocefuzz.support.errors import UserError

VERSION = 1
# A controller serves a whole cluster, so we ask less often as the job gets older.
_SHORTEST_POLL_SECONDS = 1
_LONGEST_POLL_SECONDS = 30
_POLLS_FOR_EACH_DOUBLING = 20
_TICK_SECONDS = 0.5
_LOG_LINES_SHOWN = 3


@dataclass(frozen=True)
class Order:
    """The content of job.json."""

    #: The module of this package that the tasks run, and its own settings.
    kind: str
    settings: dict[str, Any]
    #: A command with the same subject reattaches.
    subject: str
    tasks: int
    targets: list[str]
    version: int = VERSION


@dataclass(frozen=True)
class Task:
    """One task of an array, as it sees itself on its node."""

    folder: Path
    order: Order
    index: int
    cores: int
    catalog: Catalog
    targets: list[Target]


class Job:
    def __init__(self, folder: Path, logs: Path) -> None:
        self.folder, self.logs = folder.resolve(), logs.resolve()
        self.array = Array.from_receipt(self.folder / "receipt")
        #: Whether the user ended it with Ctrl-C.
        self.cancelled = False

    def __str__(self) -> str:
        return f"Slurm job {self._submitted().id}"

    def _submitted(self) -> Array:
        assert self.array
        return self.array

    def order(self) -> Order:
        path = self.folder / "job.json"
        try:
            fields = json.loads(path.read_bytes())
            if fields["version"] > VERSION:
                raise UserError(f"{path} was written by a newer rocefuzz")
            return Order(**fields)
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{path} is damaged: {error}") from error

    def remove(self) -> None:
        (self.folder / "receipt").unlink(missing_ok=True)
        shutil.rmtree(self.folder, ignore_errors=True)
        self.array = None

    def submit(
        self, order: Order, targets: Sequence[Target], catalog: Catalog, options: Sequence[str]
    ) -> None:
        """Of two options for the same thing, sbatch takes the later."""
        script = bundle.pack(self.folder, targets, catalog)
        files.write_atomically(self.folder / "job.json", json.dumps(asdict(order)).encode())
        self.logs.mkdir(parents=True, exist_ok=True)
        ours = [
            f"--job-name=rocefuzz-{order.kind}",
            f"--array=0-{order.tasks - 1}",
            f"--output={str(self.logs).replace('%', '%%')}/slurm-%A_%a.log",
            "--open-mode=append",
        ]
        self.array = Array.submit(script, [*ours, *options], self.folder / "receipt")
        print(f"Submitted {self}, an array of {counted(order.tasks, 'task')}.", flush=True)
        console.note("Ctrl-C ends the job. If this command dies, the same one reattaches.")

    def reattach(self, subject: str) -> bool:
        """Whether the submitted job is for `subject`. If it is not, it must have ended."""
        if self.order().subject == subject:
            print(f"Reattached to {self}, with the flags that it was given.", flush=True)
            return True
        if self._submitted().unfinished():
            raise UserError(
                f"{self} is still at work in {files.shown(self.folder)}, on "
                f"{self.order().subject}; repeat its command, or end it with scancel"
            )
        return False

    def wait(self, tick: Callable[[], None], say: Callable[[str], None] = console.note) -> None:
        """Returns when no task is left. Ctrl-C cancels the job; other signals only end us."""

        def cancel(*_: object) -> None:
            self.cancelled = True
            signal.signal(signal.SIGINT, signal.default_int_handler)

        before = signal.signal(signal.SIGINT, cancel)
        try:
            self._follow(tick, say)
        except KeyboardInterrupt:
            say(f"{self} is left to itself; the same command reattaches")
            raise
        finally:
            signal.signal(signal.SIGINT, before)

    def _follow(self, tick: Callable[[], None], say: Callable[[str], None]) -> None:
        began, said, told_to_end = time.monotonic(), "", False
        while True:
            try:
                if self.cancelled and not told_to_end:
                    self._submitted().cancel()
                    began, told_to_end = time.monotonic(), True
                states = collections.Counter(self._submitted().unfinished().values())
                if not states:
                    return
                news = ", ".join(f"{count} {state}" for state, count in sorted(states.items()))
            except NoAnswer as error:
                news = f"still waiting, though {error}"
            if news != said:
                say(f"{self}: {news}")
                said = news
            gap = (time.monotonic() - began) / _POLLS_FOR_EACH_DOUBLING
            pause = Deadline(min(max(gap, _SHORTEST_POLL_SECONDS), _LONGEST_POLL_SECONDS))
            was_cancelled = self.cancelled
            while not pause.passed() and self.cancelled == was_cancelled:
                tick()
                time.sleep(min(_TICK_SECONDS, pause.left()))

    def mark_ended(self, index: int, error: str) -> None:
        files.write_atomically(self.folder / "ended" / str(index), error.encode(errors="replace"))

    def failed_tasks(self) -> list[str]:
        """A line for each task that failed or was lost."""
        found = []
        for index in range(self.order().tasks):
            mark = self.folder / "ended" / str(index)
            log = self.logs / f"slurm-{self._submitted().id}_{index}.log"
            if mark.exists():
                if error := mark.read_text(errors="replace"):
                    found.append(f"task {index} failed: {error}")
            elif log.exists():
                last = log.read_text(errors="replace").splitlines()[-_LOG_LINES_SHOWN:]
                head = f"task {index} was lost; {files.shown(log)} ends:"
                found.append("\n  ".join([head, *last]))
            elif not self.cancelled:
                found.append(f"task {index} left no log: it never ran, or cannot see {self.logs}")
        return found
