"""perftest under `rocefuzz exec` and on Linux's rxe, both in one throw-away guest."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Iterator

from measure.bench.session import Bench
from measure.figures import Figure
from measure.project import BOOT_RXE, built, run
from rocefuzz.support.errors import UserError

#: For each program: the column of its line of results, the unit, and whether more is better.
_TESTS = {
    "ib_write_bw": (3, "MB/s", True),
    "ib_read_bw": (3, "MB/s", True),
    "ib_send_lat": (4, "us", False),
}
_DEVICES = ("engine", "linux")
_GUEST_SECONDS = 1200
_GOAL_LEAD = 2


def result_in(log: Path, column: int) -> float:
    """A column of the line that follows perftest's heading."""
    text = log.read_text(errors="replace")
    rows = text.partition("#bytes")[2].splitlines()[1:]
    for words in (row.split() for row in rows):
        if len(words) > column and words[0].isdigit():
            return float(words[column])
    raise UserError(f"{log.name} holds no result:\n{text}")


def _pack_rocefuzz(archive: Path) -> None:
    """One file with just what `exec` needs, since the guest reads the shared folder slowly."""
    with tempfile.TemporaryDirectory() as prefix:
        run("cmake", "--install", built("release").root, "--prefix", prefix)
        run(sys.executable, "-m", "compileall", "-q", prefix)
        unused = (f"--exclude={pattern}" for pattern in ("corpus", "fuzz_*", "*.a"))
        run("tar", "-cf", archive, "-C", prefix, *unused, ".")


def _measure(rounds: int) -> dict[str, dict[str, list[float]]]:
    run("ci/setup", "interop")
    with tempfile.TemporaryDirectory() as scratch:
        share = Path(scratch)
        _pack_rocefuzz(share / "rocefuzz.tar")
        shutil.copy(Path(__file__).with_name("guest.sh"), share)
        env = {**os.environ, "SHARE": scratch, "SMP": "2", "TIMEOUT": str(_GUEST_SECONDS)}
        run(BOOT_RXE, f"bash guest.sh {rounds} {' '.join(_TESTS)}", env=env)
        return {
            test: {
                device: [result_in(log, column) for log in share.glob(f"{test}.{device}.*.log")]
                for device in _DEVICES
            }
            for test, (column, _, _) in _TESTS.items()
        }


def figures(bench: Bench) -> Iterator[Figure]:
    results = bench.once("guest", lambda: _measure(len(bench.scale.seeds)))
    for test, (_, unit, more_is_better) in _TESTS.items():
        ours, linux = (median(results[test][device]) for device in _DEVICES)
        lead = ours / linux if more_is_better else linux / ours
        yield Figure(
            f"{test} under exec",
            f"{ours:.1f} {unit}, or {lead:.1f} times as fast",
            f"Linux rxe: {linux:.1f} {unit}",
            f"{_GOAL_LEAD} times",
            lead >= _GOAL_LEAD,
            results[test],
        )
