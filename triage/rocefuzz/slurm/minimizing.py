"""`corpus minimize --slurm`: tasks fill the journal, and the command then finds its work done."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Mapping, Sequence

from rocefuzz.corpus.merging import Journal, Merger, Piece
from rocefuzz.running.processes import in_parallel
from rocefuzz.running.replay import Runner
from rocefuzz.running.targets import Catalog
from rocefuzz.slurm.job import Job, Order, Task
from rocefuzz.support import console, files
from rocefuzz.support.console import counted
from rocefuzz.support.errors import UserError

KIND = "minimize"


@dataclass
class Cluster:
    """Has each stage's pieces done by an array of its own."""

    journal: Journal
    runner: Runner
    catalog: Catalog
    tasks: int
    options: Sequence[str]

    def __call__(self, stage: str, pieces: Mapping[str, Piece]) -> None:
        """What a lost task leaves undone is left to the caller."""
        job = Job(self.journal.folder / f"slurm-{stage}", self.journal.folder / "logs")
        subject = f"the inputs {files.digest(' '.join(pieces).encode())[:12]}"
        if not (job.array and job.reattach(subject)):
            job.remove()
            if not self._undone(pieces):
                return
            self._submit(job, subject, stage, pieces)
        given = len(list(job.folder.glob("pieces/*")))
        job.wait(lambda: None)
        name, failed_tasks, left = str(job), job.failed_tasks(), len(self._undone(pieces))
        job.remove()
        if job.cancelled:
            console.note(f"{name} is cancelled; the same command resumes")
            raise KeyboardInterrupt
        if left and left >= given:
            raise UserError("\n".join([f"no task of {name} finished any work", *failed_tasks[:1]]))
        for line in failed_tasks:
            console.note(f"{name}: {line}")
        if left:
            console.note(f"{name} left {left:,} of {counted(given, 'piece')} undone; they run here")

    def _undone(self, pieces: Mapping[str, Piece]) -> list[str]:
        return [name for name in pieces if not self.journal.has(name)]

    def _submit(self, job: Job, subject: str, stage: str, pieces: Mapping[str, Piece]) -> None:
        for number, name in enumerate(self._undone(pieces)):
            path = job.folder / "pieces" / f"{number:09}-{name}"
            files.write_atomically(path, json.dumps(pieces[name]()).encode())
        target = self.runner.target
        settings = {
            "stage": stage,
            "timeout": self.runner.timeout,
            "hit_counts": self.journal.hit_counts,
        }
        order = Order(KIND, settings, subject, self.tasks, [target.name])
        job.submit(order, [target], self.catalog, self.options)


def work(task: Task) -> None:
    """Does every Nth piece. Each is saved as it is finished."""
    (target,), settings = task.targets, task.order.settings
    runner = Runner(target, timeout=settings["timeout"])
    journal = Journal(task.folder.parent, runner, settings["hit_counts"])
    schema = task.catalog.schema if target.takes_programs else None
    merger = Merger(runner, journal, schema, task.cores)

    def do(path: Path) -> None:
        merger.do(
            settings["stage"], path.name.partition("-")[2], lambda: json.loads(path.read_bytes())
        )

    share = sorted(task.folder.glob("pieces/[0-9]*"))[task.index :: task.order.tasks]
    for done, _ in enumerate(in_parallel(do, share, task.cores, runner.deadline), 1):
        console.note(f"{done:,} of {counted(len(share), 'piece')} done")
