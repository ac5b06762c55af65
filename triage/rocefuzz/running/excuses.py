"""The findings that the user has allowed or muted, and how a verbs target is told to go past them.

Only we have the symbols and the bucket ids that say whether a finding is excused. So a target dies
of it once. We then give it the finding's key, a digest that it can compute from a bare stack, and
from there on it passes over that finding.
"""

from __future__ import annotations

import re
import zlib
from dataclasses import dataclass, field
from typing import Callable, Collection, Iterator, Sequence

from rocefuzz.reports import Report, bucket_id, read_text
from rocefuzz.running import symbolizer
from rocefuzz.support.allowances import Allowance
from rocefuzz.support.errors import UserError

_LEAK = "memory-leak"
_CHECKS = (
    _LEAK,
    "misuse-buffer-changed-while-posted",
    "misuse-cq-overrun",
    "misuse-deadlock",
    "misuse-destroy-waits-for-acknowledgement",
    "misuse-object-left",
    "misuse-send-queue-overrun",
    "misuse-wait-for-ended-server",
    "registered-memory-freed",
    "registered-memory-poisoned",
    "registered-memory-unmapped",
)
_BY_TIMING = "fails-by-timing"
_OTHER_NAME = re.compile(rf"{_BY_TIMING}(?:-\w+)?|\d+-[0-9a-f]{{12}}")
#: A check's message, as far as it decides the bucket. An empty line may follow its last stack.
_CHECK = re.compile(r"ASSERTION FAILED: (\S+)\n(?:(?!also, |\w+Sanitizer:|==\d*=).+\n)*")
_LOST_BLOCKS = re.compile(r"^(?:D|Ind)irect leak of .*\n(?: +#.*\n)+", re.MULTILINE)
_OFFSET = re.compile(r"\+0x([0-9a-f]+)\)")


def validated(allowances: Sequence[Allowance]) -> Sequence[Allowance]:
    for one in allowances:
        if one.check not in _CHECKS and not _OTHER_NAME.fullmatch(one.check):
            raise UserError(
                f"{one.origin}: there is no check {one.check!r}; give a bucket's id, or one of "
                f"{', '.join([*_CHECKS, _BY_TIMING])}"
            )
    return allowances


@dataclass
class Excuses:
    """What the user has accepted. All targets of a command share it."""

    allowances: Sequence[Allowance] = ()
    #: Gives the ids that are muted now.
    muted: Callable[[], Collection[str]] = tuple

    def allowance_for(self, bucket: str, report: Report) -> str:
        """The first that lets this finding pass, as --allow takes it; or nothing."""
        check = report.detail if report.tool == "check" else report.kind
        names = [bucket, check, *[_BY_TIMING] * check.startswith(_BY_TIMING)]
        functions = [frame.function for frame in report.frames]
        fitting = (one for one in self.allowances if any(one.covers(n, functions) for n in names))
        return str(next(fitting, ""))

    def word_for(self, bucket: str, report: Report) -> str:
        """The same, or the bucket's id if it is muted."""
        return self.allowance_for(bucket, report) or bucket * (bucket in self.muted())


@dataclass(frozen=True)
class Excused:
    """A finding that a target passes over, with the log and the input with which it first came."""

    bucket: str
    report: Report
    log: str = field(repr=False)
    data: bytes | None = None


def _key(name: str, text: str) -> str:
    return f"{zlib.crc32((name + ''.join(_OFFSET.findall(text))).encode()):x}"


def keys_in(raw_log: str) -> Iterator[tuple[str, str]]:
    """The key and the bucket of each check and leak in a log that has no symbols."""
    if check := _CHECK.search(raw_log):
        parts = [(check[1], check[0], raw_log[check.start() :])]
    else:
        parts = [(_LEAK, leak, leak) for leak in _LOST_BLOCKS.findall(raw_log)]
    for name, stacks, text in parts:
        for report in read_text(symbolizer.shared().symbolize(text))[:1]:
            yield _key(name, stacks), bucket_id(report)
