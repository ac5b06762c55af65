"""`fuzz --slurm`: each task is a campaign of its own, but all grow the same corpus.

libFuzzer rereads its corpus as it runs, which is how inputs pass between tasks. Buckets stay in
tasks/N/ of the job's folder until the end, so that no two machines ever write to one record.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import math
import os
import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import Sequence

from rocefuzz.campaign import session
from rocefuzz.campaign.fuzzed_target import FuzzedTarget
from rocefuzz.campaign.fuzzer import Settings
from rocefuzz.campaign.history import History
from rocefuzz.campaign.preflight import Preflight
from rocefuzz.campaign.progress import Progress
from rocefuzz.campaign.stats import Stats
from rocefuzz.campaign.supervisor import Supervisor
from rocefuzz.corpus.corpora import Corpora
from rocefuzz.findings.store import Origin, Store
from rocefuzz.running.processes import usable_cores
from rocefuzz.running.targets import Catalog, Target
from rocefuzz.slurm.job import Job, Order, Task
from rocefuzz.support import console, files
from rocefuzz.support.errors import UserError

KIND = "fuzz"
_STATS = "figures.json"
# Each exchange lists the shared corpus, which a file server should not get to do every second.
_SHORTEST_EXCHANGE_SECONDS = 2
_LONGEST_EXCHANGE_SECONDS = 30
_EXCHANGES_AT_LEAST = 20
_SPARE_MINUTES = 2


def _exchange_seconds(limit: float | None) -> int:
    wanted = (limit or math.inf) / _EXCHANGES_AT_LEAST
    return int(min(max(wanted, _SHORTEST_EXCHANGE_SECONDS), _LONGEST_EXCHANGE_SECONDS))


def _publish_stats(fuzzed_targets: Sequence[FuzzedTarget], store: Store) -> None:
    stats = {
        fuzzed.target.name: [asdict(fuzzed.stats), sorted(fuzzed.buckets)]
        for fuzzed in fuzzed_targets
    }
    files.write_atomically(store.root / _STATS, json.dumps(stats).encode())


def work(task: Task) -> None:
    """One task's campaign. A task that Slurm starts again resumes it, with a new seed."""
    asked = task.order.settings
    gap = _exchange_seconds(asked["time"])
    restarts = int(os.environ.get("SLURM_RESTART_COUNT", 0))
    seed = asked["seed"] + task.index + restarts * task.order.tasks
    store = Store(task.folder / "tasks" / str(task.index))
    first = task.index % len(task.targets)
    with store.writing(), session.temporary_files_in(store):
        fuzzed_targets = [
            FuzzedTarget(
                target,
                Path(asked["corpus"], target.name),
                store.target_work(target.name),
                seed,
                task.folder / "seeds" / target.name,
            )
            for target in task.targets[first:] + task.targets[:first]
        ]

        def exchange() -> None:
            for fuzzed in fuzzed_targets:
                fuzzed.rescan()
            _publish_stats(fuzzed_targets, store)

        console.note(f"Task {task.index} on {os.uname().nodename}, with the seed {seed}")
        settings = Settings.parse([f"-reload={gap}", *asked["flags"]], asked.get("bad_peer"))
        Preflight(fuzzed_targets, store, task.catalog, settings.timeout, task.cores).recover()
        exchange()
        supervisor = Supervisor(
            fuzzed_targets, store, task.catalog, settings, task.cores, asked["time"]
        )
        chores = [session.every(gap, exchange)]
        error = session.supervise(supervisor, asked["time"], History(store.root), chores)
        _publish_stats(fuzzed_targets, store)
    if error:
        raise error


def _gather_stats(job: Job, fuzzed_targets: Sequence[FuzzedTarget]) -> None:
    published = []
    for path in job.folder.glob(f"tasks/*/{_STATS}"):
        with contextlib.suppress(OSError, ValueError):  # Over NFS, a replaced file goes stale.
            published.append(json.loads(path.read_bytes()))
    for fuzzed in fuzzed_targets:
        own = [task[fuzzed.target.name] for task in published]
        fuzzed.stats = Stats.total([Stats(**stats) for stats, _ in own])
        fuzzed.buckets.update(bucket for _, buckets in own for bucket in buckets)


def _merge(job: Job, store: Store) -> None:
    """Takes over what the tasks found, also those that were lost. It can be killed and repeated."""
    origins = {name: Origin(**fields) for name, fields in job.order().settings["origins"].items()}
    tasks = [Store(folder) for folder in sorted(job.folder.glob("tasks/*"))]
    for task in tasks:
        if task.exists():
            task.load()
            store.absorb(task, origins)
        for name in origins:
            store.target_work(name).mkdir(parents=True, exist_ok=True)
            for left in task.target_work(name).glob("process-*"):
                left.rename(store.target_work(name) / f"{left.name}-{task.root.name}")
    History(store.root).absorb([History(task.root) for task in tasks])


class Campaign:
    """The half that submits the job, waits for it and merges its results."""

    def __init__(
        self, store: Store, catalog: Catalog, targets: Sequence[Target], args: argparse.Namespace
    ) -> None:
        self._store, self._catalog, self._targets, self._args = store, catalog, targets, args
        self._job = Job(store.work() / "slurm", store.root / "logs")
        plugins = [plugin.name for plugin in catalog.plugins]
        self._subject = ", ".join([*sorted(map(str, targets)), *plugins, *catalog.device.flags()])

    def _fuzzed_targets(self) -> list[FuzzedTarget]:
        store, seeds = self._store, self._job.folder / "seeds"
        return [
            FuzzedTarget(one, store.corpus(one), store.target_work(one.name), 0, seeds / one.name)
            for one in self._targets
        ]

    def _preflight(self, fuzzed_targets: Sequence[FuzzedTarget], settings: Settings) -> Preflight:
        cores = min(self._args.jobs, usable_cores())
        return Preflight(fuzzed_targets, self._store, self._catalog, settings.timeout, cores)

    def _submit(self, given: Corpora, options: Sequence[str]) -> None:
        job, args = self._job, self._args
        if job.array:
            console.note(f"Merging what {job} found on {job.order().subject}")
            _merge(job, self._store)
            self._store.seen.clear()
        job.remove()
        self._store.begin_run()
        preflight = self._preflight(self._fuzzed_targets(), Settings.parse(args.rest))
        preflight.prepare(given, shipped=not args.empty_corpus)
        settings = {
            "time": args.time,
            "seed": args.seed,
            "flags": args.rest,
            "bad_peer": args.bad_peer,
            "corpus": str(self._store.corpus(self._targets[0]).parent.resolve()),
            "origins": {target.name: asdict(Origin.of(target)) for target in self._targets},
        }
        names = [target.name for target in self._targets]
        limit = [f"--time={math.ceil(args.time / 60) + _SPARE_MINUTES}"] if args.time else []
        order = Order(KIND, settings, self._subject, args.jobs, names)
        job.submit(order, self._targets, self._catalog, [*limit, *options])

    def _wait(self, fuzzed_targets: Sequence[FuzzedTarget]) -> None:
        gap = _exchange_seconds(self._job.order().settings["time"])
        gather = session.every(gap, lambda: _gather_stats(self._job, fuzzed_targets))
        with Progress(fuzzed_targets, None) as progress:

            def tick() -> None:
                gather()
                progress.draw()

            self._job.wait(tick, progress.say)
        _gather_stats(self._job, fuzzed_targets)

    def _settle(self, result: session.Result) -> None:
        """A campaign with no search: it replays the buckets, and what lost tasks left behind."""
        fuzzed_targets, settings = result.fuzzed_targets, Settings.parse(
            self._job.order().settings["flags"]
        )
        for fuzzed in fuzzed_targets:
            fuzzed.retired = "the job has ended"
        preflight = self._preflight(fuzzed_targets, settings)
        preflight.recover()
        result.doubts = preflight.recheck()
        supervisor = Supervisor(
            fuzzed_targets, self._store, self._catalog, settings, preflight.jobs, None
        )
        result.error = session.supervise(supervisor, None, None)

    def run(self, given: Corpora, options: Sequence[str]) -> int:
        job, began = self._job, time.monotonic()
        # With --json, standard output holds nothing else.
        with contextlib.redirect_stdout(sys.stderr if self._args.json else sys.stdout):
            if not (job.array and job.reattach(self._subject)):
                self._submit(given, options)
        fuzzed_targets = self._fuzzed_targets()
        self._wait(fuzzed_targets)
        name, failed_tasks = str(job), job.failed_tasks()
        all_failed = len(failed_tasks) == job.order().tasks
        _merge(job, self._store)
        result = session.Result(fuzzed_targets, self._store)
        self._settle(result)
        if all_failed and not self._store.seen:
            result.error = UserError(f"no task of {name} ran to its end; {failed_tasks[0]}")
        else:
            # A lost task may have taken a finding with it.
            result.doubts = [*result.doubts, *(f"{name}: {line}" for line in failed_tasks)]
        result.seconds = max(time.monotonic() - began, History(self._store.root).last_run_seconds())
        try:
            return session.conclude(result, self._args.json)
        finally:
            job.remove()
