"""Building targets in a checkout, for the commands that need a build of their own."""

from __future__ import annotations

import shutil
import subprocess
from pathlib import Path
from typing import Sequence

from rocefuzz.running.processes import usable_cores
from rocefuzz.support.errors import SetupError
from rocefuzz.support.layout import TARGET_PREFIX, Build

_LOG_LINES_SHOWN = 25


class BuildFailed(SetupError):
    """The message ends with the last of the build's output."""


def _cmake(checkout: Path, *arguments: str) -> None:
    if not shutil.which("cmake"):
        raise SetupError("cmake is not on PATH; `ci/setup build` installs all that a build needs")
    result = subprocess.run(
        ["cmake", *arguments],
        cwd=checkout,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        check=False,
    )
    if result.returncode != 0:
        tail = "\n".join(result.stdout.splitlines()[-_LOG_LINES_SHOWN:])
        raise BuildFailed(f"the build failed:\n{tail}")


def build(checkout: Path, preset: str, targets: Sequence[str], jobs: int | None = None) -> Build:
    """Brings a preset's build of these targets, named without `fuzz_`, up to date."""
    _cmake(checkout, "--preset", preset)
    names = [TARGET_PREFIX + name for name in targets]
    parallel = str(jobs or usable_cores())
    _cmake(checkout, "--build", f"build/{preset}", "--parallel", parallel, "--target", *names)
    return Build(checkout / "build" / preset)
