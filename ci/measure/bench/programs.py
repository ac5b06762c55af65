"""Whole programs: their rate beside that of merely forking them, and the example's mistakes."""

from __future__ import annotations

import functools
import os
import shlex
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any, Iterator, Sequence

from measure.bench.budget import run_within
from measure.bench.fuzzers import OURS
from measure.bench.session import Bench
from measure.canaries.patches import PATCHES, apply_patch, bad_peer
from measure.figures import Figure
from measure.project import ASAN, ROCEFUZZ, ROOT, built, run
from rocefuzz.campaign.fuzzer import run_count
from rocefuzz.reports import title
from rocefuzz.running import replay, targets

_CASES = ASAN.root / "tests" / "bin" / "whole_cases"
_FORK_RATE = _CASES.with_name("libfork_rate.so")
_KV = [
    "./kv_server 7471",
    "./kv_client server 7471 1=one 2=two 1 2 3=three 3",
    "./kv_client server 7471 4=four 4 5 6 7 8",
    "./kv_client server 7471 9=nine 9",
]
#: Each has its server's command first, and the share of the forks' rate that is its goal.
_RATES = {
    "rping": (["rping -s -C 3", "rping -c -a server -C 3"], 1 / 2),
    "kv": (_KV, 1 / 2),
    "slow-start": ([f"{shlex.quote(str(_CASES))} starts-slowly 200"] * 2, 1 / 3),
}
_SECONDS_FOR_A_MISTAKE = 60


def _make_target(
    folder: Path, commands: Sequence[str], patch: Path | None = None
) -> targets.Target:
    """Builds the example in `folder` if the commands need it, as its Makefile does."""
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(ROOT / "examples" / "kv", folder)
    if patch:
        apply_patch(patch.read_text(), patch.stem, folder, "-p3")
    if commands is _KV:
        run("make", f"CC={ASAN.bin / 'rocefuzz-cc'}", cwd=folder)
    clients = (f"--client={command}" for command in commands[1:])
    run(ROCEFUZZ, "make-target", "-o", "fuzz_app", f"--server={commands[0]}", *clients, cwd=folder)
    return targets.describe(folder / "fuzz_app")


def _rate(bench: Bench, name: str) -> dict[str, float]:
    folder, commands = bench.folder / "programs" / name, _RATES[name][0]
    target = _make_target(folder, commands)
    env = {**os.environ, "LD_PRELOAD": str(_FORK_RATE)}
    forks = sum(float(run(*shlex.split(one), cwd=folder, env=env).stdout) for one in commands)
    seconds, runs, seed = 0.0, 0, bench.scale.seeds[0]
    # rping has mistakes, and a process ends at the first that it finds.
    while seconds < bench.scale.rate_seconds:
        job = OURS.job(target, folder / f"fuzzer-{seconds}", seed + runs)
        seconds += run_within(bench.scale.rate_seconds - seconds, [job], bench.deadline).cpu_seconds
        runs += run_count(job.log())
    return {"runs": runs / seconds, "forks": 1 / forks}


def _hunt(bench: Bench, patch: Path) -> dict[str, Any]:
    target = _make_target(bench.folder / "programs" / patch.stem, _KV, patch)
    job = OURS.job(target, target.path.parent / "fuzzer", bench.scale.seeds[0])
    job = replace(job, env={**job.env, "ROCEFUZZ_BAD_PEER": bad_peer(patch.read_text())})
    usage = run_within(_SECONDS_FOR_A_MISTAKE, [job], bench.deadline)
    findings = replay.failure(target, job.log(), None).findings if usage.ended else {}
    return {"seconds": usage.cpu_seconds, "found": "; ".join(map(title, findings.values()))}


def figures(bench: Bench) -> Iterator[Figure]:
    built("asan", "rocefuzz-programs", "rocefuzz-cc-runtime", "whole_cases", "fork_rate")
    for name, (_, goal) in _RATES.items():
        rate = bench.once(f"programs.{name}", functools.partial(_rate, bench, name))
        share = rate["runs"] / rate["forks"]
        value, baseline = f"{rate['runs']:.0f} runs/s ({share:.0%})", f"{rate['forks']:.0f} forks/s"
        yield Figure(name, value, baseline, f"{goal:.0%}", share >= goal, rate)
    for patch in sorted(PATCHES.rglob("*.patch")):
        if "+++ b/examples/kv/" in patch.read_text():
            hunt = bench.once(f"programs.{patch.stem}", functools.partial(_hunt, bench, patch))
            value = f"{hunt['seconds']:.1f} s: {hunt['found']}" if hunt["found"] else "MISSED"
            yield Figure(
                patch.stem, value, "", f"{_SECONDS_FOR_A_MISTAKE} s", bool(hunt["found"]), hunt
            )
