"""Fuzzing a canary's build as a user would, and watching the campaign's folder."""

from __future__ import annotations

import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from measure.canaries.patches import Canary
from measure.project import ROCEFUZZ, ROOT, run
from rocefuzz.findings.store import RECORD
from rocefuzz.support.errors import FOUND, NOTHING_FOUND, UserError
from rocefuzz.support.layout import Build

_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Campaign:
    """A canary with its build, which stays in build/canaries/NAME for a closer look."""

    canary: Canary
    seconds: float
    jobs: int
    seed: int

    @property
    def build(self) -> Build:
        return Build(ROOT / "build" / "canaries" / self.canary.name)

    @property
    def out(self) -> Path:
        return self.build.root / "out"

    def has_bucket(self) -> bool:
        return any(self.out.glob(f"buckets/*/{RECORD}"))

    def crash_inputs(self) -> list[Path]:
        return sorted(self.out.glob("buckets/*/inputs/fuzz_*"))

    def rocefuzz(self, command: str, *arguments: object) -> str:
        """The output of a command on this build, which must succeed."""
        return run(ROCEFUZZ, command, f"--build={self.build.root}", *arguments).stdout

    def fuzz_until(self, enough: Callable[[], bool]) -> float | None:
        """Fuzzes from an empty corpus. Returns the wall time that `enough` took to come true."""
        flags = {"build": self.build.root, "out": self.out, "time": self.seconds}
        flags.update(jobs=self.jobs, seed=self.seed)
        command = [str(ROCEFUZZ), "fuzz", *self.canary.targets, "--empty-corpus"]
        command += [f"--{name}={value}" for name, value in flags.items()]
        command += [f"--bad-peer={self.canary.bad_peer}"] if self.canary.bad_peer else []
        began = time.monotonic()
        with tempfile.TemporaryFile("w+") as log:
            with subprocess.Popen(command, stdout=log, stderr=log) as process:
                try:
                    while process.poll() is None and not enough():
                        time.sleep(_POLL_SECONDS)
                    seconds = time.monotonic() - began
                finally:
                    process.send_signal(signal.SIGINT)
            if process.returncode not in (NOTHING_FOUND, FOUND, -signal.SIGINT):
                log.seek(0)
                raise UserError(f"fuzzing {self.canary.name} failed:\n{log.read()}")
        return seconds if enough() else None
