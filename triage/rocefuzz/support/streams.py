"""Standard streams that may be closed or full, and whose errors say which stream failed."""

from __future__ import annotations

import contextlib
import errno
import io
import os
import sys
from typing import IO, Any, Iterator

from rocefuzz.support.errors import UserError


class _Output(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            cause = "it is closed" if error.errno == errno.EBADF else error.strerror
            raise OSError(error.errno, cause, "standard output") from None


def input_bytes() -> IO[bytes]:
    """Standard input, for the path `-`."""
    if sys.__stdin__ is None:
        raise UserError("-: standard input is closed")
    return sys.stdin.buffer


def _stand_in(flags: int) -> int:
    """Takes a closed stream's descriptor, which is the lowest free one, so that no file gets it.

    A child still finds it closed.
    """
    return os.open(os.devnull, flags | os.O_CLOEXEC)


@contextlib.contextmanager
def standard() -> Iterator[None]:
    """Within the block, all three streams exist. A write to a closed output is an OSError."""
    sys.stdin = sys.stdin or open(_stand_in(os.O_WRONLY))
    sys.stdout = sys.stdout or open(_stand_in(os.O_RDONLY), "w", closefd=False)
    sys.stderr = sys.stderr or open(_stand_in(os.O_WRONLY), "w")
    raw = _Output(sys.stdout.fileno(), "w", closefd=False)
    sys.stdout = io.TextIOWrapper(
        io.BufferedWriter(raw),
        sys.stdout.encoding,
        errors="backslashreplace",  # File names need not be UTF-8.
        line_buffering=raw.isatty(),
    )
    try:
        yield
    finally:
        # Python flushes both again at its exit, and a failure there would make the status 120.
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.flush()
            except OSError:
                os.dup2(_stand_in(os.O_WRONLY), stream.fileno())
