"""Minimizes N and 10 N distinct grown inputs, and checks the results by a plain replay.

The exit status is 1 if a goal is missed.
"""

from __future__ import annotations

import argparse
import itertools
import random
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Iterable, Iterator

from rocefuzz.commands import options
from rocefuzz.corpus import corpora
from rocefuzz.running import processes, sanitizers
from rocefuzz.running.targets import Catalog, Target
from rocefuzz.support import console, files
from rocefuzz.support.layout import TARGET_PREFIX, Build

ASAN = Build(Path(__file__).resolve().parents[1] / "build" / "asan")
OURS, EDGES_ONLY, MERGE, SET_COVER = "rocefuzz", "--edges-only", "-merge=1", "-set_cover_merge=1"
SCALE = 10
#: "About ten times as long".
MAX_TIME_RATIO = 11
PARENTS_A_CAMPAIGN = 8
RUNS_A_CAMPAIGN = 2000


@dataclass(frozen=True)
class Result:
    files: int
    size: int
    cpu_seconds: float
    lost_edges: int
    #: All that libFuzzer counts: edges, their hit counts, transitions and levels of stack depth.
    lost_features: int


def run(*command: object) -> tuple[str, float]:
    """The command's log, and the CPU time of it and its children."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    words = list(map(str, command))
    done = subprocess.run(
        words, env=sanitizers.environment({}), capture_output=True, errors="replace"
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{done.stdout}{done.stderr[-4000:]}")
    return done.stderr, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def fill(folder: Path, batch: Iterable[bytes]) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for data in batch:
        (folder / files.digest(data)).write_bytes(data)
    return folder


def grown(target: Target, seeds: list[bytes], work: Path) -> Iterator[bytes]:
    """Distinct inputs that short campaigns keep, each of which starts from a few earlier ones.

    With value profiles a campaign keeps many more of its mutants, so this takes less time.
    """
    choose, pool, known = random.Random(1), list(seeds), set(seeds)
    flags = [f"-runs={RUNS_A_CAMPAIGN}", f"-max_len={target.max_len}", "-use_value_profile=1"]
    for seed in itertools.count(1):
        few = PARENTS_A_CAMPAIGN // 2
        parents = fill(work / "parents", choose.choices(seeds, k=few) + choose.choices(pool, k=few))
        found = fill(work / "found", [])
        run(target.path, *flags, "-print_funcs=0", f"-seed={seed}", found, parents)
        for data in sorted({path.read_bytes() for path in found.iterdir()} - known):
            known.add(data)
            pool.append(data)
            yield data


def replay(target: Target, *folders: Path) -> tuple[int, int]:
    """The edges, and the features, as libFuzzer counts them on loading."""
    flags = ["-runs=0", f"-max_len={target.max_len}"]
    log, _ = run(target.path, *flags, *folders)
    edges, features = re.findall(r"INITED cov: (\d+) ft: (\d+)", log)[0]
    return int(edges), int(features)


def additions(target: Target, output: Path, corpus: Path) -> tuple[int, int]:
    """The edges and the features that the inputs add to a result, as libFuzzer's merge names them.

    Two processes' totals will not do: one feature gained would hide one that is lost.
    """
    copy = fill(output.with_name("merged"), (path.read_bytes() for path in output.iterdir()))
    flags = [MERGE, f"-max_len={target.max_len}"]
    log, _ = run(target.path, *flags, copy, corpus)
    features, edges = re.findall(r"with (\d+) new features added; (\d+) new coverage", log)[0]
    return int(edges), int(features)


def measure(target: Target, corpus: Path, tool: str) -> Result:
    output = fill(corpus.with_name("output"), [])
    if tool in (OURS, EDGES_ONLY):
        command = [ASAN.bin / "rocefuzz", "corpus", "minimize", target.name]
        command += [tool] * (tool == EDGES_ONLY)
        _, seconds = run(*command, corpus, "-o", output, "--jobs=1")
    else:
        _, seconds = run(target.path, tool, f"-max_len={target.max_len}", output, corpus)
    sizes = [path.stat().st_size for path in output.iterdir()]
    alone = replay(target, output)
    console.note(
        f"{tool} on {corpus.name} inputs: {sum(sizes):,} bytes, {alone[0]:,} edges, "
        f"{alone[1]:,} features"
    )
    return Result(len(sizes), sum(sizes), seconds, *additions(target, output, corpus))


def goals(results: dict[tuple[int, str], Result], count: int) -> dict[str, bool]:
    ours, large = results[count, OURS], results[SCALE * count, OURS]
    of_merge, of_cover = (ours.size / results[count, tool].size for tool in (MERGE, SET_COVER))
    ratio = large.cpu_seconds / ours.cpu_seconds
    return {
        "no feature is lost": not ours.lost_features and not large.lost_features,
        f"at most half the bytes of {MERGE} ({of_merge:.1%})": of_merge <= 0.5,
        f"fewer bytes than {SET_COVER} ({of_cover:.1%})": of_cover < 1,
        f"{SCALE} times the inputs in about as many times the CPU ({ratio:.1f})": (
            ratio <= MAX_TIME_RATIO
        ),
    }


def measure_all(name: str, count: int, work: Path) -> dict[tuple[int, str], Result]:
    catalog = Catalog(ASAN)
    target = catalog.find(name)
    source = grown(target, [item.data for item in corpora.shipped(target, catalog)], work)
    total = SCALE * count
    batch = list(console.metered("Growing", itertools.islice(source, total), total))
    results = {}
    for part, tools in ((batch[::SCALE], (OURS, EDGES_ONLY, MERGE, SET_COVER)), (batch, (OURS,))):
        corpus = fill(work / str(len(part)), part)
        print(f"{target}: {len(part):,} inputs of {sum(map(len, part)):,} bytes", flush=True)
        results.update({(len(part), tool): measure(target, corpus, tool) for tool in tools})
    return results


def main() -> int:
    parser = argparse.ArgumentParser(prog="ci/bench-corpus", description=__doc__)
    parser.add_argument("--target", default="packet", metavar="NAME", help="default: %(default)s")
    parser.add_argument(
        "--inputs", type=options.positive, default=10_000, metavar="N", help="default: %(default)s"
    )
    args = parser.parse_args()
    name = args.target.removeprefix(TARGET_PREFIX)
    run("cmake", "--build", ASAN.root, "--target", TARGET_PREFIX + name)
    processes.fix_addresses()
    with tempfile.TemporaryDirectory(prefix="rocefuzz-") as work:
        results = measure_all(name, args.inputs, Path(work))
    heads = ("tool", "inputs", "files", "bytes", "CPU s", "edges lost", "features lost")
    rows = [
        (tool, f"{n:,}", r.files, f"{r.size:,}", f"{r.cpu_seconds:.1f}")
        + (r.lost_edges, r.lost_features)
        for (n, tool), r in results.items()
    ]
    print(console.table(heads, rows))
    verdicts = goals(results, args.inputs)
    for goal, met in verdicts.items():
        print(f"{'met' if met else 'MISSED'}: {goal}")
    return 0 if all(verdicts.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
