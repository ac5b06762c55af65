"""What all parts of the benchmark share: its scale, its memory, and the form of a figure."""

from __future__ import annotations

import hashlib
import json
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable, Iterable, Sequence, TypeVar, cast

from canary.patches import ROOT
from rocefuzz.corpus import discovery
from rocefuzz.running.processes import Deadline, in_parallel
from rocefuzz.support import console, files
from rocefuzz.support.errors import UserError
from rocefuzz.support.layout import Build

T = TypeVar("T")
R = TypeVar("R")

#: All that a measurement depends on, but for the corpus.
_MEASURED = ("cmake", "engine", "examples", "fuzzers", "proto", "tests/bench")
_MEASURED_SUFFIXES = (".c", ".h", ".cmake", ".patch", ".proto", ".txt")


@dataclass(frozen=True)
class Scale:
    """How much is measured. Times are CPU seconds."""

    seeds: tuple[int, ...]
    canary_seconds: float
    #: Every so-manieth canary is hunted; of those, every third has the other fuzzers on it too.
    canary_stride: int
    rate_seconds: int
    soak_seconds: float


FULL = Scale((1, 2, 3), canary_seconds=120, canary_stride=1, rate_seconds=15, soak_seconds=900)
QUICK = Scale((1,), canary_seconds=10, canary_stride=9, rate_seconds=5, soak_seconds=5)


@dataclass(frozen=True)
class Figure:
    name: str
    value: str
    baseline: str = ""
    goal: str = ""
    #: None where there is no goal.
    met: bool | None = None
    #: The measurements behind it.
    data: Any = field(default=None, compare=False)


def run(*command: object, env: dict[str, str] | None = None) -> str:
    """Runs a command in the project's root, and returns its output."""
    words = list(map(str, command))
    result = subprocess.run(words, cwd=ROOT, env=env, capture_output=True, text=True)
    if result.returncode != 0:
        raise UserError(f"{console.command_line(*words)} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def built(preset: str, *goals: str) -> Build:
    """A preset's build, with these goals (default: all) brought up to date."""
    run("cmake", "--preset", preset)
    run("ninja", "-C", ROOT / "build" / preset, *goals)
    return Build(ROOT / "build" / preset)


def digest_of(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in sorted(paths):
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:12]


def source_digest() -> str:
    found = (path for part in _MEASURED for path in discovery.files_below(ROOT / part))
    return digest_of(path for path in found if path.suffix in _MEASURED_SUFFIXES)


@dataclass(frozen=True)
class Bench:
    """A run of the benchmark. It keeps each measurement in `folder`, so that it can resume."""

    scale: Scale
    folder: Path
    jobs: int
    deadline: Deadline = field(default_factory=Deadline)

    def once(self, name: str, measure: Callable[[], T]) -> T:
        """What `measure` gives, which must be fit for JSON; or gave, if it has been run."""
        path = self.folder / f"{name}.json"
        if not path.exists():
            console.note(f"Measuring {name}")
            files.write_atomically(path, json.dumps(measure()).encode())
        return cast(T, json.loads(path.read_bytes()))

    def each(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        return list(in_parallel(work, items, self.jobs, self.deadline))
