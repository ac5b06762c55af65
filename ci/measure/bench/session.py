"""One run of ci/bench: how much it measures, and the measurements that it has already made."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Iterable, Sequence, TypeVar, cast

from measure.project import ROOT
from rocefuzz.corpus.discovery import files_below
from rocefuzz.running.processes import Deadline, in_parallel
from rocefuzz.support import console, files

T = TypeVar("T")
R = TypeVar("R")

#: What every measurement depends on.
_SOURCES = ("cmake", "engine", "examples", "fuzzers", "proto", "tests/bench")
_SOURCE_SUFFIXES = (".c", ".h", ".cmake", ".patch", ".proto", ".txt")


@dataclass(frozen=True)
class Scale:
    """How much is measured. Times are CPU seconds."""

    seeds: tuple[int, ...] = (1, 2, 3)
    canary_seconds: float = 120
    #: One canary in this many is measured.
    canary_stride: int = 1
    rate_seconds: int = 15
    soak_seconds: float = 900
    corpus_inputs: int = 5000
    #: The sizes of the logs are divided by this.
    log_divisor: int = 1
    #: Fewer mutants are the first of more, so their number is no part of a measurement's key.
    mutants: int = field(default=200, repr=False)
    mutant_seconds: float = 15


FULL = Scale()
QUICK = Scale(
    (1,),
    10,
    9,
    rate_seconds=5,
    soak_seconds=20,
    corpus_inputs=1000,
    log_divisor=10,
    mutants=20,
    mutant_seconds=0,
)


def _digest(paths: Iterable[Path], start: str = "") -> str:
    digests = (files.digest(path.read_bytes()) for path in sorted(paths))
    return files.digest((start + "".join(digests)).encode())[:12]


def folder_for(scale: Scale) -> Path:
    """Where the measurements of today's sources at this scale are kept."""
    found = files_below(*(ROOT / part for part in _SOURCES))
    sources = (path for path in found if path.suffix in _SOURCE_SUFFIXES)
    return ROOT / "build" / "bench" / _digest(sources, repr(scale))


def python_sources() -> list[Path]:
    return list(ROOT.glob("triage/**/*.py"))


@dataclass(frozen=True)
class Bench:
    scale: Scale
    folder: Path
    jobs: int
    #: The user's choice, for the parts that can measure any target.
    target: str | None = None
    #: The user's mutants, in place of random ones.
    patches: Sequence[Path] = ()
    deadline: Deadline = field(default_factory=Deadline)

    def once(self, name: str, measure: Callable[[], T], depends: Iterable[Path] = ()) -> T:
        """The result of `measure`, which must be fit for JSON.

        An earlier result is used again, unless one of the files in `depends` has changed since.
        """
        path = self.folder / f"{name}.{_digest(depends)}.json"
        if not path.exists():
            console.note(f"Measuring {name}")
            files.write_atomically(path, json.dumps(measure()).encode())
        return cast(T, json.loads(path.read_bytes()))

    def each(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        return list(in_parallel(work, items, self.jobs, self.deadline))
