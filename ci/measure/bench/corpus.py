"""`rocefuzz corpus minimize` beside libFuzzer's merges, on N and 10 N distinct grown inputs."""

from __future__ import annotations

import itertools
import os
import random
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any, Iterable, Iterator

from measure.bench.fuzzers import clean_catalog
from measure.bench.session import Bench, python_sources
from measure.figures import Figure
from measure.project import ROCEFUZZ, run
from rocefuzz.corpus import corpora
from rocefuzz.running import processes, sanitizers
from rocefuzz.running.targets import Target
from rocefuzz.support import console, files
from rocefuzz.support.errors import UserError

_OURS, _EDGES_ONLY = "corpus minimize", "corpus minimize --edges-only"
_MERGE, _SET_COVER = "-merge=1", "-set_cover_merge=1"
#: Our result should have less than this share of the bytes of theirs.
_GOAL_SHARES = {_MERGE: 0.25, _SET_COVER: 1.0}
_GOAL_TIME_BESIDE_MERGE = 8
_GOAL_TIME_RATIO = 11
_RUNS_A_CAMPAIGN = 2000


def _run_target(target: Target, *arguments: object) -> str:
    """Returns its log."""
    flag = f"-max_len={target.max_len}"
    return run(target.path, flag, *arguments, env=sanitizers.environment({})).stderr


def _fill(folder: Path, batch: Iterable[bytes]) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for data in batch:
        (folder / files.digest(data)).write_bytes(data)
    return folder


def _grown(target: Target, seeds: list[bytes], work: Path) -> Iterator[bytes]:
    """Distinct inputs that short campaigns keep, each of which starts from a few earlier ones.

    With value profiles a campaign keeps many more of its mutants, so this takes less time.
    """
    rng, pool, known = random.Random(1), list(seeds), set(seeds)
    flags = [f"-runs={_RUNS_A_CAMPAIGN}", "-use_value_profile=1", "-print_funcs=0"]
    for seed in itertools.count(1):
        parents = _fill(work / "parents", rng.choices(seeds, k=4) + rng.choices(pool, k=4))
        found = _fill(work / "found", [])
        _run_target(target, *flags, f"-seed={seed}", found, parents)
        for data in sorted({path.read_bytes() for path in found.iterdir()} - known):
            known.add(data)
            pool.append(data)
            yield data


def _minimize(target: Target, corpus: Path, tool: str) -> dict[str, Any]:
    output, before = _fill(corpus.with_name("output"), []), os.times()
    if tool in _GOAL_SHARES:
        _run_target(target, tool, output, corpus)
    else:
        run(ROCEFUZZ, *tool.split(), target.path, corpus, "-o", output, "--jobs=1")
    after, sizes = os.times(), [path.stat().st_size for path in output.iterdir()]
    result: dict[str, Any] = {"tool": tool, "files": len(sizes), "bytes": sum(sizes)}
    result["seconds"] = sum(after[2:4]) - sum(before[2:4])  # The children's user and system time.
    # Two replays' totals would not show a loss, since a feature gained hides one that is lost. So
    # the inputs are merged into the result, and libFuzzer says what they add.
    log = _run_target(target, "-runs=0", output) + _run_target(target, _MERGE, output, corpus)
    for pattern in (
        r"INITED cov: (?P<edges>\d+) ft: (?P<features>\d+)",
        r"with (?P<lost_features>\d+) new features added; (?P<lost_edges>\d+) new coverage",
    ):
        result.update((k, int(n)) for k, n in next(re.finditer(pattern, log)).groupdict().items())
    return result


def _measure(target: Target, seeds: list[bytes], count: int) -> list[dict[str, Any]]:
    processes.fix_addresses()
    results = []
    with tempfile.TemporaryDirectory(prefix="rocefuzz-") as work:
        grown = itertools.islice(_grown(target, seeds, Path(work)), 10 * count)
        large = list(console.metered("Growing", grown, 10 * count))
        for batch, tools in ((large[::10], (_OURS, _EDGES_ONLY, *_GOAL_SHARES)), (large, (_OURS,))):
            corpus = _fill(Path(work, "corpus"), batch)
            size = {"inputs": len(batch), "input_bytes": sum(map(len, batch))}
            results += [{**size, **_minimize(target, corpus, tool)} for tool in tools]
    return results


def figures(bench: Bench) -> Iterator[Figure]:
    target = clean_catalog().find(bench.target or "responder")
    seeds = [item.data for item in corpora.shipped(target, clean_catalog())]
    if not seeds:
        raise UserError(f"{target} has no shipped inputs to start from")
    ours, _, *theirs, large = results = bench.once(
        f"corpus.{target.name}.{files.digest(b''.join(seeds))[:12]}",
        lambda: _measure(target, seeds, bench.scale.corpus_inputs),
        [target.path, *python_sources()],
    )
    for one in results:
        yield Figure(
            "{tool}, on {inputs:,} inputs of {input_bytes:,} bytes".format(**one),
            "{files} files, {bytes:,} bytes, {edges:,} edges, {features:,} features; "
            "{lost_edges} and {lost_features} lost; {seconds:.1f} s".format(**one),
            goal="none lost" if one["tool"] == _OURS else "",
            met=not one["lost_features"] if one["tool"] == _OURS else None,
            data=one,
        )
    for other in theirs:
        share, goal = ours["bytes"] / other["bytes"], _GOAL_SHARES[other["tool"]]
        yield Figure("Bytes kept", f"{share:.0%}", other["tool"], f"under {goal:.0%}", share < goal)
    ratio, goal = ours["seconds"] / theirs[0]["seconds"], _GOAL_TIME_BESIDE_MERGE
    yield Figure("CPU time", f"{ratio:.1f} times", _MERGE, f"{goal} times", ratio <= goal)
    ratio, goal = large["seconds"] / ours["seconds"], _GOAL_TIME_RATIO
    yield Figure("Ten times the inputs", f"{ratio:.1f} times", "", f"{goal} times", ratio <= goal)
