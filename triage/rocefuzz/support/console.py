"""What every command prints the same way: notes, progress and tables."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import string
import sys
import time
from pathlib import Path
from typing import Iterable, Iterator, Sequence, TypeVar

from rocefuzz.support import files

LOG_INTERVAL_SECONDS = 10
_TERMINAL_INTERVAL_SECONDS = 0.25
_ERASE_LINE = "\x1b[K"
_PLAIN_IN_PRINTF = (string.ascii_letters + string.digits + " ./_,:").encode()

T = TypeVar("T")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def safe(text: object, keep: str = "\n\t") -> str:
    """`text` with every control or invisible character, but for those in `keep`, spelled out."""
    if str(text).isprintable():
        return str(text)
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in str(text))


def _write(text: str) -> None:
    with contextlib.suppress(OSError):  # A closed terminal is no reason to stop work.
        sys.stderr.write(text)
        sys.stderr.flush()


def note(text: str) -> None:
    """Progress or a warning, on standard error."""
    _write(safe(text) + "\n")


def is_terminal() -> bool:
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def command_line(*words: object) -> str:
    """A shell command that runs this rocefuzz with `words`."""
    program = Path(sys.argv[0])
    on_path = shutil.which("rocefuzz")
    if program.name != "rocefuzz" or (on_path and program.exists() and program.samefile(on_path)):
        start = "rocefuzz"
    else:
        start = files.shown(program) if os.sep in files.shown(program) else "./rocefuzz"
    return " ".join(map(_quoted, [start, *map(_word, words)]))


def _quoted(word: str) -> str:
    """One word for any POSIX shell, in characters that can be seen and copied."""
    if word.isprintable():
        return shlex.quote(word)
    body = word.rstrip("\n")  # The shell drops these from the end of what printf prints.
    spelled = "".join(
        chr(byte) if byte in _PLAIN_IN_PRINTF else f"\\{byte:03o}" for byte in os.fsencode(body)
    )
    ending = shlex.quote(word[len(body) :]) if body != word else ""
    return f"\"$(printf '{spelled}')\"{ending}"


def _word(word: object) -> str:
    if not isinstance(word, Path):
        return str(word)
    shown = files.shown(word)
    if shown == "-":  # As a Path, ./- would be standard input too.
        return str(word.absolute())
    return f"./{shown}" if shown.startswith("-") else shown


def table(heads: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> str:
    """Plain columns; the first `left` are text, the others numbers."""
    cells = [list(heads), *([safe(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells)]

    def line(row: Sequence[str]) -> str:
        aligned = (
            cell.ljust(width) if column < left else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths))
        )
        return "  ".join(aligned).rstrip() + "\n"

    return "".join(map(line, cells))


def metered(what: str, results: Iterable[T], total: int) -> Iterator[T]:
    """Passes results on and counts them: in place on a terminal, now and then in a log."""
    terminal = is_terminal()
    interval = _TERMINAL_INTERVAL_SECONDS if terminal else LOG_INTERVAL_SECONDS
    due = time.monotonic() + interval
    try:
        for done, result in enumerate(results, 1):
            if time.monotonic() >= due:
                due = time.monotonic() + interval
                line = f"{what}: {done:,} of {total:,}"
                _write(f"{_ERASE_LINE}{line}\r" if terminal else f"{line}\n")
            yield result
    finally:
        _write(_ERASE_LINE if terminal else "")
