"""The lease by which a process tree keeps its address's daemon alive."""

from __future__ import annotations

import contextlib
import fcntl
import os
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, Mapping

from rocefuzz.support.errors import SetupError

_PREFIX = "rocefuzz exec: "
_TRY_AGAIN = 2
_TRIES = 20
#: Above the descriptors that shell scripts pick for themselves.
_LOWEST_DESCRIPTOR = 100


@dataclass(frozen=True)
class Lease:
    #: The program inherits it, so a child that outlives the command keeps the device.
    descriptor: int
    #: Private to the user; it stands in for /sys and /dev, and goes with the daemon.
    folder: Path


def _take(helper: Path, env: Mapping[str, str]) -> Lease:
    for _ in range(_TRIES):
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as line:
            done = subprocess.run(
                [str(helper), "lease", str(line.fileno())],
                env=env,
                pass_fds=[line.fileno()],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="backslashreplace",
            )
            if done.returncode == 0:
                descriptor = fcntl.fcntl(line, fcntl.F_DUPFD, _LOWEST_DESCRIPTOR)
                return Lease(descriptor, Path(done.stdout.strip()))
        if done.returncode != _TRY_AGAIN:
            break
    raise SetupError(done.stderr.strip().removeprefix(_PREFIX) or f"{helper} failed")


@contextlib.contextmanager
def lease(helper: Path, env: Mapping[str, str]) -> Iterator[Lease]:
    """Holds the address that `env` names. If we were the last, the port is free afterwards."""
    env = {name: value for name, value in env.items() if name != "LD_PRELOAD"}
    held = _take(helper, env)
    try:
        yield held
    finally:
        os.close(held.descriptor)
        subprocess.run([str(helper), "settle"], env=env, stdin=subprocess.DEVNULL)
