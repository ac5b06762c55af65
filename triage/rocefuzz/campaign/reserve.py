"""Disk space that is held back, so that a finding can still be saved when the disk fills."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from rocefuzz.support import files

_RESERVE_BYTES = 1 << 19
_MIN_FREE_BYTES = 1 << 20


class Reserve:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "reserve"

    def take(self) -> None:
        # Random, for a file system that compresses would store zeros in no space.
        files.write_atomically(self._path, os.urandom(_RESERVE_BYTES))

    def release(self) -> None:
        self._path.unlink(missing_ok=True)

    def is_needed(self) -> bool:
        return shutil.disk_usage(self._path.parent).free < _MIN_FREE_BYTES
