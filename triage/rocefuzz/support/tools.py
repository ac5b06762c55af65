"""Finding and running the programs that we depend on: LLVM's tools, git, CMake and the compiler."""

from __future__ import annotations

import os
import shutil
import subprocess
from pathlib import Path
from typing import Any, Sequence

from rocefuzz.support.errors import SetupError

_LINES_SHOWN = 25


class Failed(SetupError):
    """A tool has run and failed. The message ends with the last of its output."""


def run(command: Sequence[str], what: str, **options: Any) -> str:
    """A tool's standard output. `what` names its work in an error, and `options` go to Popen."""
    if not shutil.which(command[0]):
        raise SetupError(f"{command[0]} is not on PATH; install it, as `ci/setup` does")
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", **options
    )
    if done.returncode:
        said = (done.stdout + done.stderr).strip().splitlines()
        raise Failed("\n".join([f"{what} failed:", *said[-_LINES_SHOWN:]]))
    return str(done.stdout)


def find_llvm(name: str, major: int | None = None) -> str:
    """The path of a tool such as llvm-cov, from LLVM `major` if that is installed.

    Debian installs them under versioned names.
    """
    found = (major and shutil.which(f"{name}-{major}")) or shutil.which(name)
    if found:
        return found
    versions = {
        int(path.name.rpartition("-")[2]): str(path)
        for folder in os.get_exec_path()
        for path in Path(folder).glob(f"{name}-[0-9][0-9]")
    }
    if not versions:
        raise SetupError(f"{name} is not on PATH; install it with `apt-get install llvm`")
    return versions[max(versions)]
