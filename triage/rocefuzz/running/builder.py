"""Building targets in a checkout, for the commands that need a build of their own."""

from __future__ import annotations

from pathlib import Path
from typing import Sequence

from rocefuzz.running.processes import usable_cores
from rocefuzz.support import tools
from rocefuzz.support.layout import TARGET_PREFIX, Build


def build(checkout: Path, preset: str, targets: Sequence[str], jobs: int | None = None) -> Build:
    """Brings a preset's build of these targets, named without `fuzz_`, up to date."""
    names = [TARGET_PREFIX + name for name in targets]
    flags = ["--parallel", str(jobs or usable_cores()), "--target", *names]
    for arguments in (["--preset", preset], ["--build", f"build/{preset}", *flags]):
        tools.run(["cmake", *arguments], "the build", cwd=checkout)
    return Build(checkout / "build" / preset)
