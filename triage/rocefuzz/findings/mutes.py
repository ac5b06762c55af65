"""The list of muted buckets: a text file with one id a line, fit to commit and to edit."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Mapping

from rocefuzz.reports import Report, first_id, title
from rocefuzz.reports.identity import id_in_a_log
from rocefuzz.reports.places import source_line
from rocefuzz.support import console, files
from rocefuzz.support.errors import UserError
from rocefuzz.support.programs import decode_text

BUCKET_ID = re.compile(r"\d+-[0-9a-f]{12}")

_SOURCE_LINE = re.compile(r" at (\S+:\d+)")
_HEADER = (
    "# rocefuzz mutes, version 1\n"
    "# A muted bucket is counted, but does not fail a run. One id a line; # starts a comment.\n"
)


def _id_on(line: str) -> str:
    return line.partition("#")[0].strip().lower()


def _at(report: Report) -> str:
    return f" at {source_line(report)}" if source_line(report) else ""


def _renamed(line: str, bucket: str, report: Report) -> str:
    remark = f"{line.partition('#')[2]} (was {_id_on(line)}){_at(report)}"
    return f"{bucket}  # {remark.strip()}"


def is_of_version_1(bucket: str) -> bool:
    return bucket.startswith("1-")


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

    def _successors(
        self, buckets: Mapping[str, Report], moved: Mapping[str, str]
    ) -> dict[str, list[str]]:
        """For each id of version 1 in the list, the buckets that it may stand for."""
        successors: dict[str, list[str]] = {old: [] for old in filter(is_of_version_1, self.ids())}
        for bucket, report in buckets.items() if successors else ():
            successors.get(first_id(report), []).append(bucket)
        known = {**{old: old for old in buckets}, **moved}
        return {old: [known[old]] if old in known else found for old, found in successors.items()}

    def among(self, buckets: Mapping[str, Report], moved: Mapping[str, str]) -> set[str]:
        """Those of the buckets that are muted. `moved` has a campaign's new ids, by their old.

        An id of version 1 that fits several buckets mutes none: only one of them was accepted.
        """
        ids = self.ids() | {
            new[0] for new in self._successors(buckets, moved).values() if len(new) == 1
        }
        # A log's id does not tell the faults of one function apart, so the remark has to.
        in_logs = {
            (id_in_a_log(_id_on(line)), place)
            for line in self._lines
            for place in _SOURCE_LINE.findall(line)
        }
        return {
            bucket
            for bucket, report in buckets.items()
            if bucket in ids or (bucket, source_line(report)) in in_logs
        }

    def migrate(self, buckets: Mapping[str, Report], moved: Mapping[str, str]) -> None:
        """Writes today's ids in place of those of version 1, which stay as remarks."""
        lines = list(self._lines)
        for old, successors in sorted(self._successors(buckets, moved).items()):
            if len(successors) > 1:
                console.note(
                    f"{self.path}: {old} is now {len(successors)} buckets, and mutes none of them; "
                    f"put in its place those that you accept: {', '.join(sorted(successors))}"
                )
            elif successors and successors != [old]:
                successor = successors[0], buckets[successors[0]]
                lines = [
                    _renamed(line, *successor) if _id_on(line) == old else line for line in lines
                ]
        if lines != self._lines:
            try:
                self._save(lines)
                console.note(f"{self.path} now has the new ids of its buckets")
            except (UserError, OSError) as error:
                console.note(f"{self.path} keeps its old ids, which still count: {error}")

    def mute(self, bucket: str, report: Report | None) -> None:
        if bucket not in self.ids():
            remark = f"  # {' '.join(title(report).split())}{_at(report)}" if report else ""
            self._save([*self._lines, bucket + remark])

    def unmute(self, bucket: str) -> None:
        self._save([line for line in self._lines if _id_on(line) != bucket])

    def _save(self, lines: list[str]) -> None:
        files.write_atomically(self.path, "".join(f"{line}\n" for line in lines).encode())
        self._lines = lines
