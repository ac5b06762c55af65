"""Fuzzing a canary's build as a user would, and watching the campaign's folder."""

from __future__ import annotations

import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from canary.patches import ROOT, Canary
from rocefuzz.findings.store import RECORD, Store
from rocefuzz.support.errors import FOUND, NOTHING_FOUND, UserError

CLEAN_BUILD = ROOT / "build" / "asan"
LAUNCHER = CLEAN_BUILD / "bin" / "rocefuzz"
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Hunt:
    """A canary with its build, which stays in build/canaries/NAME for a closer look."""

    canary: Canary
    seconds: float
    jobs: int
    seed: int

    @property
    def build(self) -> Path:
        return ROOT / "build" / "canaries" / self.canary.name

    @property
    def out(self) -> Path:
        return self.build / "out"

    def has_bucket(self) -> bool:
        return any(self.out.glob(f"buckets/*/{RECORD}"))

    def crash_inputs(self) -> list[Path]:
        return sorted(self.out.glob("buckets/*/inputs/fuzz_*"))

    def store(self) -> Store:
        store = Store(self.out)
        store.load()
        return store

    def fuzz_until(self, enough: Callable[[], bool]) -> float | None:
        """Fuzzes from an empty corpus. Returns the wall time that `enough` took to come true."""
        flags = {"build": self.build, "out": self.out, "time": self.seconds}
        flags.update(jobs=self.jobs, seed=self.seed)
        command = [str(LAUNCHER), "fuzz", *self.canary.targets, "--empty-corpus"]
        command += [f"--{name}={value}" for name, value in flags.items()]
        began = time.monotonic()
        with tempfile.TemporaryFile("w+") as log:
            with subprocess.Popen(command, stdout=log, stderr=log) as campaign:
                try:
                    while campaign.poll() is None and not enough():
                        time.sleep(_POLL_SECONDS)
                    seconds = time.monotonic() - began
                finally:
                    campaign.send_signal(signal.SIGINT)
            if campaign.returncode not in (NOTHING_FOUND, FOUND, -signal.SIGINT):
                log.seek(0)
                raise UserError(f"fuzzing {self.canary.name} failed:\n{log.read()}")
        return seconds if enough() else None


def rocefuzz(hunt: Hunt, command: str, *arguments: object) -> str:
    """The output of a command on the canary's build, which must succeed."""
    words = [str(LAUNCHER), command, f"--build={hunt.build}", *map(str, arguments)]
    result = subprocess.run(words, capture_output=True, text=True)
    if result.returncode != 0:
        raise UserError(result.stderr.strip())
    return result.stdout


def passes_without_canary(path: Path, target: str) -> bool:
    """Whether the mistake is to blame for a finding, and not a bug that the tree has anyway."""
    command = [str(LAUNCHER), "repro", "--target", target, str(path)]
    return subprocess.run(command, capture_output=True).returncode == NOTHING_FOUND
