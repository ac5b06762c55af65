"""The file in which the processes of a tree mark why their command must fail.

It has a line "0 NAME" for each reason, and a process turns the 0 into a 1. All its space is taken
before the program starts, so a finding cannot be lost to a full disk.
"""

from __future__ import annotations

import contextlib
import os
import tempfile
from pathlib import Path
from typing import Iterable, Iterator

VARIABLE = "ROCEFUZZ_EXEC_FINDINGS"
CHECKS = (
    "misuse-buffer-changed-while-posted",
    "misuse-cq-overrun",
    "misuse-destroy-waits-for-acknowledgement",
    "misuse-send-queue-overrun",
    "registered-memory-freed",
    "registered-memory-poisoned",
    "registered-memory-unmapped",
)
CAPTURE_INCOMPLETE = "capture-incomplete"
_UNMARKED = "".join(f"0 {name}\n" for name in (*CHECKS, CAPTURE_INCOMPLETE)).encode()


class Record:
    def __init__(self, path: str, descriptor: int) -> None:
        self.path = path
        self._descriptor = descriptor

    def marked(self) -> list[str]:
        lines = os.pread(self._descriptor, len(_UNMARKED), 0).decode(errors="replace").splitlines()
        return [line[2:] for line in lines if line.startswith("1 ")]


@contextlib.contextmanager
def create(folder: Path) -> Iterator[Record]:
    with tempfile.NamedTemporaryFile(dir=folder, prefix="findings-") as file:
        file.write(_UNMARKED)
        file.flush()
        yield Record(file.name, file.fileno())


def pass_on(names: Iterable[str]) -> None:
    """An enclosing command fails too, even if a script between us ignores our status."""
    for name in names:
        with contextlib.suppress(FileNotFoundError):
            with open(os.environ.get(VARIABLE, ""), "r+b") as outer:
                os.pwrite(outer.fileno(), b"1", _UNMARKED.index(f"0 {name}\n".encode()))
