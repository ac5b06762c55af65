"""This host's C compiler and libibverbs."""

from __future__ import annotations

import functools
import os
import shlex
import shutil
import subprocess
from pathlib import Path

from rocefuzz.support.errors import SetupError

_SHOWN_LINES = 6


def compiler() -> list[str]:
    """The command in $CC, or else the usual one."""
    try:
        named = shlex.split(os.environ.get("CC", ""))
    except ValueError as error:
        raise SetupError(f"CC is not a command: {error}") from error
    for command in [named] if named else [["cc"], ["gcc"], ["clang"]]:
        if shutil.which(command[0]):
            return command
    missing = f"CC names {named[0]}, which is not there" if named else "there is no C compiler"
    raise SetupError(f"{missing}; install gcc or clang, or set CC")


def build(source: str, binary: Path) -> None:
    """Leaves the source beside the binary."""
    path, partial = binary.with_suffix(".c"), binary.with_suffix(".part")
    path.write_text(source)
    command = [*compiler(), str(path), "-w", "-o", str(partial), "-libverbs"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        said = "\n".join(done.stderr.splitlines()[:_SHOWN_LINES])
        raise SetupError(
            f"{command[0]} cannot build the file, which needs libibverbs-dev 44 or later:\n{said}"
        )
    partial.replace(binary)


@functools.lru_cache(maxsize=None)
def has_flush() -> bool:
    """Whether the compiler's libibverbs is new enough to post a FLUSH. No macro tells."""
    try:
        command = [*compiler(), "-E", "-x", "c", "-"]
    except SetupError:
        return False
    done = subprocess.run(command, input=b"#include <infiniband/verbs.h>\n", capture_output=True)
    return b"ibv_wr_flush" in done.stdout
