"""The list of muted buckets: a text file with one id a line, fit to commit and to edit."""

from __future__ import annotations

import re
from pathlib import Path

from rocefuzz import files
from rocefuzz.errors import UserError
from rocefuzz.programs import decode_text

BUCKET_ID = re.compile(r"\d+-[0-9a-f]{12}")

_HEADER = (
    "# rocefuzz mutes, version 1\n"
    "# A muted bucket is counted, but does not fail a run. One id a line; # starts a comment.\n"
)


def _id_on(line: str) -> str:
    return line.partition("#")[0].strip().lower()


class Mutes:
    """The file as it is now. Changes keep the user's comments and order."""

    def __init__(self, path: Path) -> None:
        self.path = path
        text = decode_text(path.read_bytes()) if path.exists() else _HEADER
        if text is None:
            raise UserError(f"{path} is not a text file of bucket ids")
        self._lines = text.splitlines()
        for number, line in enumerate(self._lines, 1):
            if _id_on(line) and not BUCKET_ID.fullmatch(_id_on(line)):
                raise UserError(
                    f"{path}:{number}: {line.strip()[:60]!r} is not a bucket id; "
                    "put one id on a line, and # before any remark"
                )

    def ids(self) -> set[str]:
        return set(filter(None, map(_id_on, self._lines)))

    def mute(self, bucket: str, title: str) -> None:
        if bucket not in self.ids():
            remark = f"  # {' '.join(title.split())}" if title else ""
            self._save([*self._lines, bucket + remark])

    def unmute(self, bucket: str) -> None:
        self._save([line for line in self._lines if _id_on(line) != bucket])

    def _save(self, lines: list[str]) -> None:
        files.write_atomically(self.path, "".join(f"{line}\n" for line in lines).encode())
        self._lines = lines
