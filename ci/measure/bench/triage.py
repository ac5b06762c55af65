"""How fast logs are read, how that scales, and how much memory it takes.

The logs are the tests' samples, with other addresses and function names.
"""

from __future__ import annotations

import functools
import multiprocessing
import random
import re
import tempfile
import time
from pathlib import Path
from typing import Callable, Iterator

from measure.bench.session import Bench, python_sources
from measure.figures import Figure
from measure.project import ROOT
from rocefuzz.render import render_json
from rocefuzz.reports import Member, Triage, group, read_reports

_MEGABYTE = 1_000_000
_GOAL_TIME_RATIO = 13
_GOAL_MEGABYTES = 200
_VARIANTS = 20
_SAMPLE_FILES = sorted(ROOT.glob("tests/reports/logs/*.log"))
_SAMPLES = [path.read_text().split("\n\n", 1)[1] for path in _SAMPLE_FILES]
_STATUS = "#81920\tREDUCE cov: 1203 ft: 4410 corp: 87/9kb lim: 43 exec/s: 2048 rss: 61Mb L: 9/43\n"

#: Gives the logs of a size, as pieces of text with the number of the file that each belongs to.
Logs = Iterator[tuple[int, str]]


def _varied(rng: random.Random) -> str:
    """A sample, as another run of one of a few similar programs would print it."""
    suffix = f"_v{rng.randrange(_VARIANTS)}"
    log = re.sub(r"\b(?:dispatch|soft_\w+)\b", rf"\g<0>{suffix}", rng.choice(_SAMPLES))
    return re.sub(r"0x[0-9a-f]{12}\b", lambda _: f"{rng.getrandbits(47):#014x}", log)


def _many_logs(count: int) -> Logs:
    rng = random.Random(count)
    return ((number, _STATUS * 20 + _varied(rng)) for number in range(count))


def _quiet_log(megabytes: int) -> Logs:
    """A campaign's output, with a report in every tenth megabyte."""
    rng, progress = random.Random(1), _STATUS * (_MEGABYTE // len(_STATUS))
    return ((0, progress + ("" if number % 10 else _varied(rng))) for number in range(megabytes))


def _one_line(megabytes: int) -> Logs:
    """Nothing but reports, flattened: the most work that a byte can be."""
    block = " ".join(_SAMPLES).replace("\n", " ")
    return ((0, block) for _ in range(megabytes * _MEGABYTE // len(block)))


def _triage(folder: Path) -> dict[str, float]:
    start, cpu_start = time.monotonic(), time.process_time()
    paths = sorted(folder.iterdir())
    buckets = group(Member(report, str(path)) for path in paths for report in read_reports(path))
    render_json(Triage(buckets))
    # Unlike getrusage's peak, this one leaves out the size of the parent.
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return {
        "wall_seconds": time.monotonic() - start,
        "seconds": time.process_time() - cpu_start,
        "megabytes": int(kibibytes) * 1024 / _MEGABYTE,
        "reports": sum(bucket.count for bucket in buckets),
        "buckets": len(buckets),
    }


def _measure(logs: Callable[[int], Logs], size: int) -> dict[str, float]:
    """Each case runs in a new process, so that the memory is its own."""
    with tempfile.TemporaryDirectory() as folder:
        for number, text in logs(size):
            with open(f"{folder}/{number}.log", "a") as log:
                log.write(text)
        with multiprocessing.get_context("spawn").Pool(1) as process:
            return process.apply(_triage, [Path(folder)])


def figures(bench: Bench) -> Iterator[Figure]:
    depends = [*python_sources(), *_SAMPLE_FILES]
    for title, logs, full_size, goal_seconds in (
        ("{:,} logs", _many_logs, 10_000, 30),
        ("A log of {:,} MB", _quiet_log, 1000, None),
        ("A line of {:,} MB of reports", _one_line, 100, None),
    ):
        size = full_size // bench.scale.log_divisor
        small, large = (
            bench.once(title.format(n), functools.partial(_measure, logs, n), depends)
            for n in (size // 10, size)
        )
        ratio = large["seconds"] / small["seconds"]
        in_time = not goal_seconds or large["wall_seconds"] <= goal_seconds
        yield Figure(
            title.format(size),
            f"{large['seconds']:.1f} s, or {ratio:.1f} times; {large['megabytes']:.0f} MB; "
            f"{large['reports']:,} reports in {large['buckets']} buckets",
            f"a tenth: {small['seconds']:.1f} s",
            f"{_GOAL_TIME_RATIO} times; {_GOAL_MEGABYTES} MB"
            + (f"; {goal_seconds} s of wall time" if goal_seconds else ""),
            in_time and ratio <= _GOAL_TIME_RATIO and large["megabytes"] <= _GOAL_MEGABYTES,
            large,
        )
