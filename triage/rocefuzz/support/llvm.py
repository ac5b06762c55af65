"""Finding LLVM's tools, which Debian installs under versioned names."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from rocefuzz.support.errors import SetupError


def find_tool(name: str, major: int | None = None) -> str:
    """The path of a tool such as llvm-cov, from LLVM `major` if that is installed."""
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
