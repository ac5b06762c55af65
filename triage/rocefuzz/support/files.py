"""Writing files so that a kill or a full disk never leaves half of one."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import hashlib
import os
import re
from pathlib import Path
from typing import Iterable, Iterator

from rocefuzz.support.errors import UserError


class Busy(UserError):
    """Another process holds a folder's lock."""


def digest(data: bytes) -> str:
    """The name that libFuzzer gives to an input with these bytes."""
    return hashlib.sha1(data, usedforsecurity=False).hexdigest()


def is_digest(name: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{40}", name))


def write_atomically(path: Path, data: bytes, staging: Path | None = None) -> None:
    """Replaces `path` with `data` in one step, by way of a file in `staging` or beside it."""
    if path.is_dir():
        raise UserError(f"cannot write {path}: it is a folder")
    if path.exists() and not path.is_file():
        path.write_bytes(data)  # A pipe or a device, such as /dev/stdout.
        return
    real = path.resolve() if path.is_symlink() else path
    # Random, because several machines may be writing to the folder.
    partial = (staging or real.parent) / f".rocefuzz.{os.urandom(8).hex()}.part"
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(data)
        os.replace(partial, real)
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        raise UserError(f"cannot write {path}: {error.strerror}") from error


def protect_inputs(output: Path, inputs: Iterable[Path]) -> None:
    """Refuses an output file that is one of the files which the command reads, by any name."""
    if output.is_file() and any(path.is_file() and output.samefile(path) for path in inputs):
        raise UserError(f"{output} is also an input; choose another name for the output")


def is_read_only(error: BaseException) -> bool:
    """Whether a write has failed because the user or the file system may not write there."""
    cause = error if isinstance(error, OSError) else error.__cause__
    return isinstance(cause, OSError) and cause.errno in (errno.EROFS, errno.EACCES, errno.EPERM)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Holds `folder` for this process alone. The kernel drops the lock if we are killed."""
    with open(folder / ".lock", "ab") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Busy(f"{folder} is in use by another rocefuzz command") from None
        yield


def shown(path: Path) -> str:
    """`path` as short as a user would type it."""
    try:
        return str(path.absolute().relative_to(Path.cwd()))
    except ValueError:
        return str(path)
