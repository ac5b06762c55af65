"""The file in which the processes of a tree mark why their command must fail.

It has a line "0 NAME" for each reason, and a process turns the 0 into a 1. Slots for stacks may
follow. A finding whose stack finds a slot is written there instead, as "+NAME" and the frames. All
the space is taken before the program starts, so a finding cannot be lost to a full disk.
"""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from pathlib import Path
from typing import Iterable, Iterator, Sequence

from rocefuzz.running import symbolizer
from rocefuzz.support.allowances import Allowance

VARIABLE = "ROCEFUZZ_EXEC_FINDINGS"
CHECKS = (
    "misuse-buffer-changed-while-posted",
    "misuse-cq-overrun",
    "misuse-destroy-waits-for-acknowledgement",
    "misuse-object-left",
    "misuse-send-queue-overrun",
    "registered-memory-freed",
    "registered-memory-poisoned",
    "registered-memory-unmapped",
)
CAPTURE_INCOMPLETE = "capture-incomplete"
_UNMARKED = "".join(f"0 {name}\n" for name in (*CHECKS, CAPTURE_INCOMPLETE)).encode()
#: The marks take the room of one slot.
_SLOT_BYTES = 8192
_SLOTS = 256


def _functions(stack: str) -> list[str]:
    """A name that the process took from its dynamic symbols is looked up again, for inlining."""
    unnamed = re.sub(r"(?m) in \S+ (\(.+\+0x\w+\))$", r" \1", stack)
    named = symbolizer.shared().symbolize(unnamed)
    return re.findall(r"(?m)#\d+ 0x\w+ in (.+?) \S+(?: \(line \d+ of function\))?$", named)


class Record:
    def __init__(self, path: str, descriptor: int) -> None:
        self.path = path
        self._descriptor = descriptor

    def _findings(self) -> Iterator[tuple[str, list[str]]]:
        """Each one's name, and the functions on its stack."""
        data = os.pread(self._descriptor, (1 + _SLOTS) * _SLOT_BYTES, 0)
        marks, *slots = (
            os.fsdecode(data[at : at + _SLOT_BYTES].partition(b"\0")[0])
            for at in range(0, len(data), _SLOT_BYTES)
        )
        for name in re.findall("^1 (.*)", marks, re.M):
            yield name, []
        for name, _, stack in (slot[1:].partition("\n") for slot in slots):
            if name in CHECKS:
                yield name, _functions(stack)

    def failures(self, allowed: Sequence[Allowance]) -> list[str]:
        found = self._findings()
        return sorted({one[0] for one in found if not any(a.covers(*one) for a in allowed)})


@contextlib.contextmanager
def create(folder: Path, with_stacks: bool) -> Iterator[Record]:
    with tempfile.NamedTemporaryFile(dir=folder, prefix="findings-") as file:
        file.write(_UNMARKED.ljust((1 + _SLOTS) * _SLOT_BYTES if with_stacks else 0, b"\0"))
        file.flush()
        yield Record(file.name, file.fileno())


def pass_on(names: Iterable[str]) -> None:
    """An enclosing command fails too, even if a script between us ignores our status."""
    for name in names:
        with contextlib.suppress(FileNotFoundError):
            with open(os.environ.get(VARIABLE, ""), "r+b") as outer:
                os.pwrite(outer.fileno(), b"1", _UNMARKED.index(f"0 {name}\n".encode()))
