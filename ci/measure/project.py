"""The checkout: its builds, and running commands in it."""

from __future__ import annotations

import shlex
import subprocess
from pathlib import Path

from rocefuzz.support.errors import UserError
from rocefuzz.support.layout import Build

ROOT = Path(__file__).resolve().parents[2]
ASAN = Build(ROOT / "build" / "asan")
ROCEFUZZ = ASAN.root / "bin" / "rocefuzz"
BOOT_RXE = Path(__file__).with_name("boot-rxe.sh")


def run(
    *command: object, cwd: Path = ROOT, env: dict[str, str] | None = None, failure: str = ""
) -> subprocess.CompletedProcess[str]:
    """Runs a command that must succeed. If it does not, the error starts with `failure`."""
    words = list(map(str, command))
    done = subprocess.run(words, cwd=cwd, env=env, capture_output=True, errors="replace")
    if done.returncode:
        failure = failure or f"{shlex.join(words)} failed"
        raise UserError(f"{failure}:\n{done.stdout}{done.stderr[-4000:]}".rstrip())
    return done


def built(preset: str, *goals: str) -> Build:
    """A preset's build, with these goals (default: all) brought up to date."""
    run("cmake", "--preset", preset)
    run("ninja", "-C", ROOT / "build" / preset, *goals)
    return Build(ROOT / "build" / preset)


def repro_status(path: Path, target: str, build: Build = ASAN) -> int:
    """The exit status of `rocefuzz repro`. The default build has no canary in it."""
    command = [str(ROCEFUZZ), "repro", f"--build={build.root}", f"--target={target}", str(path)]
    return subprocess.run(command, capture_output=True).returncode
