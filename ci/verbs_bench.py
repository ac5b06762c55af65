"""Fuzzes a verbs workload from an empty corpus, and then replays that corpus in one process.

The fuzzer's memory grows with its corpus, so growth is judged by the replay. It exits 1 if there is
a finding or growth.
"""

from __future__ import annotations

import argparse
import itertools
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple, Sequence

import psutil

from rocefuzz.campaign.fuzzer import TUNING
from rocefuzz.commands import options
from rocefuzz.running import sanitizers
from rocefuzz.running.processes import fix_addresses, interrupt_on_termination

_EXAMPLE = Path(__file__).resolve().parents[1] / "build" / "asan" / "bin" / "fuzz_kv"
_SAMPLE_SECONDS = 0.2
_REPLAY_SHARE = 4
_REPLAYED_NAMES = 50_000
_REPEATS = 20
_MEGABYTE = 1e6
#: The sanitizer's allocator fills its size classes ever more slowly.
_FLAT = 0.02


class Sample(NamedTuple):
    cpu_seconds: float
    megabytes: float
    descriptors: int


def _watch(command: Sequence[str], folder: Path, budget: float) -> tuple[list[Sample], int]:
    """Runs a target for so much CPU time, and gives its samples and its number of runs."""
    samples = [Sample(0, 0, 0)]
    with open(folder / "log", "wb") as log, subprocess.Popen(
        command, cwd=folder, env=sanitizers.environment({}), stdout=subprocess.DEVNULL, stderr=log
    ) as child:
        process = psutil.Process(child.pid)
        try:
            while samples[-1].cpu_seconds < budget and child.poll() is None:
                size = process.memory_info().rss / _MEGABYTE
                samples.append(Sample(sum(process.cpu_times()[:2]), size, process.num_fds()))
                time.sleep(_SAMPLE_SECONDS)
        finally:
            child.terminate()
    text = (folder / "log").read_text(errors="replace")
    runs = re.search(r"^stat::number_of_executed_units: (\d+)", text, re.MULTILINE)
    if samples[-1].cpu_seconds < budget or not runs:
        sys.exit(f"{text[-4000:]}\nci/bench-verbs: the target has stopped; see {folder}")
    return samples, int(runs[1])


def _report(what: str, samples: Sequence[Sample], runs: int) -> bool:
    """Prints a line, and returns whether the last quarter is no larger than the second."""
    quarter = len(samples) // 4
    early, late = samples[quarter : 2 * quarter], samples[3 * quarter :]
    sizes = [median(sample.megabytes for sample in part) for part in (early, late)]
    descriptors = [min(sample.descriptors for sample in part) for part in (early, late)]
    seconds = samples[-1].cpu_seconds
    print(
        f"{what}: {runs:,} runs in {seconds:.0f} CPU s, {runs / seconds:,.0f} a second, nothing "
        f"found; from the second quarter to the last, {sizes[0]:.1f} to {sizes[1]:.1f} MB and "
        f"{descriptors[0]} to {descriptors[1]} descriptors",
        flush=True,
    )
    return sizes[1] <= sizes[0] * (1 + _FLAT) and descriptors[1] <= descriptors[0]


def _many_inputs(corpus: Path) -> list[str]:
    """The corpus over and over, under names that are short enough for one command line."""
    names = []
    for number, path in enumerate(sorted(corpus.iterdir())):
        names.append(path.rename(corpus.parent / str(number)).name)
    return list(itertools.islice(itertools.cycle(names), _REPLAYED_NAMES))


def main() -> int:
    parser = argparse.ArgumentParser(prog="ci/bench-verbs", description=__doc__)
    parser.add_argument("target", nargs="?", type=Path, default=_EXAMPLE, help="default: fuzz_kv")
    parser.add_argument(
        "--seconds", type=options.seconds, default=60, help="CPU time of fuzzing (default: 60)"
    )
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    if not args.target.is_file() or args.seconds < 2 * _REPLAY_SHARE:
        parser.error(f"it needs a target that is a file, and {2 * _REPLAY_SHARE} seconds or more")
    interrupt_on_termination()
    fix_addresses()
    folder = Path(tempfile.mkdtemp(prefix="bench-verbs-"))
    (folder / "corpus").mkdir()
    command = [str(args.target.absolute()), f"-seed={args.seed}", "-print_final_stats=1"]
    _report("Fuzzing", *_watch([*command, *TUNING, "corpus"], folder, args.seconds))
    replay = [*command, f"-runs={_REPEATS}", *_many_inputs(folder / "corpus")]
    flat = _report("Replaying", *_watch(replay, folder, args.seconds / _REPLAY_SHARE))
    shutil.rmtree(folder)
    return 0 if flat else 1


if __name__ == "__main__":
    sys.exit(main())
