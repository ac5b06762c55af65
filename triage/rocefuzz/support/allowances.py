"""The findings that `--allow` and `--allow-file` let pass."""

from __future__ import annotations

import argparse
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterable

from rocefuzz.support.errors import UserError

_ALLOWANCE = re.compile(r"(?P<check>[\w-]+)(?:\s*:(?!:)\s*(?P<function>\S+?)(?:\(\))?)?")


@dataclass(frozen=True)
class Allowance:
    check: str
    #: If given, only findings whose stack has this function pass.
    function: str | None = None
    #: Where the user wrote it, for messages: "--allow" or "FILE:LINE".
    origin: str = field(default="--allow", compare=False)

    def __str__(self) -> str:
        return f"{self.check}:{self.function}" if self.function else self.check

    def covers(self, check: str, functions: Iterable[str] = ()) -> bool:
        """A C++ function is named without its parameters and template arguments."""
        if check != self.check or not self.function:
            return check == self.check
        name = re.compile(rf"(?:.* )?{re.escape(self.function)}(?:[(<].*)?")
        return any(map(name.fullmatch, functions))


def parse(text: str, origin: str = "--allow") -> Allowance:
    match = _ALLOWANCE.fullmatch(text.strip())
    if not match:
        raise UserError(f"{origin}: {text.strip()[:80]!r} is not CHECK or CHECK:FUNCTION")
    return Allowance(match["check"], match["function"], origin)


def read(path: Path) -> list[Allowance]:
    """One on each line. A # starts a comment."""
    # Only here, since it loads protobuf, which `exec` otherwise starts without.
    from rocefuzz.support.programs import decode_text

    text = decode_text(path.read_bytes())
    if text is None:
        raise UserError(f"{path} is not text; --allow-file takes one CHECK[:FUNCTION] on each line")
    # Files that were joined have a byte order mark in the middle.
    lines = (line.partition("#")[0].replace("\ufeff", "") for line in text.split("\n"))
    return [parse(line, f"{path}:{at}") for at, line in enumerate(lines, 1) if line.strip()]


def add_flags(parser: argparse.ArgumentParser, help: str) -> None:
    """The flags that `given` reads. `help` says what --allow does in this command."""
    parser.add_argument(
        "--allow", metavar="CHECK[:FUNCTION]", action="append", default=[], help=help
    )
    parser.add_argument(
        "--allow-file",
        metavar="FILE",
        type=Path,
        action="append",
        default=[],
        help="the same for each line of this file",
    )


def given(args: argparse.Namespace) -> list[Allowance]:
    return [*map(parse, args.allow), *(one for path in args.allow_file for one in read(path))]
