"""One target's part of a campaign: its inputs, its stats, and how to restart it cheaply.

A process normally loads the whole corpus. When a shallow bug ends each process after a few runs,
that would leave no time for the search. So a process never loads many more inputs than it can
expect to try: it gets a sample, and only its inputs with features that are new to the whole corpus
join the corpus.
"""

from __future__ import annotations

import array
import collections
import heapq
import math
import os
import random
import shutil
import threading
from pathlib import Path
from typing import Collection, Iterable

from rocefuzz.campaign.stats import Stats
from rocefuzz.running.targets import Target
from rocefuzz.support import files

_MIN_SAMPLE = 16
_SMOOTHING = 0.3
_MAX_FAILED_LOADS = 10


def whole_files(folder: Path) -> dict[str, bytes]:
    """The files that libFuzzer wrote to `folder` in full: each is named after its digest."""
    found = {path.name: path.read_bytes() for path in folder.glob("*") if path.is_file()}
    return {name: data for name, data in found.items() if name.endswith(files.digest(data))}


class FuzzedTarget:
    """Any thread may call it."""

    def __init__(
        self, target: Target, corpus: Path, work: Path, seed: int, seeds: Path | None = None
    ) -> None:
        """`seeds` is a folder that other machines read too; without it, we start one afresh."""
        self.target = target
        self.corpus = corpus.absolute()
        self.work = work.absolute()
        self.seeds = seeds or self.work / "seeds"
        self.stats = Stats()
        self.buckets: set[str] = set()
        #: Core time given or promised to it.
        self.served = 0.0
        self.running = 0
        #: Why it gets no more time, once it does not.
        self.retired = ""
        self.lock = threading.Lock()
        self._random = random.Random(f"{seed} {target.name}")
        self._pool: dict[str, Path] = {}
        self._crashers: set[str] = set()
        self._crashes_by_parent: collections.Counter[str] = collections.Counter()
        self._features: set[int] = set()
        self._expected_runs = math.inf
        self._failed_loads = 0
        if seeds is None:
            shutil.rmtree(self.seeds, ignore_errors=True)
        for folder in (self.corpus, self.work, self.seeds):
            folder.mkdir(parents=True, exist_ok=True)

    def tidy(self) -> None:
        """Removes the empty files that libFuzzer leaves if it is killed, or the disk is full."""
        for path in self.corpus.iterdir():
            if files.is_digest(path.name) and path.is_file() and not path.stat().st_size:
                path.unlink()

    def remove_torn(self, known: Collection[str]) -> int:
        """Removes and counts the new files that libFuzzer has failed to write whole."""
        fresh = [self.corpus / name for name in os.listdir(self.corpus) if name not in known]
        named = [path for path in fresh if files.is_digest(path.name)]
        torn = [path for path in named if files.digest(path.read_bytes()) != path.name]
        for path in torn:
            path.unlink()
        return len(torn)

    def has(self, path: Path, data: bytes) -> bool:
        """Whether `path` is a file of the corpus from which libFuzzer will load these bytes."""
        return path.absolute().parent == self.corpus and path.read_bytes() == data

    def add_seed(self, data: bytes) -> None:
        if data:
            (self.seeds / files.digest(data)).write_bytes(data)

    def newest_first(self) -> list[Path]:
        with self.lock:
            return list(reversed(self._pool.values()))

    def size(self) -> int:
        return len(set(os.listdir(self.corpus)) | set(os.listdir(self.seeds)))

    def next_seed(self) -> int:
        with self.lock:
            return self._random.randrange(1, 1 << 31)

    def rescan(self) -> None:
        """Learns of the files that libFuzzer added to, and took from, the corpus."""
        with self.lock:
            found = {}
            for folder in (self.seeds, self.corpus):
                for name in sorted(os.listdir(folder)):
                    path = folder / name
                    if files.is_digest(name):
                        found[name] = path
                    elif path.is_file():
                        found[files.digest(path.read_bytes())] = path
            in_order = [*(name for name in self._pool if name in found), *found]
            self._pool = {name: found[name] for name in in_order}

    def sample(self) -> tuple[dict[str, Path] | None, bool]:
        """The next process's inputs (None for the folders as they are), and if they are all."""
        with self.lock:
            size = max(_MIN_SAMPLE, self._expected_runs)
            if size >= len(self._pool) and not self._crashers:
                return None, True
            usable = [name for name in self._pool if name not in self._crashers]
            # A weighted draw. Recent inputs are the frontier; parents of crashes lead to more.
            keys = {
                name: self._random.expovariate(age / (1 + self._crashes_by_parent[name]))
                for age, name in enumerate(usable, len(usable) // 4 + 1)
            }
            drawn = heapq.nsmallest(int(min(size, len(usable))), keys, key=keys.__getitem__)
            return {name: self._pool[name] for name in drawn}, len(drawn) == len(usable)

    def adopt(self, found: dict[str, bytes], features: Path | None = None) -> None:
        """Adds a process's inputs to the corpus: with its `features`, those that add one."""
        with self.lock:
            sets = _read_features(features) if features else {}
            for name in sets.keys() - found.keys():
                self._features.update(sets[name])
            for name in sorted(found, key=lambda name: (len(found[name]), name)):
                if name in sets and self._features.issuperset(sets[name]):
                    continue
                self._features.update(sets.get(name, ()))
                files.write_atomically(self.corpus / name, found[name], staging=self.work)
                self._pool[name] = self.corpus / name

    def forgive(self, data: bytes) -> None:
        """Takes back a crash that was none."""
        with self.lock:
            self._crashers.discard(files.digest(data))

    def survived(self, mutations: int) -> None:
        with self.lock:
            self._failed_loads = 0
            self._expected_runs = max(4 * self._expected_runs, mutations)

    def crashed(self, mutations: int | None, culprit: str, parent: str) -> None:
        """Notes a crash after some mutations or, for None, while the corpus was loading."""
        with self.lock:
            known = min(self._expected_runs, 4 * max(len(self._pool), _MIN_SAMPLE))
            self._expected_runs = known + _SMOOTHING * ((mutations or 0) - known)
            self._crashes_by_parent[parent] += 1
            if mutations is not None:
                self._failed_loads = 0
            elif culprit in self._pool and culprit not in self._crashers:
                self._crashers.add(culprit)
            else:
                self._failed_loads += 1
            if self._failed_loads >= _MAX_FAILED_LOADS:
                self.retired = "it fails before the search can begin, even on an empty input"


def _read_features(folder: Path) -> dict[str, Iterable[int]]:
    sets: dict[str, Iterable[int]] = {}
    for path in folder.iterdir():
        features, data = array.array("I"), path.read_bytes()
        if data and len(data) % features.itemsize == 0:
            features.frombytes(data)
            sets[path.name] = features
    return sets
