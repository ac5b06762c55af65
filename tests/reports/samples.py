"""The logs that the tests read.

A file in logs/ has a TITLE and a FRAMES line for each of its reports, or NO REPORT, then an
empty line, then the raw log. The user-space logs that name faults.c are its real output; the
others are made up, in the shapes that the tools print. The expectations are model-labelled.
"""

from pathlib import Path
from typing import NamedTuple

from rocefuzz.reports import Member, bucket_id, group, read_reports, read_text


class Sample(NamedTuple):
    name: str
    titles: list
    frames: list
    log: str

    def __repr__(self):
        return self.name


def _load(path):
    head, log = path.read_text().split("\n\n", 1)
    fields = [line.partition(":") for line in head.splitlines()]
    titles = [value.strip() for key, _, value in fields if key == "TITLE"]
    frames = [tuple(value.split()) for key, _, value in fields if key == "FRAMES"]
    return Sample(path.stem, titles, frames, log)


SAMPLES = [_load(path) for path in sorted(Path(__file__).with_name("logs").glob("*.log"))]
LOGS = {sample.name: sample.log for sample in SAMPLES}


def ids(log):
    """The bucket id of each report in a log, given as text or bytes."""
    reports = read_text(log) if isinstance(log, str) else read_reports(log)
    return [bucket_id(report) for report in reports]


def buckets(*logs):
    """The buckets of some logs. A member's path is its log's place among them."""
    return group(
        Member(report, str(number)) for number, log in enumerate(logs) for report in read_text(log)
    )


def asan(*functions, kind="heap-buffer-overflow", access="READ", line=10):
    """An ASan report with this stack. A function may be given as "name file:line"."""
    frames = (
        f"    #{n} {0x55D0C1A2B000 + 64 * (n + line):#x} in {name}"
        + ("\n" if " " in name else f" /src/{name}.c:{line + n}:3\n")
        for n, name in enumerate(functions)
    )
    return (
        f"==7==ERROR: AddressSanitizer: {kind} on address {0x602000000000 + line:#x} at pc 0x1\n"
        f"{access} of size 4 at 0x602000000018 thread T0\n{''.join(frames)}\n"
    )
